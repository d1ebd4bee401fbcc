/**
 * Only what is seen to be stored goes into the history. A review adds the user's name, and only to a stored change
 * that it foretold, which someone who forges reviews cannot do.
 */
import { contentOf } from '../../core/credentials/auth-file.ts';
import { sha256, type Digester } from '../../core/digest.ts';
import { orNothing, tryParse, tryRead, Unreadable } from '../../core/fact.ts';
import { ANNOTATION, MANAGED_BY, namespacedName, sameRef, type Ref } from '../../core/names.ts';
import { annotation, dataWrittenAt, type Secret } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import type { Decision, Write } from '../../core/verdict.ts';
import { READ_TIMEOUT_MS, type Effects } from '../../runtime/admission.ts';
import { configMaps, secrets, type Resource } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import {
  HISTORY,
  HISTORY_CONFIG_MAP,
  MOST_ENTRIES,
  withEntry,
  withSourceChange,
  type History,
  type HistoryEntry,
  type SourceChange,
} from './history.ts';
import { withPasswords } from './passwords.ts';

type HistoryChange = (history: History, digest: Digester) => History;

/** Past the rotation's own writes, and long enough for a burst to become one write. */
const BATCH_MS = 500;

/** Both replicas write it, each on condition that the other has not meanwhile. */
function historyWriter({ cluster, queue, namespace }: Runtime): (change: HistoryChange) => void {
  const metadata = { namespace, name: HISTORY_CONFIG_MAP, labels: MANAGED_BY };
  let waiting: HistoryChange[] = [];

  async function flush(): Promise<undefined> {
    const changes = new Set(waiting);
    const facts = cluster.live();
    const [seen, { digest }] = await Promise.all([
      facts.get(configMaps, metadata),
      readState(facts, namespace),
    ]);
    const stored = tryParse(() => HISTORY.in(seen));
    // It is evidence, so it is not replaced.
    if (stored instanceof Unreadable) {
      throw new Error(`in ConfigMap ${namespacedName(metadata)}, ${stored.message}; save it and delete it`);
    }
    const empty: History = { version: 1, since: new Date().toISOString(), entries: [] };
    const history = [...changes].reduce((result, change) => change(result, digest), stored ?? empty);
    if (history !== stored) {
      const data = HISTORY.asData(history);
      await (seen
        ? cluster.patch(configMaps, seen, { data })
        : cluster.create(configMaps, { metadata, data }));
    }
    waiting = waiting.filter((change) => !changes.has(change));
    return undefined;
  }

  return (change) => {
    // While the history cannot be written, no more than it could hold is kept.
    waiting = [...waiting, change].slice(-MOST_ENTRIES);
    queue.add('history', flush, BATCH_MS);
  };
}

export type OnDecided = (
  resource: Resource,
  write: Write,
  decision: Decision & Partial<Pick<Effects, 'details'>>,
) => Promise<void>;

const MOST_REVIEWS = 16;
/** The API server gives up on a write after about this long. */
const STORED_WITHIN_MS = 60_000;
const LOOK_AGAIN_MS = 1000;
const MOST_LOOKS = 10;

/** Returns the way to note an admitted write. */
function followSource({ cluster }: Runtime, ref: Ref, write: (change: HistoryChange) => void) {
  const idOf = (...secrets: (Secret | undefined)[]) => sha256(secrets.map(contentOf).join());
  let reviews: { id: string; user: string; at: number }[] = [];
  let last: SourceChange['before'];

  const onChange = (secret: Secret, gone: boolean) => {
    const [before, after] = [last, gone ? undefined : secret];
    last = { secret: after };
    if (before && contentOf(before.secret) === contentOf(after)) return;
    const stored = idOf(before?.secret, after);
    const review = reviews.findLast(
      ({ id, at }) => id === stored && performance.now() - at < STORED_WITHIN_MS,
    );
    reviews = reviews.filter(({ id }) => id !== stored);
    const time = new Date((before ? undefined : dataWrittenAt(secret)) ?? Date.now()).toISOString();
    const revision = secret.metadata.resourceVersion ?? '';
    const change = { ref, before, after, time, revision, user: review?.user };
    write((history, digest) => withPasswords(withSourceChange(history, change, digest), change, digest));
  };
  cluster.watch({ resource: secrets, ...ref }, { onChange });
  return ({ before, after, user }: Write<Secret>) => {
    const review = { id: idOf(before, after), user: shorten(user, 512), at: performance.now() };
    reviews = [...reviews, review].slice(-MOST_REVIEWS);
  };
}

/** Records an override if the object lacks it now, and is seen to have it a moment later. */
async function confirmOverride(
  { cluster, queue }: Runtime,
  resource: Resource,
  { after, user }: Write,
  write: (change: HistoryChange) => void,
): Promise<void> {
  if (!after) return;
  const { namespace, name } = after.metadata;
  const reason = annotation(after, ANNOTATION.override) ?? '';
  const read = () => cluster.live(READ_TIMEOUT_MS).get(resource, { namespace, name });
  const before = await tryRead(read());
  if (before instanceof Unreadable || annotation(before, ANNOTATION.override) === reason) return;

  const entry: HistoryEntry = {
    id: `${resource.kind} ${after.metadata.uid ?? name} ${before?.metadata.resourceVersion ?? ''} ${shorten(reason, 256)}`,
    time: new Date().toISOString(),
    type: 'action',
    action: 'override-stored',
    object: { kind: resource.kind, namespace, name },
    msg: 'A write that would have been denied is stored',
    user: shorten(user, 512),
    override: shorten(reason, 256),
  };
  let looks = 0;
  queue.add(`override ${sha256(entry.id)}`, async () => {
    if (annotation(await orNothing(read()), ANNOTATION.override) === reason) {
      write((history) => withEntry(history, entry));
      return undefined;
    }
    return ++looks < MOST_LOOKS ? LOOK_AGAIN_MS : undefined;
  });
}

export function historyFeature(runtime: Runtime, source: Ref): OnDecided {
  const write = historyWriter(runtime);
  const noteReview = followSource(runtime, source, write);
  return async (resource, admitted, { verdict, details }) => {
    const object = admitted.after ?? admitted.before;
    if (admitted.dryRun || !object) return;
    if (resource !== secrets || !sameRef(object.metadata, source)) {
      if (verdict === 'overridden') await confirmOverride(runtime, resource, admitted, write);
    } else if (details?.proven !== false) {
      noteReview(admitted);
    }
  };
}
