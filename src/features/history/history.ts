/** The stored changes of the source, and the overrides, kept in the cluster so that they outlive the pods' logs. */
import { Type, type Static } from '@sinclair/typebox';
import { contentOf, entriesOf } from '../../core/credentials/auth-file.ts';
import type { RegistryChanges } from '../../core/credentials/changes.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { sameKey, type Digester } from '../../core/digest.ts';
import { ANNOTATION, type Ref } from '../../core/names.ts';
import { annotation, type Secret } from '../../core/objects.ts';
import { StoredRecord } from '../../core/stored-record.ts';
import { shorten } from '../../core/text.ts';

export const HISTORY_CONFIG_MAP = 'pullguard-history';

export const MOST_ENTRIES = 200;
const MOST_KEYS = 50;
/** A ConfigMap holds 1 MiB. */
const MOST_BYTES = 900_000;

const text = Type.String();
const optional = Type.Optional(text);

/** A line of the audit log, with an identity that both replicas give it. */
const HistoryEntry = Type.Object({
  id: text,
  time: text,
  type: Type.Literal('action'),
  action: text,
  object: Type.Object({ kind: text, namespace: optional, name: text }),
  msg: text,
  user: optional,
  revision: optional,
  reason: optional,
  override: optional,
  registries: Type.Optional(Type.Record(text, Type.Array(text))),
});
export type HistoryEntry = Static<typeof HistoryEntry>;

/** The source in keyed digests: enough to tell what has changed while no replica was running. */
const Snapshot = Type.Object({
  content: text,
  keys: Type.Array(Type.Tuple([text, text])),
  reason: text,
  override: text,
});
type Snapshot = Static<typeof Snapshot>;

const History = Type.Object({
  version: Type.Literal(1),
  /** Nothing before this is known. */
  since: text,
  source: Type.Optional(Snapshot),
  /** Of every password that the source has had, the latest last. */
  passwords: Type.Optional(Type.Array(Type.Object({ host: text, length: Type.Number(), digest: text }))),
  entries: Type.Array(HistoryEntry),
});
export type History = Static<typeof History>;

export const HISTORY = new StoredRecord('history.json', History, 'text');

const snapshotOf = (secret: Secret | undefined, digest: Digester): Snapshot => ({
  content: digest(contentOf(secret) ?? ''),
  keys: [...entriesOf(secret)].map(([key, { fields }]) => [
    showKey(key),
    digest(JSON.stringify([key, [...fields].sort()])).slice(-10),
  ]),
  reason: digest(annotation(secret, ANNOTATION.reason) ?? ''),
  override: digest(annotation(secret, ANNOTATION.override) ?? ''),
});

function keysBetween(before: Snapshot, after: Snapshot): RegistryChanges {
  const [old, current] = [new Map(before.keys), new Map(after.keys)];
  const some = (keys: string[]) =>
    keys.length > MOST_KEYS ? [...keys.slice(0, MOST_KEYS), `(${keys.length - MOST_KEYS} more)`] : keys;
  return {
    added: some([...current.keys()].filter((key) => !old.has(key))),
    removed: some([...old.keys()].filter((key) => !current.has(key))),
    changed: some([...current.keys()].filter((key) => old.has(key) && old.get(key) !== current.get(key))),
  };
}

/** Adds an entry once, and the user if only this replica knows who it was. The oldest entries make room. */
export function withEntry(history: History, entry: HistoryEntry): History {
  const known = history.entries.find(({ id }) => id === entry.id);
  if (known) {
    if (known.user !== undefined || entry.user === undefined) return history;
    return {
      ...history,
      entries: history.entries.map((each) => (each === known ? { ...known, user: entry.user } : each)),
    };
  }
  let next = { ...history, entries: [...history.entries, entry] };
  while (
    next.entries.length > MOST_ENTRIES ||
    (next.entries.length > 1 && Buffer.byteLength(JSON.stringify(next)) > MOST_BYTES)
  ) {
    const [, ...entries] = next.entries;
    next = { ...next, entries, since: entries[0]?.time ?? next.since };
  }
  return next;
}

export interface SourceChange {
  readonly ref: Ref;
  /** Undefined at a replica's first sight of the source, when it has only the history to compare with. */
  readonly before?: { readonly secret?: Secret };
  /** Undefined if it was deleted. */
  readonly after?: Secret;
  readonly revision: string;
  readonly time: string;
  readonly user?: string;
}

function describe({ before, after }: SourceChange): Pick<HistoryEntry, 'action' | 'msg'> {
  if (!after) return { action: 'source-deleted', msg: 'It is gone' };
  return {
    action: 'source-stored',
    msg: before ? 'New content is stored' : 'New content was stored while pullguard was not running',
  };
}

export function withSourceChange(history: History, change: SourceChange, digest: Digester): History {
  const { ref, after, revision, time, user } = change;
  const [old, source] = [
    change.before ? snapshotOf(change.before.secret, digest) : history.source,
    snapshotOf(after, digest),
  ];
  // Under a new key, every digest differs, and that is no change.
  if (!old || !sameKey(old.content, source.content)) return { ...history, source };
  if (old.content === source.content) return history;

  const stamp = old.reason === source.reason ? undefined : annotation(after, ANNOTATION.reason);
  const override = old.override === source.override ? undefined : annotation(after, ANNOTATION.override);
  const id = `${revision} ${source.content}`;
  const next = withEntry(history, {
    id,
    time,
    type: 'action',
    ...describe(change),
    object: { kind: 'Secret', namespace: ref.namespace, name: ref.name },
    user,
    revision,
    reason: stamp && reasonIn(stamp),
    override: override && shorten(override, 256),
    registries: keysBetween(old, source),
  });
  // A replica that lags must not take the snapshot back.
  return history.entries.some((entry) => entry.id === id) ? next : { ...next, source };
}

/** `rotate --reason` travels on the source. It names the version that it replaces, so that it is never taken for the reason of a later change. */
export const stampReason = (reason: string, replaced: Secret): string =>
  `${replaced.metadata.resourceVersion ?? ''} ${shorten(reason, 256)}`;

const reasonIn = (stamp: string): string => shorten(stamp.slice(stamp.indexOf(' ') + 1), 256);
