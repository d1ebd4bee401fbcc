/** Follows a roll until its new nodes are Ready. That the old instances have gone says nothing of how it went. */
import { ANNOTATION } from '../../../core/names.ts';
import { plural, shorten } from '../../../core/text.ts';
import { kubectl, type InfraPool, type Pool } from './pool.ts';
import { requestFor, type PoolRecord, type Roll } from './pool-record.ts';
import type { PoolFacts, Step } from './step.ts';

type Sight = Pick<PoolFacts, 'pool' | 'infra'>;

export function countReplaced(roll: Roll, { instances }: Pool): number {
  const left = new Set(instances ?? roll.instances);
  return roll.instances.filter((id) => !left.has(id)).length;
}

export const hasStarted = (roll: Roll, { pool, infra }: Sight): boolean =>
  roll.by !== 'pullguard' || infra.accepted === roll.request || countReplaced(roll, pool) > 0;

/** The pool's own list may have been minutes old. If an instance has gone, the provider's is from too late. */
function confirmed(roll: Roll, { accepted, instances = [] }: InfraPool): Roll {
  if (!roll.unconfirmed || accepted !== roll.request) return roll;
  const listed = new Set(instances);
  const isFromTheStart = roll.instances.every((id) => listed.has(id));
  return { ...roll, unconfirmed: undefined, instances: isFromTheStart ? [...instances] : roll.instances };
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

export function describeStall(
  record: PoolRecord,
  roll: Roll,
  { pool, infra }: Sight,
): { reason: string; fix: string } {
  const complaint = infra.complaint
    ? `. The provider says: "${shorten(infra.complaint.replace(/\s+/g, ' '), 240)}"`
    : '';
  const goOn = `${kubectl('annotate', pool.object)} ${ANNOTATION.refreshOnChange}-`;
  const reason = `${describeProgress(roll, pool)}${complaint}. No other pool of its cluster rolls meanwhile. If its data is not at fault, you can go on without it: ${goOn}`;
  const mend = 'mend what its bootstrap data is made from: new data for this pool is rolled without waiting';
  const retry = retryCommand(record, infra);
  if (roll.proven !== false) return { reason, fix: retry ?? 'look at the Events of its provider' };
  // Another try with the same data would take the nodes that still work.
  const isHarmless = retry && countReplaced(roll, pool) === roll.instances.length;
  return {
    reason: `no new node is Ready; ${reason}`,
    fix: isHarmless ? `${mend}. To try the same data again: ${retry}` : mend,
  };
}

/** Notes what this look shows. Progress is an instance replaced, a node gained, or the request accepted. */
function observed(roll: Roll, sight: Sight): Roll {
  const { pool } = sight;
  const old = new Set(roll.instances);
  const gained = countReplaced(roll, pool) + pool.ready;
  const hasNew = hasStarted(roll, sight) && pool.instances?.some((id) => !old.has(id));
  const proven = roll.proven || (hasNew ? gained > old.size : roll.proven);
  const progress = gained + Number(hasStarted(roll, sight));
  return progress > (roll.progress ?? -1)
    ? { ...roll, proven, progress, stalled: undefined }
    : { ...roll, proven };
}

export function followRoll(record: PoolRecord, facts: PoolFacts): Step {
  if (!record.roll) return { record, events: [] };
  const { infra, idleMs, settleMs, stallMs } = facts;
  const roll = record.roll.by === 'nobody' ? record.roll : observed(confirmed(record.roll, infra), facts);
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
  if (waitMs > 0) return { record: { ...record, roll }, events: [], waitMs };
  const { reason, fix } = describeStall(record, roll, facts);
  return {
    record: { ...record, roll: { ...roll, stalled: true } },
    events: [{ action: 'roll-stalled', message: `The roll has stalled: ${reason}. Fix: ${fix}` }],
  };
}
