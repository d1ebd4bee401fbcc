/** What pullguard remembers about one pool, and the copy of it that is published on the pool. */
import { Type, type Static } from '@sinclair/typebox';
import { parseAs } from '../../../core/encoding.ts';
import { ANNOTATION, namespacedName } from '../../../core/names.ts';
import { annotation, type MachinePool } from '../../../core/objects.ts';
import { Fingerprint } from './fingerprint.ts';
import { instancesOf } from './pool.ts';

const Instances = Type.Array(Type.String());

/** `since` tells one change from the next. It is by one replica's clock, so nobody measures with it. */
const Change = Type.Object({ ...Fingerprint.properties, since: Type.Number() });

const Roll = Type.Object({
  by: Type.Union([Type.Literal('pullguard'), Type.Literal('provider'), Type.Literal('nobody')]),
  /** The instances that had the earlier data. */
  instances: Instances,
  request: Type.Optional(Type.String()),
});
export type Roll = Static<typeof Roll>;

export const PoolRecord = Type.Object({
  uid: Type.String(),
  /** `namespace/name`. */
  cluster: Type.String(),
  /** The Secret and the infrastructure pool that the rest is about. */
  subject: Type.String(),
  /** The data that the instances have, or are getting. */
  current: Fingerprint,
  /** The `since` of the latest request for a roll that `current` accounts for. */
  requestedAt: Type.Number(),
  /** A change whose roll has not been asked for. */
  pending: Type.Optional(Change),
  /** A replica is about to ask for the roll. */
  claim: Type.Optional(Type.Object({ generation: Type.Number(), instances: Instances })),
  roll: Type.Optional(Roll),
  /** We saw the last roll through to its end. */
  rollDone: Type.Optional(Type.Boolean()),
});
export type PoolRecord = Static<typeof PoolRecord>;
export type PendingChange = NonNullable<PoolRecord['pending']>;

const Published = Type.Object({
  version: Type.Literal(1),
  subject: Type.String(),
  current: Fingerprint,
  pending: Type.Optional(Change),
  roll: Type.Optional(Roll),
  copyOf: Type.Optional(Type.String()),
});

/** An object's annotations may take 256 KiB. */
const MOST_PUBLISHED_INSTANCES = 1000;

/** Without a record, they are removed. */
export function annotationsOf(record: PoolRecord | undefined): Record<string, string | null> {
  const { subject, current, pending } = record ?? {};
  const roll = record?.roll && {
    ...record.roll,
    instances: record.roll.instances.slice(0, MOST_PUBLISHED_INSTANCES),
  };
  return {
    [ANNOTATION.bootstrapState]: record
      ? JSON.stringify({ version: 1, subject, current, pending, roll, copyOf: 'pullguard-state' })
      : null,
    [ANNOTATION.bootstrapFingerprint]: current?.value ?? null,
  };
}

export const identityOfPool = ({ metadata: { uid = '', namespace }, spec }: MachinePool) => ({
  uid,
  cluster: namespacedName({ namespace, name: spec?.clusterName ?? '' }),
});

/**
 * Version 0.1 kept the record in the annotation alone. One that is a copy may be from any old export, so it is
 * believed only when the table itself is lost.
 */
export function publishedRecord(pool: MachinePool, { isCopy }: { isCopy: boolean }): PoolRecord | undefined {
  const published = parseAs(Published, annotation(pool, ANNOTATION.bootstrapState));
  if (!published || Boolean(published.copyOf) !== isCopy) return undefined;
  const { subject, current, pending, roll } = published;
  return { ...identityOfPool(pool), subject, current, pending, roll, requestedAt: pending?.since ?? 0 };
}

export const migratedRecord = (pool: MachinePool): PoolRecord | undefined =>
  publishedRecord(pool, { isCopy: false });

/** The time is part of the request, so that returning to earlier data is still a new one. */
export const requestFor = ({ value, since }: PendingChange): string => `${value}-${since}`;

export function parseRequest(request = ''): { value?: string; since: number } {
  const [, value, since = 0] = /^(.+)-(\d{1,15})$/.exec(request) ?? [];
  return { value, since: Number(since) };
}

const isRolling = ({ claim, roll }: PoolRecord): boolean =>
  Boolean(claim?.instances.length) ||
  (roll !== undefined && roll.by !== 'nobody' && roll.instances.length > 0);

/** The pool of the same cluster that this one has to wait for. One that is rolling goes on: its new data may be the fix. */
export function rollingPeer(records: ReadonlyMap<string, PoolRecord>, key: string): string | undefined {
  const own = records.get(key);
  if (!own || isRolling(own)) return undefined;
  return [...records].find(([, other]) => other.cluster === own.cluster && isRolling(other))?.[0];
}

export function countReplaced({ instances }: Roll, pool: MachinePool): number {
  // A manifest that replaces the pool has no list, until Cluster API fills it in again.
  if (!pool.spec?.providerIDList && pool.spec?.replicas !== 0) return 0;
  const left = new Set(instancesOf(pool));
  return instances.filter((id) => !left.has(id)).length;
}
