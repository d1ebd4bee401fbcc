/** A person sees a denial. A controller only tries again, and the object stays as it is for good. */
import { contentOf } from '../../core/credentials/auth-file.ts';
import { orNothing } from '../../core/fact.ts';
import { denies, summarise } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import { hourly } from '../../runtime/recorder.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { OnDecided } from '../history/feature.ts';

/** Whoever tries this often is no person, or needs help. */
const REPEATS = 3;
/** Tries that are further apart than this are not one job's, which gives up. */
const BURST_MS = 2 * 60_000;
/** How long an object counts after its last denial: too briefly for the alert, or until an hourly sync comes again. */
const AFTER_BURST_MS = 8 * 60_000;
const FORGET_MS = 75 * 60_000;
const RECHECK_MS = 2000;

/** It moves when a write gets through, and not with labels or status. */
const versionOf = (object: KubeObject | undefined) => contentOf(object) ?? object?.metadata.generation;

export function countDeniedSyncs({ cluster, queue, gauges, recorderFor }: Runtime): OnDecided {
  const denials = new Map<string, { count: number; since: number }>();

  return async (resource, { before, after, dryRun, user }, { findings }) => {
    if (dryRun || !before || !after) return;
    const { namespace, name, uid } = before.metadata;
    const read = () => cluster.cached().get(resource, { namespace, name });
    // Anyone who reaches our port can send a review, and must not be able to page anyone.
    if (uid === undefined || (await orNothing(read()))?.metadata.uid !== uid) return;

    const key = `${resource.kind} ${namespacedName(before.metadata)}`;
    const deniedAt = performance.now();
    const tries = denials.getOrInsert(key, { count: 0, since: deniedAt });
    if (++tries.count >= REPEATS || user.startsWith('system:serviceaccount:')) {
      gauges.deniedWriters.add(key);
      const why = findings.filter(denies).slice(0, 3).map(summarise).join('; ');
      const message = `pullguard denies the updates of ${shorten(user, 200)}, so this keeps its old content: ${why}. Fix: correct the manifest or the stored secret that it is synced from`;
      // Without the UID, which proves a review genuine.
      recorderFor(resource, { metadata: { namespace, name } }).emit('sync-denied', message, hourly());
    }
    const version = versionOf(before);
    queue.add(`denied ${key}`, async () => {
      const quietMs = performance.now() - deniedAt;
      if (deniedAt - tries.since < BURST_MS && quietMs > AFTER_BURST_MS) gauges.deniedWriters.delete(key);
      if (versionOf(await read()) === version && quietMs < FORGET_MS) return RECHECK_MS;
      denials.delete(key);
      gauges.deniedWriters.delete(key);
      return undefined;
    });
  };
}
