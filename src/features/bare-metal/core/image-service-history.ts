/**
 * The image service reads the Machine API's copy once, when its container starts, and cannot be asked what it
 * read. The history works that out from what the copy held when, and remembers it. It holds keyed digests only.
 */
import { Type, type Static } from '@sinclair/typebox';
import { assessMirrors, MirrorHistory, type MirrorAssessment, type NodeMirrors } from './mirror-history.ts';
import { restartPolicy, type RestartPolicy, type Staleness } from './restart-policy.ts';

const Holding = Type.Object({ content: Type.String(), agent: Type.String() });
type Holding = Static<typeof Holding>;

export const ImageServiceHistory = Type.Object({
  version: Type.Literal(1),
  /** What the copy has held, oldest first. Times are the API server's, in whole seconds. */
  history: Type.Array(Type.Object({ ...Holding.properties, since: Type.Number() })),
  copyWrittenAt: Type.Number(),
  /**
   * What each running container may have read: more than one thing, if it started soon after a change. A pod
   * that had no container when the history was cut short is here too, under its UID.
   */
  containers: Type.Record(Type.String(), Type.Array(Holding)),
  stored: Type.Optional(Holding),
  hostsAtRisk: Type.Array(Type.String()),
});

/** Stored apart, since during an upgrade an older replica would keep taking these fields out. */
export const ImageServiceNotes = Type.Object({
  /** The attempt in which each host was found to be at risk. */
  attempts: Type.Optional(Type.Record(Type.String(), Type.String())),
  /** When a restart began to wait for hosts. */
  waitingSince: Type.Optional(Type.Number()),
  mirrors: Type.Optional(MirrorHistory),
});
export type ImageServiceHistory = Static<typeof ImageServiceHistory> & Static<typeof ImageServiceNotes>;

export const EMPTY_HISTORY: ImageServiceHistory = {
  version: 1,
  history: [],
  copyWrittenAt: 0,
  containers: {},
  hostsAtRisk: [],
};

const UNKNOWN = 'unknown';
const HISTORY_LENGTH = 20;

interface Container {
  readonly id: string;
  readonly pod: string;
  readonly startedAt: number;
  /** The earliest time at which its view of the copy may have been taken. By default, when it started. */
  readonly mountedAt?: number;
  /** What the copy held when this container was first seen running: it cannot have read anything later. */
  readonly seenWith?: string;
  /** Undefined if nothing shows which mirrors its node has. */
  readonly node?: NodeMirrors;
}

interface Observation {
  readonly stored: Holding & { readonly writtenAt: number };
  readonly copy?: Holding & { readonly writtenAt: number };
  /** The source is garbage, so whatever the service holds is better. */
  readonly held?: boolean;
  readonly containers: readonly Container[];
  /** The pods that have no running container. */
  readonly waitingPods?: readonly { readonly pod: string; readonly mountedAt: number }[];
  /** The hosts that are running the agent. */
  readonly busyHosts: readonly {
    readonly id: string;
    readonly startedAt?: number;
    readonly attempt: string;
  }[];
  readonly now: number;
}

export interface Assessment {
  readonly record: ImageServiceHistory;
  /** Of its credentials. */
  readonly staleness: 'fresh' | Exclude<Staleness, 'mirrors'>;
  readonly mirrors: MirrorAssessment['state'];
  /** Undefined if it is fresh, or held. */
  readonly policy?: RestartPolicy;
  /** The containers to restart now. */
  readonly restart: readonly string[];
  readonly newlyAtRisk: readonly string[];
}

function historyAfter(
  { history, copyWrittenAt }: ImageServiceHistory,
  copy: Observation['copy'],
): ImageServiceHistory['history'] {
  if (!copy) return history;
  const { content, agent, writtenAt } = copy;
  const last = history.at(-1);
  if (last?.content !== content) {
    return [...history, { content, agent, since: writtenAt }].slice(-HISTORY_LENGTH);
  }
  // Written again with the same content: it held something else meanwhile, unseen, for all we know.
  return writtenAt > copyWrittenAt ? [{ content, agent, since: writtenAt }] : history;
}

function mayHaveRead(
  history: ImageServiceHistory['history'],
  { startedAt, mountedAt = startedAt, seenWith }: Omit<Container, 'id' | 'pod'>,
): Holding[] {
  const candidates = history
    .filter(({ since }, index) => since <= startedAt && mountedAt <= (history[index + 1]?.since ?? Infinity))
    .map(({ content, agent }) => ({ content, agent }));
  const [oldest] = history;
  // Whatever came before the oldest entry has at best its credential for the agent.
  if (oldest && mountedAt <= oldest.since) candidates.unshift({ content: UNKNOWN, agent: oldest.agent });
  const seen = candidates.findLastIndex(({ content }) => content === seenWith);
  return seen < 0 ? candidates : candidates.slice(0, seen + 1);
}

