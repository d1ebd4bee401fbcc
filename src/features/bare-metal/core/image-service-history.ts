/**
 * The image service reads the Machine API's copy once, when its container starts, and cannot be asked what it
 * read. The history works that out from what the copy held when, and remembers it. It holds keyed digests only.
 */
import { Type, type Static } from '@sinclair/typebox';

const Holding = Type.Object({ content: Type.String(), agent: Type.String() });
export type Holding = Static<typeof Holding>;

export const ImageServiceHistory = Type.Object({
  version: Type.Literal(1),
  /** What the copy has held, oldest first. Times are the API server's, in whole seconds. */
  history: Type.Array(Type.Object({ ...Holding.properties, since: Type.Number() })),
  copyWrittenAt: Type.Number(),
  /** What each running container may have read: more than one thing, if it started in the second of a change. */
  containers: Type.Record(Type.String(), Type.Array(Holding)),
  stored: Type.Optional(Holding),
  hostsAtRisk: Type.Array(Type.String()),
});
export type ImageServiceHistory = Static<typeof ImageServiceHistory>;

export const EMPTY_HISTORY: ImageServiceHistory = {
  version: 1,
  history: [],
  copyWrittenAt: 0,
  containers: {},
  hostsAtRisk: [],
};

const UNKNOWN = 'unknown';
const HISTORY_LENGTH = 20;

export interface Container {
  readonly id: string;
  readonly startedAt: number;
  /** What the copy held when this container was first seen running: it cannot have read anything later. */
  readonly seenWith?: string;
}

export interface Observation {
  readonly stored: Holding & { readonly writtenAt: number };
  readonly copy?: Holding & { readonly writtenAt: number };
  readonly containers: readonly Container[];
  /** The hosts that are running the agent. */
  readonly busyHosts: readonly { readonly id: string; readonly startedAt?: number }[];
}

export interface Assessment {
  readonly record: ImageServiceHistory;
  /** `agent`: it has an old credential for the agent image. `unsure`: it started before anything we know. */
  readonly staleness: 'fresh' | 'agent' | 'other' | 'unsure';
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

function mayHaveRead(history: ImageServiceHistory['history'], { startedAt, seenWith }: Container): Holding[] {
  const candidates = history
    .filter(({ since }, index) => since <= startedAt && startedAt <= (history[index + 1]?.since ?? Infinity))
    .map(({ content, agent }) => ({ content, agent }));
  const [oldest] = history;
  // Whatever came before the oldest entry has at best its credential for the agent.
  if (oldest && startedAt <= oldest.since) candidates.unshift({ content: UNKNOWN, agent: oldest.agent });
  const seen = candidates.findIndex(({ content }) => content === seenWith);
  return seen < 0 ? candidates : candidates.slice(0, seen + 1);
}

function stalenessOf(holdings: readonly Holding[], stored: Holding): Assessment['staleness'] {
  const old = holdings.filter(({ content }) => content !== stored.content);
  if (old.length === 0) return 'fresh';
  if (old.some(({ agent }) => agent !== stored.agent)) return 'agent';
  return old.every(({ content }) => content === UNKNOWN) ? 'unsure' : 'other';
}

export function assess(
  before: ImageServiceHistory,
  { stored, copy, containers, busyHosts }: Observation,
): Assessment {
  // The agent's credential within the same content changes with the agent image and the mirrors.
  const current = <T extends Holding>(held: T): T =>
    held.content === stored.content ? { ...held, agent: stored.agent } : held;
  let history = historyAfter(before, copy).map(current);
  const read = (history.length > 0 ? containers : []).map(
    (container) =>
      [
        container.id,
        (before.containers[container.id] ?? mayHaveRead(history, container)).map(current),
      ] as const,
  );

  const staleness = stalenessOf(
    read.flatMap(([, holdings]) => holdings),
    stored,
  );
  // A restart gives every boot image a new URL, which can break a boot in flight.
  const isTime = copy?.content === stored.content && (staleness === 'agent' || busyHosts.length === 0);
  const restart = isTime
    ? read.filter(([, held]) => stalenessOf(held, stored) !== 'fresh').map(([id]) => id)
    : [];
  // Whatever replaces them starts after now, even if its node's clock says otherwise. This rules out a loop.
  if (restart.length > 0) history = [{ content: stored.content, agent: stored.agent, since: 0 }];

  const replaced = before.stored !== undefined && current(before.stored).agent !== stored.agent;
  const known = new Set(before.hostsAtRisk);
  const atRisk = busyHosts
    .filter(
      ({ id, startedAt = 0 }) =>
        known.has(id) || staleness === 'agent' || (replaced && startedAt <= stored.writtenAt),
    )
    .map(({ id }) => id)
    .sort();

  return {
    record: {
      version: 1,
      history,
      copyWrittenAt: copy?.writtenAt ?? before.copyWrittenAt,
      containers: Object.fromEntries(read),
      stored: { content: stored.content, agent: stored.agent },
      hostsAtRisk: atRisk,
    },
    staleness,
    restart,
    newlyAtRisk: atRisk.filter((id) => !known.has(id)),
  };
}
