/** What a MachinePool says about itself. */
import type { MachinePool } from '../../../core/objects.ts';
import { isObserved, isV1beta1, type Pool } from './pool.ts';

export const referencesOf = ({ spec }: MachinePool): { secret?: string; kind?: string; name?: string } => ({
  secret: spec?.template?.spec?.bootstrap?.dataSecretName,
  kind: spec?.template?.spec?.infrastructureRef?.kind,
  name: spec?.template?.spec?.infrastructureRef?.name,
});

export const instancesOf = ({ spec }: MachinePool): string[] => spec?.providerIDList ?? [];

/** v1beta2's own `readyReplicas` only copies `replicas`, and `nodeRefs` keeps dead nodes. Undefined if nothing says. */
function readyNodesOf(pool: MachinePool): number | undefined {
  const counts = isV1beta1(pool) ? pool.status : pool.status?.deprecated?.v1beta1;
  return counts && (counts.readyReplicas ?? 0);
}

export function machinePoolAsPool(pool: MachinePool): Pool {
  const { spec, status } = pool;
  const { secret, kind, name } = referencesOf(pool);
  const replicas = spec?.replicas ?? instancesOf(pool).length;
  const isRunning = status?.phase === 'Running' && isObserved(pool);
  const ready = isObserved(pool) ? (readyNodesOf(pool) ?? (isRunning ? replicas : 0)) : 0;
  return {
    object: pool,
    clusterName: spec?.clusterName ?? '',
    subject: [secret, kind, name].join(' '),
    replicas,
    // A manifest that replaces the pool has no list, until Cluster API fills it in again.
    instances: spec?.providerIDList ?? (spec?.replicas === 0 ? [] : undefined),
    ready,
    isWorking: isRunning && ready >= replicas,
  };
}
