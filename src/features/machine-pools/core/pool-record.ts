/** What pullguard remembers about one pool, and the copy of it that is published on the pool. */
import { Type, type Static } from '@sinclair/typebox';
import { parseAs } from '../../../core/encoding.ts';
import { ANNOTATION, namespacedName } from '../../../core/names.ts';
import { annotation, type KubeObject } from '../../../core/objects.ts';
import { Fingerprint } from './fingerprint.ts';
import type { Pool } from './pool.ts';

const Instances = Type.Array(Type.String());

/** `since` tells one change from the next. It is by one replica's clock, so nobody measures with it. */
const Change = Type.Object({ ...Fingerprint.properties, since: Type.Number() });

const Census = Type.Object({
  instances: Instances,
  /** How many more it had replicas for. */
  unlisted: Type.Optional(Type.Number()),
});
type Census = Static<typeof Census>;

/** Its instances are those that had the earlier data. */
const Roll = Type.Object({
  ...Census.properties,
  by: Type.Union([Type.Literal('pullguard'), Type.Literal('provider'), Type.Literal('nobody')]),
  request: Type.Optional(Type.String()),
  /** Its instances are from a list that may be old, and have yet to be checked against the provider's next. */
  unconfirmed: Type.Optional(Type.Boolean()),
  /** Whether a new instance has become a Ready node. Undefined until there is a new instance. */
  proven: Type.Optional(Type.Boolean()),
  /** The furthest that it has got. */
  progress: Type.Optional(Type.Number()),
  stalled: Type.Optional(Type.Boolean()),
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
  /** The instances from before that change. They are kept for a while if it is undone, since lists come late. */
  before: Type.Optional(Instances),
  /** Instances that may have been launched with a change that was then undone. */
  strays: Type.Optional(Instances),
  /** A digest of the configuration that the data was made from. */
  config: Type.Optional(Type.String()),
  /** What the provider launches instances with. It has a time only if we saw it change. */
  launch: Type.Optional(Type.Object({ value: Type.String(), at: Type.Optional(Type.Number()) })),
  /** A replica is about to ask for the roll, or has tried to and got this refusal. */
  claim: Type.Optional(
    Type.Object({ ...Census.properties, generation: Type.Number(), refusal: Type.Optional(Type.String()) }),
  ),
  roll: Type.Optional(Roll),
  /** We saw the last roll through to its end. */
  rollDone: Type.Optional(Type.Boolean()),
});
export type PoolRecord = Static<typeof PoolRecord>;
export type PendingChange = NonNullable<PoolRecord['pending']>;

export const censusOf = ({ instances = [], replicas }: Pool): Census => ({
  instances: [...instances],
  unlisted: replicas > instances.length ? replicas - instances.length : undefined,
});

export const withoutChange = (record: PoolRecord): PoolRecord => ({
  ...record,
  pending: undefined,
  before: undefined,
  claim: undefined,
});

const Published = Type.Object({
  version: Type.Literal(1),
  subject: Type.String(),
  current: Fingerprint,
  pending: Type.Optional(Change),
  roll: Type.Optional(Roll),
  strays: Type.Optional(Instances),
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
  const strays = record?.strays?.slice(0, MOST_PUBLISHED_INSTANCES);
  return {
    [ANNOTATION.bootstrapState]: record
      ? JSON.stringify({ version: 1, subject, current, pending, roll, strays, copyOf: 'pullguard-state' })
      : null,
    [ANNOTATION.bootstrapFingerprint]: current?.value ?? null,
  };
}

export const identityOf = ({ metadata: { uid = '', namespace } }: KubeObject, clusterName = '') => ({
  uid,
  cluster: namespacedName({ namespace, name: clusterName }),
});

/** Version 0.1 kept the record in the annotation alone. Since then the annotation is a copy. */
export function publishedRecord(
  object: KubeObject,
  clusterName: string | undefined,
  { isCopy }: { isCopy: boolean },
): PoolRecord | undefined {
  const published = parseAs(Published, annotation(object, ANNOTATION.bootstrapState));
  if (!published || Boolean(published.copyOf) !== isCopy) return undefined;
  const { subject, current, pending, roll, strays } = published;
  const requestedAt = pending?.since ?? parseRequest(roll?.request).since;
  return { ...identityOf(object, clusterName), subject, current, pending, roll, strays, requestedAt };
}

/** The time is part of the request, so that returning to earlier data is still a new one. */
export const requestFor = ({ value, since }: Pick<PendingChange, 'value' | 'since'>): string =>
  `${value}-${since}`;

export function parseRequest(request = ''): { value?: string; since: number } {
  const [, value, since = 0] = /^(.+)-(\d{1,15})$/.exec(request) ?? [];
  return { value, since: Number(since) };
}

const isAtStake = (census: Census | undefined) => Boolean(census?.instances.length || census?.unlisted);

export const isRolling = ({ claim, roll }: PoolRecord): boolean =>
  isAtStake(claim) || (roll?.by !== 'nobody' && isAtStake(roll)) || roll?.proven === false;

export const isStalled = (record: PoolRecord | undefined): boolean =>
  Boolean(record?.roll?.stalled ?? record?.claim?.refusal);

/** It takes the place of any earlier roll. If that one's nodes did not join, this one has to show that its own do. */
export const newRoll = (
  { roll: earlier }: PoolRecord,
  by: Roll['by'],
  { instances, unlisted }: Census,
  request?: string,
): Roll => ({
  by,
  request,
  instances,
  unlisted,
  unconfirmed: true,
  proven: earlier?.proven === false ? false : undefined,
});

/** The pool of the same cluster that this one has to wait for. One that is rolling goes on: its new data may be the fix. */
export function rollingPeer(records: ReadonlyMap<string, PoolRecord>, key: string): string | undefined {
  const own = records.get(key);
  if (!own || isRolling(own)) return undefined;
  return [...records].find(([, other]) => other.cluster === own.cluster && isRolling(other))?.[0];
}
