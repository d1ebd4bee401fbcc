/** Workloads that read a copy at start, and that pullguard has yet to restart. Their records are digests, and do not say what they hold. */
import { entryFor } from '../../core/credentials/auth-file.ts';
import { sameRef } from '../../core/names.ts';
import type { Dependent } from '../../core/values/settings.ts';
import { workloads } from '../../runtime/resources.ts';
import { narrow } from '../dependents/core/narrow.ts';
import { readOwedRestarts, restartRows } from '../dependents/restart-status.ts';
import { keysOf, NO_KEY } from '../search/old-credentials.ts';
import type { Holder, TraceContext, TraceSection } from './holder.ts';

function mayHaveHeld(
  { registries, mergeWith }: Dependent,
  { retired, source, subject }: TraceContext,
): boolean {
  if (mergeWith.length > 0) return true;
  if (subject && source && !sameRef(subject, source)) return false;
  const old = new Map(retired.map(({ key, login }) => [key, entryFor(login)]));
  return registries.includes('*') || old.has(NO_KEY) || narrow(old, registries).size > 0;
}

export const restartsTrace: TraceSection = {
  title: 'Restarts',
  async read(context) {
    const { ignores, retired } = context;
    const owed = await readOwedRestarts(context, (entry) => mayHaveHeld(entry, context));
    const counted = owed.filter((each) => !ignores.accepts(workloads[each.kind], each));
    const rows = restartRows(counted, context).map((row): Holder => ({
      ...row,
      // Also for a paused Deployment, whose pods go on running with what they read.
      health: 'failing',
      kind: 'Workload',
      credentials: keysOf(retired),
      detail: `their pods may have read it at start; ${row.detail ?? ''}`,
    }));
    return { rows };
  },
};
