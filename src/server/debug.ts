import type { FastifyInstance } from 'fastify';
import type { WatchedCluster } from '../kubernetes/watched-cluster.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';

/** How far each watch has got, and whether the queue has caught up. It names objects, so it is off by default. */
export function addDebugRoute(app: FastifyInstance, cluster: WatchedCluster, queue: WorkQueue): void {
  app.get('/debug', () => ({
    busy: queue.busy,
    watches: cluster.watches.map(({ scope: { resource, ...scope }, resourceVersion, failure }) => ({
      kind: resource.kind,
      ...scope,
      resourceVersion,
      failure,
    })),
  }));
}
