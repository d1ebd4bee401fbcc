/** What to do next about one opted-in pool, whatever its kind and its provider. */
import { claimOn, takeoverDelay } from '../../../core/claims.ts';
import { sameKey } from '../../../core/digest.ts';
import { factOr, Unreadable } from '../../../core/fact.ts';
import { whyNoChange, type DataFingerprint, type Fingerprint } from './fingerprint.ts';
import { OUTLOOK, recordAfresh, recordOf, rekeyed } from './first-sight.ts';
import { followRoll } from './follow-roll.ts';
import type { Pool } from './pool.ts';
import {
  censusOf,
  newRoll,
  parseRequest,
  requestFor,
  withoutChange,
  type PendingChange,
  type PoolRecord,
} from './pool-record.ts';
import { changeEvent, type PoolEvent, type PoolFacts, type Step } from './step.ts';
import { followUndone } from './undone.ts';

/** Writes have their times to the second, and a refresh takes longer than this to launch anything. */
const TOGETHER_MS = 2000;
/** After this, the pool may already list instances of the provider's refresh, and we could not tell them apart. */
const JUST_NOW_MS = 60_000;

const asStored = ({ value, parts, join }: Fingerprint): Fingerprint => ({ value, parts, join });

function afterRequest(record: PoolRecord, pending: PendingChange, pool: Pool): Step {
  const request = requestFor(pending);
  const how = pool.object.kind === 'MachineDeployment' ? 'a rollout' : 'an instance refresh';
  const event = changeEvent('pool-rolled', record.current, pending, `asked for ${how}`);
  return {
    record: {
      ...withoutChange(record),
      current: asStored(pending),
      requestedAt: Math.max(record.requestedAt, pending.since),
      roll: newRoll(record, 'pullguard', record.claim ?? censusOf(pool), request),
      strays: undefined,
    },
    events: [{ ...event, dedupKey: request }],
  };
}

/**
 * The replica that asked for a roll may have died before it could record that, or an admin may have asked for one
 * again. An older request says nothing.
 */
function noticeRequest(record: PoolRecord, { pool, infra, fingerprint }: PoolFacts): Step {
  const { request } = infra;
  if (record.pending && request === requestFor(record.pending)) {
    return afterRequest(record, record.pending, pool);
  }
  const { value, since } = parseRequest(request);
  if (since <= record.requestedAt) return { record, events: [] };
  const data = factOr(fingerprint, undefined);
  const rolled =
    data && data.value === value ? { ...withoutChange(record), current: asStored(data) } : record;
  const roll = newRoll(record, 'pullguard', censusOf(pool), request);
  return {
    record: {
      ...rolled,
      requestedAt: since,
      strays: undefined,
      roll: (record.roll ?? record.strays) && roll,
    },
    events: [],
  };
}

function noticeLaunch(
  record: PoolRecord | undefined,
  { infra: { launch } }: PoolFacts,
): PoolRecord | undefined {
  if (!record || record.launch?.value === launch?.value) return record;
  return { ...record, launch: launch && { value: launch.value, at: record.launch && launch.at } };
}

/** A refresh that the provider starts for a new image takes the data as it then is. Our request would cancel it. */
const isRefreshingOntoIt = ({ launch }: PoolRecord, { writtenAt = Infinity, now }: PoolFacts): boolean =>
  launch?.at !== undefined && launch.at + TOGETHER_MS >= writtenAt && now - launch.at < JUST_NOW_MS;

/** Takes the data for current, with a roll that is not ours to ask for, or with none. */
function withoutAsking(
  record: PoolRecord,
  data: Fingerprint,
  action: PoolEvent['action'],
  outcome: string,
  roll = record.roll,
): Step {
  return {
    record: { ...withoutChange(record), current: asStored(data), roll },
    events: [changeEvent(action, record.current, data, outcome)],
    waitMs: 0,
  };
}

