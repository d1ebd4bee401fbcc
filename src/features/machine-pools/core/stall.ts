/** What is said of a roll that makes no progress. No advice here may cost a node that works. */
import { ANNOTATION } from '../../../core/names.ts';
import { shorten } from '../../../core/text.ts';
import { isPaused, kubectl, type InfraPool, type Pool } from './pool.ts';
import { requestFor, type PoolRecord, type Roll } from './pool-record.ts';
import { countReplaced, describeProgress, hasStarted, type Sight } from './roll.ts';
import type { PoolEvent, Step } from './step.ts';

/** The command that has the pool rolled onto the data that it should have. */
export const retryCommand = ({ current, requestedAt }: PoolRecord, infra: InfraPool): string | undefined =>
  infra.commandFor?.(requestFor({ value: current.value, since: requestedAt + 1 }));

interface Stall {
  readonly reason: string;
  readonly fix: string;
}

/** An earlier roll may have left it unproven with a node that was only still joining. */
const hasNoNewNode = ({ proven }: Roll, { replicas, isWorking }: Pool) =>
  proven === false && !(isWorking && replicas > 0);

function adviceFor(record: PoolRecord, roll: Roll, { pool, infra }: Sight): string {
  if (isPaused(pool.object)) return 'resume the pool, which is paused';
  const retry = retryCommand(record, infra);
  if (pool.replicas === 0) return 'scale it up, to show that its data makes a node';
  if (hasNoNewNode(roll, pool)) {
    const mend =
      'mend what its bootstrap data is made from: new data for this pool is rolled without waiting';
    // Another try with the same data would take the nodes that still work.
    return retry && pool.ready === 0 ? `${mend}. To try the same data again: ${retry}` : mend;
  }
  const hasOld = !hasStarted(roll, { pool, infra }) || countReplaced(roll, pool) < roll.instances.length;
  if (!hasOld) {
    return 'find out why its other machines have no Ready node, and replace them or scale the pool down';
  }
  return retry ?? 'find out what keeps its old machines, such as a drain that does not end';
}

const goingOn = ({ object }: Pool) =>
  `No other pool of its cluster rolls meanwhile. If its data is not at fault, you can go on without it: ${kubectl('annotate', object)} ${ANNOTATION.refreshOnChange}-`;

export function describeStall(record: PoolRecord, roll: Roll, sight: Sight): Stall {
  const { pool, infra } = sight;
  const unproven = hasNoNewNode(roll, pool) ? 'no new node is Ready; ' : '';
  const complaint = infra.complaint
    ? `. The provider says: "${shorten(infra.complaint.replace(/\s+/g, ' '), 240)}"`
    : '';
  return {
    reason: `${unproven}${describeProgress(roll, pool)}${complaint}. ${goingOn(pool)}`,
    fix: adviceFor(record, roll, sight),
  };
}

/** For a request that cannot be written. pullguard's errors quote no reply, so the admin is told how to see it. */
export function describeRefusal(refusal: string, request: string, { pool, infra }: Sight): Stall {
  const command = infra.commandFor?.(request);
  return {
    reason: `its request cannot be written (${refusal}). ${goingOn(pool)}`,
    fix: command ? `${command} --dry-run=server` : 'look at the admission webhooks and policies of its kind',
  };
}

export const stallEvent = ({ reason, fix }: Stall): PoolEvent => ({
  action: 'roll-stalled',
  message: `The roll has stalled: ${reason}. Fix: ${fix}`,
});

/** The claim stays, since a write that failed may yet have been made. */
export function afterRefusal({ record, ask }: Step, refusal: string, sight: Sight): Step {
  if (!ask || !record?.claim || record.claim.refusal) return { record, events: [] };
  return {
    record: { ...record, claim: { ...record.claim, refusal } },
    events: [stallEvent(describeRefusal(refusal, ask.request, sight))],
  };
}
