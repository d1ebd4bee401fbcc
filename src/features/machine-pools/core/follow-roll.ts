/** Follows a roll until its new nodes are Ready. That the old instances have gone says nothing of how it went. */
import { plural } from '../../../core/text.ts';
import type { PoolRecord, Roll } from './pool-record.ts';
import { countReplaced, hasStarted, type Sight } from './roll.ts';
import { describeStall, stallEvent } from './stall.ts';
import type { PoolFacts, Step } from './step.ts';

const MOST_NODES = 10_000;

/** The provider answers a wake within this time, and no instance of a roll is launched as quickly. */
const firstLookMs = (settleMs: number) => Math.min(5000, settleMs / 10);

/** The list that a roll starts from may be minutes old. The provider makes a new one as the roll starts. */
function withNewList(roll: Roll, { pool, infra, idleMs = 0, settleMs }: PoolFacts): Roll {
  if (!roll.unconfirmed) return roll;
  if (roll.by === 'provider') {
    if (idleMs >= firstLookMs(settleMs) || !infra.launch) return { ...roll, unconfirmed: undefined };
    return countReplaced(roll, pool) > 0 ? { ...roll, instances: [...(pool.instances ?? [])] } : roll;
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