function planPending(record: PoolRecord, pending: PendingChange, facts: PoolFacts): Step {
  const { pool, infra, outdated, areSuperseded, obstacle, settleMs, heldMs } = facts;
  const request = requestFor(pending);
  const waitMs = heldMs < settleMs ? settleMs - heldMs : undefined;
  // During a move its cluster is paused, and its Machines arrive one by one.
  const isComplete = obstacle === undefined || (pool.instances ?? []).length >= pool.replicas;
  if (!waitMs && isComplete && outdated?.length === 0) {
    return withoutAsking(
      record,
      pending,
      'roll-not-needed',
      'nothing is rolled, since no Machine has the earlier content',
    );
  }
  if (!waitMs && isComplete && outdated && areSuperseded) {
    const roll = { ...newRoll(record, 'provider', { instances: [...outdated] }), unconfirmed: undefined };
    return withoutAsking(record, pending, 'roll-by-provider', 'Cluster API is rolling it out already', roll);
  }
  if (obstacle !== undefined || !infra.object) {
    const outcome = `not rolling while ${obstacle ?? 'its infrastructure pool does not exist'}`;
    return {
      record: { ...record, claim: undefined },
      events: [{ ...changeEvent('roll-waiting', record.current, pending, outcome), dedupKey: request }],
      waitMs,
    };
  }
  if (waitMs) return { record, events: [], waitMs };

  const claimed = {
    ...record,
    claim: { ...record.claim, generation: claimOn(infra.object), ...censusOf(pool) },
  };
  const delayMs = takeoverDelay(record.claim?.generation, infra.object);
  return {
    record: claimed,
    events: [],
    ask: { request, delayMs, after: afterRequest(claimed, pending, pool) },
  };
}

function planChange(record: PoolRecord, data: DataFingerprint, facts: PoolFacts): Step {
  const { pool, infra, settleMs, now } = facts;
  const { current, pending } = record;
  const whyNot = whyNoChange(current, data);
  if (whyNot) return withoutAsking(record, data, 'roll-not-needed', `nothing is rolled, since ${whyNot}`);
  if (infra.rolls === 'never') {
    // Machines that have data of their own show for themselves whether they are outdated.
    const roll = data.ofReferences ? undefined : newRoll(record, 'nobody', censusOf(pool));
    return withoutAsking(record, data, 'roll-unsupported', OUTLOOK.never, roll);
  }
  if (infra.rolls === 'by itself' || isRefreshingOntoIt(record, facts)) {
    const outcome =
      infra.rolls === 'by itself'
        ? OUTLOOK[infra.rolls]
        : "its provider's refresh for a new image has that data";
    return withoutAsking(
      record,
      data,
      'roll-by-provider',
      outcome,
      newRoll(record, 'provider', censusOf(pool)),
    );
  }
  if (pending?.value === data.value) return planPending(record, pending, facts);
  const since = Math.max(now, record.requestedAt + 1, (pending?.since ?? 0) + 1);
  const before = data.ofReferences ? undefined : (record.before ?? censusOf(pool).instances);
  return {
    record: { ...withoutChange(record), pending: { ...asStored(data), since }, before },
    events: [
      changeEvent('bootstrap-changed', current, data, `it rolls once it has held for ${settleMs / 1000} s`),
    ],
    waitMs: 0,
  };
}

function followData(stored: PoolRecord | undefined, facts: PoolFacts): Step {
  const { pool, fingerprint: data } = facts;
  if (!data || data instanceof Unreadable) {
    const event = data
      ? ({
          action: 'bootstrap-not-understood',
          message: `Not rolling for this data: ${data.message}`,
        } as const)
      : ({ action: 'roll-waiting', message: 'Not rolling: the pool has no bootstrap data' } as const);
    return {
      record: stored && { ...stored, claim: undefined },
      events: [{ ...event, dedupKey: stored?.current.value ?? '' }],
    };
  }
  const record = stored && rekeyed(stored, data);
  if (record?.subject !== pool.subject || !sameKey(record.current.value, data.value)) {
    return recordAfresh(record, asStored(data), facts);
  }
  return data.value === record.current.value
    ? followUndone({ ...record, current: asStored(data) }, facts)
    : planChange(record, data, facts);
}

export function planRoll(facts: PoolFacts): Step {
  const record = noticeLaunch(recordOf(facts), facts);
  const noticed = record && noticeRequest(record, facts);
  const followed = noticed?.record && followRoll(noticed.record, facts);
  const step = followData(followed?.record, facts);
  const next = noticeLaunch(step.record, facts);
  return {
    ...step,
    record: next && { ...next, config: facts.config ?? next.config },
    events: [noticed, followed, step].flatMap((each) => each?.events ?? []),
    waitMs: Math.min(followed?.waitMs ?? Infinity, step.waitMs ?? Infinity),
  };
}