function stalenessOf(holdings: readonly Holding[], stored: Holding): Assessment['staleness'] {
  const old = holdings.filter(({ content }) => content !== stored.content);
  if (old.length === 0) return 'fresh';
  if (old.some(({ agent }) => agent !== stored.agent)) return 'agent';
  return old.every(({ content }) => content === UNKNOWN) ? 'unsure' : 'other';
}

function hostsAtRisk(
  before: ImageServiceHistory,
  { stored, busyHosts, held }: Observation,
  staleness: Assessment['staleness'],
): Observation['busyHosts'] {
  const known = new Set(before.hostsAtRisk);
  const isStillAtRisk = (id: string, attempt: string) =>
    known.has(id) && (before.attempts?.[id] ?? attempt) === attempt;
  const replaced =
    before.stored !== undefined &&
    before.stored.content !== stored.content &&
    before.stored.agent !== stored.agent;
  const bootedWithOld = (startedAt = 0) =>
    staleness === 'agent' || (replaced && startedAt <= stored.writtenAt);
  return busyHosts.filter(
    ({ id, startedAt, attempt }) => isStillAtRisk(id, attempt) || (!held && bootedWithOld(startedAt)),
  );
}

function policyFor(
  staleness: Assessment['staleness'],
  mirrors: MirrorAssessment,
  { containers, busyHosts, now }: Observation,
  waitingSince = now,
): RestartPolicy | undefined {
  const isFresh = staleness === 'fresh';
  if (isFresh && mirrors.stale.length === 0) return undefined;
  // Old credentials are worth a restart of their own, unless it would leave the agent image out of reach.
  const awaitsMirrors = containers.some(
    ({ node }) => node && (node.strandsAgent || node.poolStrandsAgent || (isFresh && node.isBehind)),
  );
  return restartPolicy(isFresh ? 'mirrors' : staleness, {
    isUrgent: staleness === 'agent' || mirrors.isUrgent === true,
    busyHosts,
    awaitsMirrors,
    waitingSince,
    now,
  });
}

export function assess(before: ImageServiceHistory, observation: Observation): Assessment {
  const { stored, copy, held, containers, waitingPods = [], busyHosts, now } = observation;
  // The agent's credential within the same content changes with the agent image and the mirrors.
  const current = <T extends Holding>(holding: T): T =>
    holding.content === stored.content ? { ...holding, agent: stored.agent } : holding;
  let history = historyAfter(before, copy).map(current);
  const holdingsOf = (container: Container) =>
    before.containers[container.id] ?? [
      ...(before.containers[container.pod] ?? []),
      ...mayHaveRead(history, container),
    ];
  const read =
    history.length > 0 ? containers.map((each) => [each.id, holdingsOf(each).map(current)] as const) : [];

  // With no copy and no history, nothing says what a container read.
  const staleness =
    read.length < containers.length
      ? 'unsure'
      : stalenessOf(
          read.flatMap(([, holdings]) => holdings),
          stored,
        );
  const mirrors = assessMirrors(
    before.mirrors,
    containers.map((container) => ({ ...container, isInherited: container.id in before.containers })),
  );
  const policy = held ? undefined : policyFor(staleness, mirrors, observation, before.waitingSince);
  const restart =
    policy?.isDue && copy?.content === stored.content
      ? read
          .filter(([id, holdings]) => stalenessOf(holdings, stored) !== 'fresh' || mirrors.stale.includes(id))
          .map(([id]) => id)
      : [];
  const waiting = waitingPods.flatMap(({ pod, mountedAt }) => {
    const holdings =
      before.containers[pod] ??
      (restart.length > 0 ? mayHaveRead(history, { mountedAt, startedAt: Infinity }) : undefined);
    return holdings ? [[pod, holdings] as const] : [];
  });
  // Whatever replaces them starts after now, even if its node's clock says otherwise. This rules out a loop.
  if (restart.length > 0) history = [{ content: stored.content, agent: stored.agent, since: 0 }];

  const atRisk = hostsAtRisk(before, observation, staleness);
  return {
    record: {
      version: 1,
      history,
      copyWrittenAt: copy?.writtenAt ?? before.copyWrittenAt,
      containers: Object.fromEntries([...read, ...waiting]),
      stored: (held ? before.stored : undefined) ?? { content: stored.content, agent: stored.agent },
      hostsAtRisk: atRisk.map(({ id }) => id).sort(),
      attempts:
        atRisk.length > 0 ? Object.fromEntries(atRisk.map(({ id, attempt }) => [id, attempt])) : undefined,
      waitingSince: policy?.needsIdleHosts && busyHosts.length > 0 ? (before.waitingSince ?? now) : undefined,
      mirrors: mirrors.record,
    },
    staleness,
    mirrors: mirrors.state,
    policy,
    restart,
    newlyAtRisk: atRisk.map(({ id }) => id).filter((id) => !before.hostsAtRisk.includes(id)),
  };
}
