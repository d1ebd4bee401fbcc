/** What a MachineDeployment or a control plane says about itself, and how either is rolled. */
import {
  conditionOf,
  createdAt,
  isBeingDeleted,
  timeOf,
  type CapiCluster,
  type Machine,
  type MachineGroup,
} from '../../../core/objects.ts';
import { sh } from '../../../core/text.ts';
import { isObserved, isPaused, isV1beta1, kubectl, mergePatch, type Pool } from './pool.ts';

export const clusterNameOf = ({ metadata, spec }: MachineGroup): string =>
  spec?.clusterName ?? metadata.labels?.['cluster.x-k8s.io/cluster-name'] ?? '';

const isDown = (machine: Machine) =>
  isBeingDeleted(machine) ||
  ['Available', 'Ready', 'NodeHealthy'].some(
    (type) => (conditionOf(machine, type)?.status ?? 'True') !== 'True',
  );

export function groupAsPool(group: MachineGroup, machines: readonly Machine[] | undefined): Pool {
  const { spec, status } = group;
  const replicas = spec?.replicas ?? machines?.length ?? 0;
  // The count in its status may still include a Machine that has just gone.
  const ready = Math.min(
    status?.availableReplicas ?? 0,
    machines?.filter((each) => !isDown(each)).length ?? 0,
  );
  return {
    object: group,
    clusterName: clusterNameOf(group),
    subject: spec?.template?.spec?.bootstrap?.dataSecretName ?? 'contentFrom',
    replicas,
    instances:
      machines?.length || replicas === 0 ? machines?.map(({ metadata }) => metadata.name) : undefined,
    ready,
    isWorking: isObserved(group) && ready >= replicas,
  };
}

export const replacesOnDelete = ({ spec }: MachineGroup): boolean =>
  (spec?.rollout?.strategy ?? spec?.strategy)?.type === 'OnDelete';

/** The Machines that Cluster API is replacing by itself. It says how many, and they are the oldest. */
export function supersededOf(group: MachineGroup, machines: readonly Machine[]): Set<Machine> {
  const { replicas = 0, upToDateReplicas, updatedReplicas } = group.status ?? {};
  const count =
    replacesOnDelete(group) || isPaused(group)
      ? 0
      : replicas - (upToDateReplicas ?? updatedReplicas ?? replicas);
  return new Set(
    machines.toSorted((a, b) => (createdAt(a) ?? 0) - (createdAt(b) ?? 0)).slice(0, Math.max(0, count)),
  );
}

export const rolloutAfterOf = ({ spec }: MachineGroup): number | undefined =>
  timeOf(spec?.rollout?.after ?? spec?.rolloutAfter);

/** To the second, and later than every Machine however far off our clock is. */
export function rolloutTime(now: number, machines: readonly Machine[] = []): string {
  const time = machines.reduce((latest, machine) => Math.max(latest, (createdAt(machine) ?? 0) + 1000), now);
  return new Date(time).toISOString().replace(/\.\d+/, '');
}

export const rolloutPatch = (group: MachineGroup, after: string): { spec: object } => ({
  spec: isV1beta1(group) ? { rolloutAfter: after } : { rollout: { after } },
});

/** The JSON patch of its Cluster, if the topology sets the time and so would put it back. */
export function topologyPatch(
  { kind, metadata: { labels = {} } }: MachineGroup,
  cluster: CapiCluster | undefined,
  after: string,
): object[] | undefined {
  const { controlPlane, workers } = cluster?.spec?.topology ?? {};
  const replace = (path: string) => ({ op: 'replace', path: `${path}/rollout/after`, value: after });
  if (kind !== 'MachineDeployment') {
    return controlPlane?.rollout?.after ? [replace('/spec/topology/controlPlane')] : undefined;
  }
  const value = labels['topology.cluster.x-k8s.io/deployment-name'];
  const index = (workers?.machineDeployments ?? []).findIndex(
    ({ name, rollout }) => name === value && rollout?.after,
  );
  const path = `/spec/topology/workers/machineDeployments/${index}`;
  return index < 0 ? undefined : [{ op: 'test', path: `${path}/name`, value }, replace(path)];
}

export function rolloutCommand(group: MachineGroup, cluster: CapiCluster | undefined, after: string): string {
  const patch = topologyPatch(group, cluster, after);
  if (!patch || !cluster) return mergePatch(group, rolloutPatch(group, after));
  // Other products have a kind of this name too.
  const qualified = { ...cluster, kind: 'cluster.cluster.x-k8s.io' };
  return kubectl('patch', qualified) + sh` --type json -p ${JSON.stringify(patch)}`;
}
