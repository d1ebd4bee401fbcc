import { fastify, type FastifyInstance } from 'fastify';
import type { WatchedCluster } from '../kubernetes/watched-cluster.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import type { Metrics } from './metrics.ts';

/** Plain HTTP on a port of its own, for the kubelet and Prometheus. */
export function probeServer({ registry }: Metrics, whyUnready: () => string | undefined): FastifyInstance {
  const app = fastify({ requestTimeout: 5000, forceCloseConnections: true });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) => {
    const reason = whyUnready();
    return reply.code(reason ? 503 : 200).send(`${reason ?? 'ok'}\n`);
  });
  app.get('/metrics', async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
  return app;
}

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
