/** Which rendered MachineConfig each of a pool's machines has, as the Machine Config Operator decides it. */
import {
  annotation,
  conditionOf,
  lastWrittenAt,
  timeOf,
  type KubeObject,
  type MachineConfigPool,
  type Node,
} from '../../core/objects.ts';
import { requirementsOf, selects } from '../../core/selector.ts';

const CURRENT_CONFIG = 'machineconfiguration.openshift.io/currentConfig';

/** Undefined for a node that has not reported one yet. */
export const currentConfigOf = (node: KubeObject): string | undefined =>
  annotation(node, CURRENT_CONFIG) || undefined;

/** A new machine is served the desired configuration only once some node has taken it. */
export const configForNewMachines = ({ spec, status }: MachineConfigPool): string | undefined =>
  (status?.updatedMachineCount ? spec?.configuration : status?.configuration)?.name;

export const isWindows = ({ metadata }: Node): boolean => metadata.labels?.['kubernetes.io/os'] === 'windows';

const precedence = ({ metadata }: MachineConfigPool) =>
  metadata.name === 'master' ? 0 : metadata.name === 'worker' ? 2 : 1;

/** A node that several pools select belongs to `master`, or else to a custom pool. Windows nodes belong to none. */
export function poolOf(node: Node, pools: readonly MachineConfigPool[]): MachineConfigPool | undefined {
  if (isWindows(node)) return undefined;
  return pools
    .filter(({ spec }) => requirementsOf(spec?.nodeSelector).length > 0)
    .filter(({ spec }) => selects(spec?.nodeSelector, node.metadata.labels))
    .sort((a, b) => precedence(a) - precedence(b))[0];
}

/**
 * The latest time at which a node can have taken what it has. Undefined if nothing shows. `poolHasIt` says that the
 * pool last completed a configuration that is as good, so that its `Updated` condition has changed since.
 */
export function tookConfigAt(
  node: Node,
  pool: MachineConfigPool | undefined,
  poolHasIt: boolean,
): number | undefined {
  const reportedAt = lastWrittenAt(node, ({ manager }) => manager === 'machine-config-daemon');
  const updated = pool && poolHasIt ? conditionOf(pool, 'Updated') : undefined;
  const updatedAt = timeOf(updated?.lastTransitionTime);
  // While the pool is not updated, a node that joined late may have caught up since that change.
  if (reportedAt === undefined || updatedAt === undefined || updated?.status !== 'True') {
    return reportedAt ?? updatedAt;
  }
  return Math.min(reportedAt, updatedAt);
}
