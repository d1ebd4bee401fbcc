import { referencesOf } from './core/roll-plan.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject, MachinePool } from '../../core/objects.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Scope } from '../../runtime/facts.ts';
import { awsMachinePools, capiClusters, machinePools, secrets } from '../../runtime/resources.ts';
import { reconcilePool } from './reconciler.ts';

function watchNamespace(runtime: Runtime, namespace: string): void {
  const { cluster, queue } = runtime;
  /** Each pool, with the names of the objects that it refers to. */
  const pools = new Map<string, (string | undefined)[]>();
  const enqueue = (name: string, delayMs?: number) =>
    queue.add(
      `pool ${namespacedName({ namespace, name })}`,
      () => reconcilePool(runtime, { namespace, name }),
      delayMs,
    );

  const onPoolChange = (pool: MachinePool, gone: boolean) => {
    const { secret, name } = referencesOf(pool);
    if (gone) pools.delete(pool.metadata.name);
    else pools.set(pool.metadata.name, [secret, name, pool.spec?.clusterName]);
    // At once: a pool that opts in needs its first fingerprint before its data changes.
    enqueue(pool.metadata.name, 0);
  };
  const onChange = ({ metadata }: KubeObject) => {
    for (const [pool, references] of pools) {
      if (references.includes(metadata.name)) enqueue(pool);
    }
  };

  cluster.watch({ resource: machinePools, namespace }, { onChange: onPoolChange });
  const inputs: Scope[] = [
    { resource: awsMachinePools, namespace },
    { resource: capiClusters, namespace },
    { resource: secrets, namespace, type: 'cluster.x-k8s.io/secret' },
  ];
  for (const scope of inputs) cluster.watch(scope, { onChange });
}

export function machinePoolsFeature(runtime: Runtime): void {
  for (const namespace of runtime.settings.machinePools.namespaces) watchNamespace(runtime, namespace);
}
