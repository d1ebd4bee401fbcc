/** What to do next about one opted-in MachinePool, whatever its provider. */
import { claimOn, takeoverDelay } from '../../../core/claims.ts';
import { sameKey } from '../../../core/digest.ts';
import { factOr, Unreadable, type Fact } from '../../../core/fact.ts';
import type { KubeObject, MachinePool } from '../../../core/objects.ts';
import { plural, someOf } from '../../../core/text.ts';
import { changedParts, type DataFingerprint, type Fingerprint } from './fingerprint.ts';
import { instancesOf, referencesOf } from './pool.ts';
import {
  countReplaced,
  identityOfPool,
  migratedRecord,
  parseRequest,
  requestFor,
  type PendingChange,
  type PoolRecord,
  type Roll,
} from './pool-record.ts';

/** What a provider says of the infrastructure pool. */
export interface InfraPool {
  readonly rolls: 'when asked' | 'by itself' | 'never';
  readonly object?: KubeObject;
  /** The request for a roll that the object holds. */
  readonly request?: string;
  /** The request that the provider's controller last acted on. */
  readonly accepted?: string;
}

export interface PoolFacts {
  readonly pool: MachinePool;
  readonly record?: PoolRecord;
  readonly infra: InfraPool;
  /** Undefined while there is no bootstrap data. */
  readonly fingerprint?: Fact<DataFingerprint>;
  /** What holds a roll back. It completes "not rolling while". */
  readonly obstacle?: string;
  readonly settleMs: number;
  /** For how long this replica has known of the pending change. */
  readonly heldMs: number;
  readonly now: number;
}

export interface PoolEvent {
  readonly action:
    | 'bootstrap-recorded'
    | 'bootstrap-changed'
    | 'bootstrap-change-undone'
    | 'bootstrap-not-understood'
    | 'roll-waiting'
    | 'roll-unsupported'
    | 'roll-by-provider'
    | 'pool-rolled'
    | 'roll-done';
  readonly message: string;
  readonly changed?: readonly string[];
  /** For an event that any replica may report, and again. The others are reported by whoever stores the record. */
  readonly dedupKey?: string;
}

export interface Step {
  /** To be stored first. */
  readonly record?: PoolRecord;
  readonly events: readonly PoolEvent[];
  /** A roll that is due: what to ask the provider for, after what delay, and the step that follows. */
  readonly ask?: { readonly request: string; readonly delayMs: number; readonly after: Step };
  readonly waitMs?: number;
}

const OUTLOOK: Record<InfraPool['rolls'], string> = {
  'when asked': 'nothing is rolled now',
  'by itself': 'its provider rolls this pool by itself when the data changes',
  never: 'nothing will be rolled, since this kind of pool has no way to ask for that',
};

const asStored = ({ value, parts }: Fingerprint): Fingerprint => ({ value, parts });

const withoutChange = (record: PoolRecord): PoolRecord => ({
  ...record,
  pending: undefined,
  claim: undefined,
});

function changeEvent(
  action: PoolEvent['action'],
  from: Fingerprint,
  to: Fingerprint,
  outcome: string,
): PoolEvent {
  const changed = changedParts(from, to);
  return { action, changed, message: `Bootstrap data changed (${someOf(changed, 6)}); ${outcome}` };
}

function afterRequest(record: PoolRecord, pending: PendingChange, pool: MachinePool): Step {
  const request = requestFor(pending);
  const event = changeEvent('pool-rolled', record.current, pending, 'asked for an instance refresh');
  return {
    record: {
      ...withoutChange(record),
      current: asStored(pending),
      requestedAt: Math.max(record.requestedAt, pending.since),
      roll: { by: 'pullguard', request, instances: record.claim?.instances ?? instancesOf(pool) },
    },
    events: [{ ...event, dedupKey: request }],
  };
}

/** The replica that asked for a roll may have died before it could record that. An older request says nothing. */
function noticeRequest(record: PoolRecord, { pool, infra, fingerprint }: PoolFacts): Step {
  if (record.pending && infra.request === requestFor(record.pending)) {
    return afterRequest(record, record.pending, pool);
  }
  const { value, since } = parseRequest(infra.request);
  if (since <= record.requestedAt) return { record, events: [] };
  const data = factOr(fingerprint, undefined);
  const rolled =
    data && data.value === value ? { ...withoutChange(record), current: asStored(data) } : record;
  return { record: { ...rolled, requestedAt: since }, events: [] };
}

function isOver(roll: Roll, { pool, infra }: PoolFacts): boolean {
  if (roll.instances.length > 0) return countReplaced(roll, pool) === roll.instances.length;
  // With no instance to follow, it is over once we know that the next one gets the new data.
  const isHeard =
    roll.request !== undefined && (infra.accepted === roll.request || infra.request !== roll.request);
  return isHeard || pool.spec?.replicas === 0 || instancesOf(pool).length > 0;
}

