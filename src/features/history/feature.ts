/**
 * Only what is seen to be stored goes into the history. A review adds the user's name, and only to a stored change
 * that it foretold, which someone who forges reviews cannot do.
 */
import { createHash } from 'node:crypto';
import { contentOf } from '../../core/credentials/auth-file.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { ANNOTATION, sameRef, type Ref } from '../../core/names.ts';
import { annotation, dataWrittenAt, type Secret } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import type { Decision, Write } from '../../core/verdict.ts';
import { READ_TIMEOUT_MS, type Effects } from '../../runtime/admission.ts';
import { tryRead } from '../../runtime/facts.ts';
import { secrets, type Resource } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { withEntry, withSourceChange, type HistoryEntry, type SourceChange } from './history.ts';
import { historyWriter, type HistoryChange } from './writer.ts';

export type OnAdmittedWrite = (
  resource: Resource,
  write: Write,
  decision: Decision & Partial<Pick<Effects, 'details'>>,
) => Promise<void>;

const MOST_REVIEWS = 16;
/** The API server gives up on a write after about this long. */
const STORED_WITHIN_MS = 60_000;
const LOOK_AGAIN_MS = 1000;
const MOST_LOOKS = 10;

function followSource(
  { cluster }: Runtime,
  ref: Ref,
  write: (change: HistoryChange) => void,
): (admitted: Write<Secret>) => void {
  const fingerprint = (...secrets: (Secret | undefined)[]) =>
    secrets
      .reduce((hash, secret) => hash.update(`${contentOf(secret) ?? ''} `), createHash('sha256'))
      .digest('hex');
  let reviews: { change: string; user: string; at: number }[] = [];
  let last: SourceChange['before'];

  cluster.watch(
    { resource: secrets, ...ref },
    {
      onChange(secret, gone) {
        const [before, after] = [last, gone ? undefined : secret];
        last = { secret: after };
        if (before && contentOf(before.secret) === contentOf(after)) return;
        const stored = fingerprint(before?.secret, after);
        const review = reviews.findLast(
          ({ change, at }) => change === stored && performance.now() - at < STORED_WITHIN_MS,
        );
        reviews = reviews.filter(({ change }) => change !== stored);
        const time = new Date((before ? undefined : dataWrittenAt(secret)) ?? Date.now()).toISOString();
        const change = {
          ref,
          before,
          after,
          time,
          user: review?.user,
          revision: secret.metadata.resourceVersion ?? '',
        };
        write((history, digest) => withSourceChange(history, change, digest));
      },
    },
  );
  return ({ before, after, user }) => {
    reviews = [
      ...reviews,
      { change: fingerprint(before, after), user: shorten(user, 512), at: performance.now() },
    ].slice(-MOST_REVIEWS);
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
  queue.add(`override ${createHash('sha256').update(entry.id).digest('hex')}`, async () => {
    if (annotation(factOr(await tryRead(read()), undefined), ANNOTATION.override) === reason) {
      write((history) => withEntry(history, entry));
      return undefined;
    }
    return ++looks < MOST_LOOKS ? LOOK_AGAIN_MS : undefined;
  });
}

export function historyFeature(runtime: Runtime, source: Ref): OnAdmittedWrite {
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
