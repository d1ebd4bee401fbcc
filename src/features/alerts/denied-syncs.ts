/** A person sees a denial. A controller only tries again, and the object stays as it is for good. */
import { contentOf } from '../../core/credentials/auth-file.ts';
import { orNothing } from '../../core/fact.ts';
import { denies, summarise } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import { hourly } from '../../runtime/recorder.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { OnAdmittedWrite } from '../history/feature.ts';

/** Whoever tries this often is no person, or needs help. */
const REPEATS = 3;
/** Controllers back off for up to 1,000 s, and each replica hears only some of their tries. */
const FORGET_MS = 45 * 60_000;
const RECHECK_MS = 2000;

/** It moves when a write gets through, and not with labels or status. */
const versionOf = (object: KubeObject | undefined) => contentOf(object) ?? object?.metadata.generation;

export function countDeniedSyncs({ cluster, queue, gauges, recorderFor }: Runtime): OnAdmittedWrite {
  const denials = new Map<string, number>();

  return async (resource, { before, after, dryRun, user }, { findings }) => {
    if (dryRun || !before || !after) return;
    const { namespace, name, uid } = before.metadata;
    const read = () => cluster.cached().get(resource, { namespace, name });
    // Anyone who reaches our port can send a review, and must not be able to page anyone.
    if (uid === undefined || (await orNothing(read()))?.metadata.uid !== uid) return;

    const key = `${resource.kind} ${namespacedName(before.metadata)}`;
    const count = (denials.get(key) ?? 0) + 1;
    denials.set(key, count);
    if (count >= REPEATS || user.startsWith('system:serviceaccount:')) {
      gauges.deniedWriters.add(key);
      const why = findings.filter(denies).slice(0, 3).map(summarise).join('; ');
      const message = `pullguard denies the updates of ${shorten(user, 200)}, so this keeps its old content: ${why}. Fix: correct it where that takes it from`;
      // Without the UID, which proves a review genuine.
      recorderFor(resource, { metadata: { namespace, name } }).emit('sync-denied', message, hourly());
    }
    const [deniedAt, version] = [performance.now(), versionOf(before)];
    queue.add(`denied ${key}`, async () => {
      if (versionOf(await read()) === version && performance.now() - deniedAt < FORGET_MS) return RECHECK_MS;
      denials.delete(key);
      gauges.deniedWriters.delete(key);
      return undefined;
    });
  };
}
