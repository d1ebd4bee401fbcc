/** Workloads that read a copy at start, and that pullguard has yet to restart. */
import { readOwedRestarts, restartRows } from '../dependents/restart-status.ts';
import { workloads } from '../../runtime/resources.ts';
import { keysOf } from '../search/old-credentials.ts';
import type { TraceSection } from './holder.ts';

export const restartsTrace: TraceSection = {
  title: 'Restarts',
  async read(context) {
    const { ignores, retired } = context;
    const owed = (await readOwedRestarts(context)).filter(
      (each) => !ignores.accepts(workloads[each.kind], each),
    );
    // The pods of a paused Deployment go on running with what they read.
    const rows = restartRows(owed, context).map(
      (row) => ({ ...row, health: 'failing', kind: 'Workload', credentials: keysOf(retired) }) as const,
    );
    return { rows };
  },
};
