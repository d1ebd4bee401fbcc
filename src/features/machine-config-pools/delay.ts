/** Why a pool has not taken a change yet, and what would help. */
import { annotation, conditionOf, timeOf, type MachineConfigPool, type Node } from '../../core/objects.ts';
import { sh, someOf } from '../../core/text.ts';
import { currentConfigOf } from './pool.ts';

const DESIRED_CONFIG = 'machineconfiguration.openshift.io/desiredConfig';
/** Longer than a node takes to reboot. */
const REBOOT_MS = 30 * 60_000;

export interface Delay {
  readonly state: 'paused' | 'degraded' | 'stopped' | 'not rendered' | 'updating';
  readonly cause?: string;
  /** Undefined if it only takes time. */
  readonly fix?: string;
}

export const unpauseCommand = ({ metadata }: MachineConfigPool): string =>
  sh`oc patch machineconfigpool ${metadata.name} --type=merge -p ${'{"spec":{"paused":false}}'}`;

/** As the operator judges it, leaving out what it does to a node itself while it updates it. */
function whyUnavailable(node: Node, now: number): string | undefined {
  const ready = conditionOf(node, 'Ready');
  const isDown = ready !== undefined && ready.status !== 'True';
  const isUpdating = (annotation(node, DESIRED_CONFIG) ?? currentConfigOf(node)) !== currentConfigOf(node);
  if (isUpdating) {
    return isDown && now - (timeOf(ready.lastTransitionTime) ?? now) > REBOOT_MS ? 'is not Ready' : undefined;
  }
  if (isDown) return 'is not Ready';
  const pressure = ['DiskPressure', 'NetworkUnavailable'].find(
    (type) => (conditionOf(node, type)?.status ?? 'False') !== 'False',
  );
  if (pressure) return `has ${pressure}`;
  return node.spec?.unschedulable ? 'is cordoned' : undefined;
}

function maxUnavailable({ spec }: MachineConfigPool, size: number): number {
  const most = spec?.maxUnavailable ?? 1;
  return (typeof most === 'number' ? most : Math.floor((parseInt(most) * size) / 100)) || 1;
}

/** The operator passes over an unavailable node, and updates none while it has `maxUnavailable` of them. */
function whyStopped(pool: MachineConfigPool, nodes: readonly Node[], now: number): Delay | undefined {
  const unavailable = nodes.flatMap((node) => {
    const why = whyUnavailable(node, now);
    return why ? [{ name: node.metadata.name, why }] : [];
  });
  if (unavailable.length === 0) return undefined;
  const named = someOf(
    unavailable.map(({ name, why }) => `node ${name} ${why}`),
    5,
  );
  const outcome =
    unavailable.length >= maxUnavailable(pool, nodes.length)
      ? 'no node is updated'
      : 'the pool cannot finish';
  const names = unavailable
    .slice(0, 5)
    .map(({ name }) => sh`${name}`)
    .join(' ');
  const fix = unavailable.every(({ why }) => why === 'is cordoned')
    ? `when the maintenance is over: oc adm uncordon ${names}`
    : `repair the node, or delete it if it is gone for good. To see what is wrong: oc describe node ${names}`;
  return { state: 'stopped', cause: `${named}, so ${outcome}`, fix };
}

export function whyBehind(
  pool: MachineConfigPool,
  nodes: readonly Node[],
  isRendered: boolean,
  now: number,
): Delay {
  const stopped = whyStopped(pool, nodes, now);
  if (pool.spec?.paused) return { state: 'paused', cause: stopped?.cause, fix: unpauseCommand(pool) };
  if (conditionOf(pool, 'Degraded')?.status === 'True') {
    const fix = `find the cause with: ${sh`oc describe machineconfigpool ${pool.metadata.name}`}`;
    return { state: 'degraded', cause: stopped?.cause, fix };
  }
  return stopped ?? { state: isRendered ? 'updating' : 'not rendered' };
}
