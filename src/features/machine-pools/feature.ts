import type { KubeObject } from '../../core/objects.ts';
import type { Scope } from '../../runtime/facts.ts';
import type { Records } from '../../runtime/record-table.ts';
import { capiClusters, kubeadmConfigTemplates, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { readState, watchState } from '../../runtime/state.ts';
import { publishedRecord, type PoolRecord } from './core/pool-record.ts';
import { BOOTSTRAP_SECRET_TYPE, POOL_RECORDS, type PoolKind, type PoolObject } from './facts.ts';
import { MACHINE_DEPLOYMENT } from './machine-deployment.ts';
import { MACHINE_POOL, PROVIDERS } from './machine-pool.ts';
import { PoolReconciler } from './reconciler.ts';

const KINDS: readonly PoolKind[] = [MACHINE_POOL, MACHINE_DEPLOYMENT];

interface WatchedPool {
  readonly reconciler: PoolReconciler;
  readonly references: readonly (string | undefined)[];
}

/** Returns what to call when an object that a pool may refer to has changed. */
function watchPools(runtime: Runtime, kind: PoolKind, namespace: string): (input: KubeObject) => void {
  const { cluster, queue } = runtime;
  const pools = new Map<string, WatchedPool>();
  const reconcilerOf = (name: string) =>
    pools.get(name)?.reconciler ?? new PoolReconciler(runtime, kind, { namespace, name });

  const onPoolChange = (pool: PoolObject, gone: boolean) => {
    const { name } = pool.metadata;
    const reconciler = reconcilerOf(name);
    if (gone) {
      pools.delete(name);
      reconciler.stop();
    } else {
      pools.set(name, { reconciler, references: kind.referencesOf(pool) });
    }
    // At once: a pool that opts in needs its first fingerprint before its data changes.
    reconciler.enqueue(0);
  };

  /** Wakes the pools that wait for their turn, and forgets those that were deleted while we were down. */
  let seen: Records<PoolRecord> | undefined;
  const prefix = kind.keyOf({ namespace, name: '' });
  const followRecords = async () => {
    const records = POOL_RECORDS.in(await readState(cluster.cached(), runtime.namespace));
    for (const [key, { pending }] of records === seen ? [] : records) {
      const name = key.slice(prefix.length);
      if (key.startsWith(prefix) && (pending || !pools.has(name))) reconcilerOf(name).enqueue(0);
    }
    seen = records;
    return undefined;
  };

  cluster.watch({ resource: kind.resource, namespace }, { onChange: onPoolChange });
  watchState(runtime, () => queue.add(`pool records ${prefix}`, followRecords));
  return ({ metadata }) => {
    for (const { reconciler, references } of pools.values()) {
      if (references.includes(metadata.name)) reconciler.enqueue();
    }
  };
}

function watchNamespace(runtime: Runtime, namespace: string): void {
  const inputs: Scope[] = [
    ...PROVIDERS.filter(({ watch }) => watch).map(({ resource }) => ({ resource, namespace })),
    { resource: capiClusters, namespace },
    { resource: kubeadmConfigTemplates, namespace },
    { resource: secrets, namespace, type: BOOTSTRAP_SECRET_TYPE },
  ];
  for (const onChange of KINDS.map((kind) => watchPools(runtime, kind, namespace))) {
    for (const scope of inputs) runtime.cluster.watch(scope, { onChange });
  }
}

export function machinePoolsFeature(runtime: Runtime): void {
  const { namespaces } = runtime.settings.machinePools;
  for (const namespace of namespaces) watchNamespace(runtime, namespace);
  POOL_RECORDS.keep(runtime, async (facts) => {
    const publishedIn = async (kind: PoolKind, namespace: string) =>
      (await facts.list({ resource: kind.resource, namespace })).flatMap((pool): [string, PoolRecord][] => {
        const record = publishedRecord(pool, pool.spec?.clusterName, { isCopy: true });
        return record ? [[kind.keyOf(pool.metadata), record]] : [];
      });
    return (
      await Promise.all(KINDS.flatMap((kind) => namespaces.map((each) => publishedIn(kind, each))))
    ).flat();
  });
}
