import type { Settings } from '../core/values/settings.ts';
import type { Cluster } from './cluster.ts';
import type { Facts } from './facts.ts';
import type { Gauges, RecorderFor } from './recorder.ts';
import type { WorkQueue } from './work-queue.ts';

/** What a running feature is given. */
export interface Runtime {
  readonly settings: Settings;
  /** pullguard's own. */
  readonly namespace: string;
  readonly cluster: Cluster;
  readonly queue: WorkQueue;
  readonly recorderFor: RecorderFor;
  readonly gauges: Gauges;
}

/** The cache may say that there is nothing to do. What is to be done is always decided from live reads. */
export async function confirmed<Plan>(
  cluster: Cluster,
  plan: (facts: Facts) => Promise<Plan>,
  writes: (plan: Plan) => boolean = Boolean,
): Promise<Plan> {
  const first = await plan(cluster.cached());
  return writes(first) ? plan(cluster.live()) : first;
}
