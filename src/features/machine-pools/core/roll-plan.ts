/** What to do next about one opted-in pool, whatever its kind and its provider. */
import { claimOn, takeoverDelay } from '../../../core/claims.ts';
import { sameKey } from '../../../core/digest.ts';
import { factOr, Unreadable } from '../../../core/fact.ts';
import { whyNoChange, type DataFingerprint, type Fingerprint } from './fingerprint.ts';
import { OUTLOOK, recordAfresh, recordOf, rekeyed } from './first-sight.ts';
import type { Pool } from './pool.ts';
import {
  censusOf,
  parseRequest,
  requestFor,
  withoutChange,
  type PendingChange,
  type PoolRecord,
  type Roll,
} from './pool-record.ts';
import { followRoll } from './roll-progress.ts';
import { changeEvent, type PoolEvent, type PoolFacts, type Step } from './step.ts';
import { followUndone } from './undone.ts';

/** Writes have their times to the second, and a refresh takes longer than this to launch anything. */
const TOGETHER_MS = 2000;
/** After this, the pool may already list instances of the provider's refresh, and we could not tell them apart. */
const JUST_NOW_MS = 60_000;

const asStored = ({ value, parts, join }: Fingerprint): Fingerprint => ({ value, parts, join });

function afterRequest(record: PoolRecord, pending: PendingChange, pool: Pool): Step {
  const request = requestFor(pending);
  const { instances, unlisted } = record.claim ?? censusOf(pool);
  const how = pool.object.kind === 'MachineDeployment' ? 'a rollout' : 'an instance refresh';
  const event = changeEvent('pool-rolled', record.current, pending, `asked for ${how}`);
  return {
    record: {
      ...withoutChange(record),
      current: asStored(pending),
      requestedAt: Math.max(record.requestedAt, pending.since),
      roll: { by: 'pullguard', request, instances, unlisted, unconfirmed: true },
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
  const old = [...(record.roll?.instances ?? []), ...(record.strays ?? [])];
  const roll: Roll = {
    by: 'pullguard',
    request,
    instances: [...new Set(old)],
    unlisted: record.roll?.unlisted,
  };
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

function planChange(record: PoolRecord, data: DataFingerprint, facts: PoolFacts): Step {
  const { pool, infra, outdated, obstacle, settleMs, heldMs, now } = facts;
  const { current, pending } = record;
  const event = (action: PoolEvent['action'], outcome: string) => changeEvent(action, current, data, outcome);
  const withoutAsking = (action: PoolEvent['action'], outcome: string, by?: Roll['by']): Step => ({
    record: {
      ...withoutChange(record),
      current: asStored(data),
      roll: by ? { by, ...censusOf(pool) } : record.roll,
    },
    events: [event(action, outcome)],
    waitMs: 0,
  });

  const whyNot = whyNoChange(current, data);
  if (whyNot) return withoutAsking('roll-not-needed', `nothing is rolled, since ${whyNot}`);
  if (infra.rolls === 'never') return withoutAsking('roll-unsupported', OUTLOOK.never, 'nobody');
  if (infra.rolls === 'by itself') return withoutAsking('roll-by-provider', OUTLOOK['by itself'], 'provider');
  if (isRefreshingOntoIt(record, facts)) {
    return withoutAsking(
      'roll-by-provider',
      'the refresh that its provider starts for its new image has that data',
      'provider',
    );
  }
  if (pending?.value !== data.value) {
    const since = Math.max(now, record.requestedAt + 1, (pending?.since ?? 0) + 1);
    const before = data.ofReferences ? undefined : (record.before ?? censusOf(pool).instances);
    return {
      record: { ...withoutChange(record), pending: { ...asStored(data), since }, before },
      events: [event('bootstrap-changed', `it rolls once it has held for ${settleMs / 1000} s`)],
      waitMs: 0,
    };
  }
  const request = requestFor(pending);
  const waitMs = heldMs < settleMs ? settleMs - heldMs : undefined;
  if (!waitMs && outdated?.length === 0) {
    return withoutAsking('roll-not-needed', 'nothing is rolled, since no Machine has the earlier content');
  }
  if (obstacle !== undefined || !infra.object) {
    const outcome = `not rolling while ${obstacle ?? 'its infrastructure pool does not exist'}`;
    return {
      record: { ...record, claim: undefined },
      events: [{ ...event('roll-waiting', outcome), dedupKey: request }],
      waitMs,
    };
  }
  if (waitMs) return { record, events: [], waitMs };

  const claimed = { ...record, claim: { generation: claimOn(infra.object), ...censusOf(pool) } };
  const delayMs = takeoverDelay(record.claim?.generation, infra.object);
  return {
    record: claimed,
    events: [],
    ask: { request, delayMs, after: afterRequest(claimed, pending, pool) },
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
  return {
    ...step,
    record: noticeLaunch(step.record, facts),
    events: [noticed, followed, step].flatMap((each) => each?.events ?? []),
    waitMs: Math.min(followed?.waitMs ?? Infinity, step.waitMs ?? Infinity),
  };
}
