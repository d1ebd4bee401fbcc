import { namespacedName } from '../../core/names.ts';
import type { KubeObject, MachinePool } from '../../core/objects.ts';
import type { Scope } from '../../runtime/facts.ts';
import type { Records } from '../../runtime/record-table.ts';
import { capiClusters, machinePools, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { readState, watchState } from '../../runtime/state.ts';
import { referencesOf } from './core/pool.ts';
import { publishedRecord, type PoolRecord } from './core/pool-record.ts';
import { POOL_RECORDS, PROVIDERS } from './facts.ts';
import { PoolReconciler } from './reconciler.ts';

interface WatchedPool {
  readonly reconciler: PoolReconciler;
  /** The names of the objects that the pool refers to. */
  readonly references: readonly (string | undefined)[];
}

function watchNamespace(runtime: Runtime, namespace: string): void {
  const { cluster, queue } = runtime;
  const pools = new Map<string, WatchedPool>();
  const reconcilerOf = (name: string) =>
    pools.get(name)?.reconciler ?? new PoolReconciler(runtime, { namespace, name });
  const enqueue = (name: string, delayMs?: number) =>
    queue.add(`pool ${namespacedName({ namespace, name })}`, () => reconcilerOf(name).reconcile(), delayMs);

  const onPoolChange = (pool: MachinePool, gone: boolean) => {
    const { name } = pool.metadata;
    const { secret, name: infra } = referencesOf(pool);
    const references = [secret, infra, pool.spec?.clusterName];
    if (gone) pools.delete(name);
    else pools.set(name, { reconciler: reconcilerOf(name), references });
    // At once: a pool that opts in needs its first fingerprint before its data changes.
    enqueue(name, 0);
  };
  const onChange = ({ metadata }: KubeObject) => {
    for (const [pool, { references }] of pools) {
      if (references.includes(metadata.name)) enqueue(pool);
    }
  };

  /** Wakes the pools that wait for their turn, and forgets those that were deleted while we were down. */
  let seen: Records<PoolRecord> | undefined;
  const followRecords = async () => {
    const records = POOL_RECORDS.in(await readState(cluster.cached(), runtime.namespace));
    for (const [key, { pending }] of records === seen ? [] : records) {
      const [within, name = ''] = key.split('/');
      if (within === namespace && (pending || !pools.has(name))) enqueue(name, 0);
    }
    seen = records;
    return undefined;
  };

  cluster.watch({ resource: machinePools, namespace }, { onChange: onPoolChange });
  const inputs: Scope[] = [
    ...PROVIDERS.filter(({ watch }) => watch).map(({ resource }) => ({ resource, namespace })),
    { resource: capiClusters, namespace },
    { resource: secrets, namespace, type: 'cluster.x-k8s.io/secret' },
  ];
  for (const scope of inputs) cluster.watch(scope, { onChange });
  watchState(runtime, () => queue.add(`pool records ${namespace}`, followRecords));
}

export function machinePoolsFeature(runtime: Runtime): void {
  const { namespaces } = runtime.settings.machinePools;
  for (const namespace of namespaces) watchNamespace(runtime, namespace);
  POOL_RECORDS.keep(runtime, async (facts) => {
    const pools = await Promise.all(
      namespaces.map((namespace) => facts.list({ resource: machinePools, namespace })),
    );
    return pools.flat().flatMap((pool): [string, PoolRecord][] => {
      const record = publishedRecord(pool, { isCopy: true });
      return record ? [[namespacedName(pool.metadata), record]] : [];
    });
  });
}
