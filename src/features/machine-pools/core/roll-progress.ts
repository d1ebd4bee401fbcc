/** Follows a roll until its new nodes are Ready. That the old instances have gone says nothing of how it went. */
import { ANNOTATION } from '../../../core/names.ts';
import { plural, shorten } from '../../../core/text.ts';
import { isPaused, kubectl, type InfraPool, type Pool } from './pool.ts';
import { requestFor, type PoolRecord, type Roll } from './pool-record.ts';
import type { PoolEvent, PoolFacts, Step } from './step.ts';

const MOST_NODES = 10_000;

type Sight = Pick<PoolFacts, 'pool' | 'infra'>;

export function countReplaced(roll: Roll, { instances }: Pool): number {
  const left = new Set(instances ?? roll.instances);
  return roll.instances.filter((id) => !left.has(id)).length;
}

export const hasStarted = (roll: Roll, { pool, infra }: Sight): boolean =>
  roll.by !== 'pullguard' || infra.accepted === roll.request || countReplaced(roll, pool) > 0;

/** The provider answers a wake within this time, and no instance of a roll is launched as quickly. */
const firstLookMs = (settleMs: number) => Math.min(5000, settleMs / 10);

/** The list that a roll starts from may be minutes old. The provider makes a new one as the roll starts. */
function withNewList(roll: Roll, { pool, infra, idleMs = 0, settleMs }: PoolFacts): Roll {
  if (!roll.unconfirmed) return roll;
  if (roll.by === 'provider') {
    return idleMs < firstLookMs(settleMs) && infra.launch
      ? { ...roll, instances: [...(pool.instances ?? roll.instances)] }
      : { ...roll, unconfirmed: undefined };
  }
  const [listed, inPool] = [new Set(infra.instances), new Set(pool.instances)];
  if (infra.accepted !== roll.request || [...listed].some((id) => !inPool.has(id))) return roll;
  // If an instance has gone, we are looking too late.
  const isFromTheStart = roll.instances.every((id) => listed.has(id));
  return { ...roll, unconfirmed: undefined, instances: isFromTheStart ? [...listed] : roll.instances };
}

function isOver(roll: Roll, sight: Sight): boolean {
  const { pool, infra } = sight;
  if (countReplaced(roll, pool) < roll.instances.length) return false;
  if (roll.by === 'nobody') return true;
  // An autoscaler removes instances that do not join, which must not pass for success.
  if (pool.replicas === 0) return roll.proven !== false;
  // A request that was taken off again will never be accepted.
  return pool.isWorking && (hasStarted(roll, sight) || infra.request !== roll.request);
}

export const describeProgress = (roll: Roll, pool: Pool): string =>
  `${countReplaced(roll, pool)} of ${roll.instances.length} replaced, and ${pool.ready} of ${plural(pool.replicas, 'node')} Ready`;

/** The command that has the pool rolled onto the data that it should have. */
export const retryCommand = ({ current, requestedAt }: PoolRecord, infra: InfraPool): string | undefined =>
  infra.commandFor?.(requestFor({ value: current.value, since: requestedAt + 1 }));

export interface Stall {
  readonly reason: string;
  readonly fix: string;
}

function adviceFor(record: PoolRecord, roll: Roll, { pool, infra }: Sight): string {
  if (isPaused(pool.object)) return 'resume the pool, which is paused';
  const retry = retryCommand(record, infra);
  if (roll.proven === false) {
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
  const unproven = roll.proven === false ? 'no new node is Ready; ' : '';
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

/** Notes what this look shows. Progress is an instance replaced, a node gained, or the request accepted. */
function observed(roll: Roll, sight: Sight): Roll {
  const { pool } = sight;
  const old = new Set(roll.instances);
  const gained = countReplaced(roll, pool) + pool.ready;
  const hasNew = hasStarted(roll, sight) && pool.instances?.some((id) => !old.has(id));
  const proven = roll.proven || (hasNew ? gained > old.size : roll.proven);
  // Once the data is known to work, each replacement counts, even if a scale-down has cost nodes.
  const progress =
    gained + Number(hasStarted(roll, sight)) + (proven ? countReplaced(roll, pool) * MOST_NODES : 0);
  return progress > (roll.progress ?? -1)
    ? { ...roll, proven, progress, stalled: undefined }
    : { ...roll, proven };
}

export function followRoll(record: PoolRecord, facts: PoolFacts): Step {
  if (!record.roll) return { record, events: [] };
  const { infra, idleMs = 0, settleMs, stallMs } = facts;
  const roll = record.roll.by === 'nobody' ? record.roll : observed(withNewList(record.roll, facts), facts);
  if (isOver(roll, facts)) {
    const count = roll.instances.length;
    const outcome = count > 0 ? `${plural(count, 'instance')} replaced` : 'no instance had the earlier data';
    return {
      record: { ...record, roll: undefined, rollDone: true },
      events: [{ action: 'roll-done', message: `The roll is done: ${outcome}` }],
    };
  }
  if (roll.by === 'nobody' || roll.stalled) return { record: { ...record, roll }, events: [] };
  // A refusal is not worth the whole wait. It may be left from an earlier request, so it gets a short one.
  const patienceMs = infra.complaint && !hasStarted(roll, facts) ? Math.min(settleMs, stallMs) : stallMs;
  const waitMs = roll.progress === record.roll.progress ? patienceMs - idleMs : patienceMs;
  if (waitMs > 0 || facts.idleMs === undefined) {
    const isLooking = roll.by === 'provider' && roll.unconfirmed;
    return { record: { ...record, roll }, events: [], waitMs: isLooking ? firstLookMs(settleMs) : waitMs };
  }
  return {
    record: { ...record, roll: { ...roll, stalled: true } },
    events: [stallEvent(describeStall(record, roll, facts))],
  };
}
