/** Where a pool's record starts from: the table, what the pool carries with it, or the data as it is. */
import { sameKey, unmatchable } from '../../../core/digest.ts';
import { factOr } from '../../../core/fact.ts';
import { changedParts, type DataFingerprint, type Fingerprint } from './fingerprint.ts';
import type { InfraPool } from './pool.ts';
import {
  censusOf,
  identityOf,
  newRoll,
  parseRequest,
  publishedRecord,
  withoutChange,
  type PoolRecord,
} from './pool-record.ts';
import type { PoolFacts, Step } from './step.ts';

export const OUTLOOK: Record<InfraPool['rolls'], string> = {
  'when asked': 'nothing is rolled now',
  'by itself': 'its provider rolls this pool by itself when the data changes',
  never: 'nothing will be rolled, since this kind of pool has no way to ask for that',
};

const NOT_SEEN: Fingerprint = { value: '', parts: [] };

export function recordOf({
  pool,
  record,
  infra,
  fingerprint,
}: Pick<PoolFacts, 'pool' | 'record' | 'infra' | 'fingerprint'>): PoolRecord | undefined {
  const { object, clusterName } = pool;
  if (record?.uid === identityOf(object).uid) return record;
  // `clusterctl move` carries the copy. It may also be from any old export, so it is believed only about unfinished work.
  const copy = publishedRecord(object, clusterName, { isCopy: true });
  const { since } = parseRequest(infra.request);
  if (copy?.pending) return since < copy.pending.since ? copy : undefined;
  if (copy?.roll ?? copy?.strays) {
    return { ...copy, current: NOT_SEEN, requestedAt: Math.max(since, copy.requestedAt) };
  }
  // Version 0.1 could not fingerprint such data, so what it recorded is about other data.
  return record || factOr(fingerprint, undefined)?.asText
    ? undefined
    : publishedRecord(object, clusterName, { isCopy: false });
}

/**
 * A record from elsewhere has another key. What the instances have is then known only to be other than the data, in
 * the parts that were changing. A move also ends a MachineDeployment's rollout, so its Machines are compared again.
 */
export function rekeyed(record: PoolRecord, data: DataFingerprint): PoolRecord {
  const { current, pending } = record;
  const isResumed = current.value === NOT_SEEN.value;
  if (sameKey(current.value, data.value) || !(pending ?? (isResumed && data.ofReferences))) return record;
  const changed = changedParts(current, pending ?? data);
  const parts = data.parts.map(([name, digest]): [string, string] => [
    name,
    changed.includes(name) ? '' : digest,
  ]);
  return { ...withoutChange(record), current: { value: unmatchable(data.value), parts } };
}

/** Takes the data as it is for what the instances have. */
export function recordAfresh(
  before: PoolRecord | undefined,
  current: Fingerprint,
  { pool, infra }: PoolFacts,
): Step {
  const { object, clusterName, subject } = pool;
  const requestedAt = Math.max(before?.requestedAt ?? 0, parseRequest(infra.request).since);
  const step = (reason: string, roll = before?.roll): Step => ({
    record: {
      ...identityOf(object, clusterName),
      subject,
      current,
      requestedAt,
      roll,
      strays: before?.strays,
    },
    events: [{ action: 'bootstrap-recorded', message: `${reason}; ${OUTLOOK[infra.rolls]}` }],
  });
  if (!before?.current.value) return step('Recorded the first fingerprint');
  if (!sameKey(before.current.value, current.value)) {
    return step("Recorded a new fingerprint, since pullguard's key is new");
  }
  const by = infra.rolls === 'never' ? 'nobody' : 'provider';
  return step(
    'The pool names another Secret or infrastructure pool, which is left to its provider',
    before.current.value === current.value ? before.roll : newRoll(before, by, censusOf(pool)),
  );
}