function followRoll(record: PoolRecord, facts: PoolFacts): Step {
  if (!record.roll || !isOver(record.roll, facts)) return { record, events: [] };
  const message = `The roll is done: ${plural(record.roll.instances.length, 'instance')} replaced`;
  return {
    record: { ...record, roll: undefined, rollDone: true },
    events: [{ action: 'roll-done', message }],
  };
}

function planChange(record: PoolRecord, data: Fingerprint, facts: PoolFacts): Step {
  const { pool, infra, obstacle, settleMs, heldMs, now } = facts;
  const { current, pending } = record;
  const event = (action: PoolEvent['action'], outcome: string) => changeEvent(action, current, data, outcome);

  if (infra.rolls !== 'when asked') {
    const [by, action] =
      infra.rolls === 'never'
        ? (['nobody', 'roll-unsupported'] as const)
        : (['provider', 'roll-by-provider'] as const);
    return {
      record: { ...withoutChange(record), current: data, roll: { by, instances: instancesOf(pool) } },
      events: [event(action, OUTLOOK[infra.rolls])],
    };
  }
  if (pending?.value !== data.value) {
    const since = Math.max(now, record.requestedAt + 1, (pending?.since ?? 0) + 1);
    return {
      record: { ...withoutChange(record), pending: { ...data, since } },
      events: [event('bootstrap-changed', `it rolls once it has held for ${settleMs / 1000} s`)],
      waitMs: 0,
    };
  }
  const request = requestFor(pending);
  if (obstacle !== undefined || !infra.object) {
    const outcome = `not rolling while ${obstacle ?? 'its infrastructure pool does not exist'}`;
    return {
      record: { ...record, claim: undefined },
      events: [{ ...event('roll-waiting', outcome), dedupKey: request }],
    };
  }
  if (heldMs < settleMs) return { record, events: [], waitMs: settleMs - heldMs };

  const claimed = { ...record, claim: { generation: claimOn(infra.object), instances: instancesOf(pool) } };
  const delayMs = takeoverDelay(record.claim?.generation, infra.object);
  return {
    record: claimed,
    events: [],
    ask: { request, delayMs, after: afterRequest(claimed, pending, pool) },
  };
}

const subjectOf = (pool: MachinePool): string => {
  const { secret, kind, name } = referencesOf(pool);
  return [secret, kind, name].join(' ');
};

/** Takes the data as it is for what the instances have. */
function recordAfresh(
  before: PoolRecord | undefined,
  current: Fingerprint,
  { pool, infra }: PoolFacts,
): Step {
  const subject = subjectOf(pool);
  const requestedAt = Math.max(before?.requestedAt ?? 0, parseRequest(infra.request).since);
  const step = (reason: string, roll = before?.roll): Step => ({
    record: { ...identityOfPool(pool), subject, current, requestedAt, roll },
    events: [{ action: 'bootstrap-recorded', message: `${reason}; ${OUTLOOK[infra.rolls]}` }],
  });
  if (!before) return step('Recorded the first fingerprint');
  if (!sameKey(before.current.value, current.value)) {
    return step("Recorded a new fingerprint, since pullguard's key is new");
  }
  const by = infra.rolls === 'never' ? 'nobody' : 'provider';
  return step(
    'The pool names another Secret or infrastructure pool, which is left to its provider',
    before.current.value === current.value ? before.roll : { by, instances: instancesOf(pool) },
  );
}

function followData(record: PoolRecord | undefined, facts: PoolFacts): Step {
  const { pool, fingerprint } = facts;
  if (!fingerprint || fingerprint instanceof Unreadable) {
    const event = fingerprint
      ? ({
          action: 'bootstrap-not-understood',
          message: `Not rolling for this data: ${fingerprint.message}`,
        } as const)
      : ({ action: 'roll-waiting', message: 'Not rolling: the pool has no bootstrap data' } as const);
    // A change has to hold without a break.
    return {
      record: record && withoutChange(record),
      events: [{ ...event, dedupKey: record?.current.value ?? '' }],
    };
  }
  const data = asStored(fingerprint);
  if (record?.subject !== subjectOf(pool) || !sameKey(record.current.value, data.value)) {
    return recordAfresh(record, data, facts);
  }
  if (data.value !== record.current.value) return planChange(record, data, facts);
  if (!record.pending) return { record, events: [] };
  const changed = changedParts(record.current, record.pending);
  const message = `The change to ${someOf(changed, 6)} was undone; nothing is rolled`;
  return { record: withoutChange(record), events: [{ action: 'bootstrap-change-undone', message, changed }] };
}

function recordOf({ pool, record, fingerprint }: PoolFacts): PoolRecord | undefined {
  if (record) return record.uid === identityOfPool(pool).uid ? record : undefined;
  // Version 0.1 could not fingerprint such data, so what it recorded is about other data.
  return factOr(fingerprint, undefined)?.asText ? undefined : migratedRecord(pool);
}

export function planRoll(facts: PoolFacts): Step {
  const record = recordOf(facts);
  const noticed = record && noticeRequest(record, facts);
  const followed = noticed?.record && followRoll(noticed.record, facts);
  const step = followData(followed?.record, facts);
  return { ...step, events: [noticed, followed, step].flatMap((each) => each?.events ?? []) };
}
