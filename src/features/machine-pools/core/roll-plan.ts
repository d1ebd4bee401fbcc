/** What to do next about one opted-in MachinePool. Each step is at most one conditional write. */
import { Type, type Static } from '@sinclair/typebox';
import { sameKey } from '../../../core/digest.ts';
import { parseAs } from '../../../core/json.ts';
import { ANNOTATION, BOOTSTRAP_TAG } from '../../../core/names.ts';
import {
  annotation,
  type AWSMachinePool,
  type CapiCluster,
  type MachinePool,
} from '../../../core/objects.ts';
import { someOf } from '../../../core/text.ts';
import { changedParts, Fingerprint } from './fingerprint.ts';
import { NotUnderstood } from './unpack.ts';

const PoolState = Type.Object({
  version: Type.Literal(1),
  /** The Secret and the infrastructure pool that the rest is about. */
  subject: Type.String(),
  /** What the instances were last given. */
  current: Fingerprint,
  pending: Type.Optional(Type.Object({ ...Fingerprint.properties, since: Type.Number() })),
});
export type PoolState = Static<typeof PoolState>;

type Pending = NonNullable<PoolState['pending']>;

export type PoolReason =
  | 'bootstrap-recorded'
  | 'bootstrap-changed'
  | 'bootstrap-change-undone'
  | 'bootstrap-not-understood'
  | 'roll-waiting'
  | 'roll-unsupported'
  | 'pool-rolled';

export interface Step {
  readonly record?: PoolState;
  readonly tag?: string;
  readonly waitMs?: number;
  readonly news?: {
    readonly reason: PoolReason;
    readonly message: string;
    readonly changed?: readonly string[];
    /** Two steps with the same dedupKey tell the same news, and only one of them is heard. */
    readonly dedupKey?: string;
  };
}

export interface PoolFacts {
  readonly pool: MachinePool;
  readonly awsPool?: AWSMachinePool;
  readonly cluster?: CapiCluster;
  /** Undefined while there is no bootstrap data. */
  readonly fingerprint?: Fingerprint | NotUnderstood;
  readonly settleMs: number;
  readonly now: number;
}

const MOST_TAGS = 50;
const PAUSED = 'cluster.x-k8s.io/paused';

export const isOptedIn = (pool: MachinePool): boolean =>
  annotation(pool, ANNOTATION.refreshOnChange) === 'true';

export const referencesOf = ({ spec }: MachinePool): { secret?: string; kind?: string; name?: string } => ({
  secret: spec?.template?.spec?.bootstrap?.dataSecretName,
  kind: spec?.template?.spec?.infrastructureRef?.kind,
  name: spec?.template?.spec?.infrastructureRef?.name,
});

const canRoll = (pool: MachinePool) => referencesOf(pool).kind === 'AWSMachinePool';
const CANNOT_ROLL = 'nothing will be rolled, since this is not an AWSMachinePool';

/** The time is part of the tag, so that returning to earlier data is still a change of tag. */
const tagFor = ({ value, since }: Pending) => `${value}-${since}`;

function whyWait({ pool, awsPool, cluster }: PoolFacts): string | undefined {
  if (cluster?.spec?.paused || annotation(cluster, PAUSED) !== undefined) return 'the cluster is paused';
  if ([pool, awsPool].some((each) => annotation(each, PAUSED) !== undefined)) return 'the pool is paused';
  if (!awsPool) return 'its AWSMachinePool does not exist';
  if (awsPool.spec?.refreshPreferences?.disable) return 'refreshPreferences.disable is set';
  const tags = Object.keys(awsPool.spec?.additionalTags ?? {});
  return tags.length >= MOST_TAGS && !tags.includes(BOOTSTRAP_TAG)
    ? `it already has ${MOST_TAGS} tags`
    : undefined;
}

function whyRecord(
  state: PoolState | undefined,
  subject: string,
  { value }: Fingerprint,
): string | undefined {
  if (!state) return 'Recorded the first fingerprint';
  if (state.subject !== subject) {
    return 'The pool names another Secret or infrastructure pool, which the provider rolls by itself';
  }
  return sameKey(state.current.value, value)
    ? undefined
    : "Recorded a new fingerprint, since pullguard's key is new";
}

function newsOfChange(reason: PoolReason, from: Fingerprint, to: Fingerprint, outcome: string) {
  const changed = changedParts(from, to);
  return { reason, changed, message: `Bootstrap data changed (${someOf(changed, 6)}); ${outcome}` };
}

const newsOfRoll = (current: Fingerprint, pending: Pending) => ({
  ...newsOfChange('pool-rolled', current, pending, 'asked for an instance refresh'),
  dedupKey: tagFor(pending),
});

function planChange(state: PoolState, fingerprint: Fingerprint, facts: PoolFacts): Step {
  const { current, pending } = state;
  const news = (reason: PoolReason, outcome: string) => newsOfChange(reason, current, fingerprint, outcome);

  if (!canRoll(facts.pool)) {
    const record = { ...state, current: fingerprint, pending: undefined };
    return { record, news: news('roll-unsupported', CANNOT_ROLL) };
  }
  if (pending?.value !== fingerprint.value) {
    const record = { ...state, pending: { ...fingerprint, since: facts.now } };
    return {
      record,
      news: news('bootstrap-changed', `it rolls once it has held for ${facts.settleMs / 1000} s`),
    };
  }
  const obstacle = whyWait(facts);
  if (obstacle) return { news: news('roll-waiting', `not rolling while ${obstacle}`) };
  const waitMs = pending.since + facts.settleMs - facts.now;
  return waitMs > 0 ? { waitMs } : { tag: tagFor(pending), news: newsOfRoll(current, pending) };
}

export function planRoll(facts: PoolFacts): Step {
  const { pool, awsPool, fingerprint } = facts;
  const { secret, kind, name } = referencesOf(pool);
  const subject = [secret, kind, name].join(' ');
  const state = parseAs(PoolState, annotation(pool, ANNOTATION.bootstrapState));

  // First of all, since the replica that wrote the tag may have died before it could note or announce that.
  if (state?.pending && awsPool?.spec?.additionalTags?.[BOOTSTRAP_TAG] === tagFor(state.pending)) {
    const { value, parts } = state.pending;
    const record = { ...state, current: { value, parts }, pending: undefined };
    return { record, news: newsOfRoll(state.current, state.pending) };
  }
  if (!fingerprint || fingerprint instanceof NotUnderstood) {
    // A change has to hold without a break.
    if (state?.pending) return { record: { ...state, pending: undefined } };
    return fingerprint
      ? {
          news: {
            reason: 'bootstrap-not-understood',
            message: `Not rolling for this data: ${fingerprint.message}`,
          },
        }
      : { news: { reason: 'roll-waiting', message: 'Not rolling: the pool has no bootstrap data' } };
  }

  const reason = whyRecord(state, subject, fingerprint);
  if (reason !== undefined || !state) {
    const outlook = canRoll(pool) ? 'nothing is rolled now' : CANNOT_ROLL;
    return {
      record: { version: 1, subject, current: fingerprint },
      news: { reason: 'bootstrap-recorded', message: `${reason ?? ''}; ${outlook}` },
    };
  }
  if (fingerprint.value !== state.current.value) return planChange(state, fingerprint, facts);
  if (!state.pending) return {};
  const changed = changedParts(state.current, state.pending);
  const message = `The change to ${someOf(changed, 6)} was undone; nothing is rolled`;
  return {
    record: { ...state, pending: undefined },
    news: { reason: 'bootstrap-change-undone', message, changed },
  };
}
