/** Stands in for the kubelet: keeps local processes matching the chart's Deployment, and serves their logs. */
import { once } from 'node:events';
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { V1Deployment, V1PodTemplateSpec, V1Service } from '@kubernetes/client-node';
import { must } from './admin.ts';
import type { ControlPlane } from './control-plane.ts';
import { NAMESPACE, Replica, type Node } from './replica.ts';
import { proxyTo } from './service-proxy.ts';

const DEPLOYMENT = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/pullguard`;
const SERVICE = `/api/v1/namespaces/${NAMESPACE}/services/pullguard`;

export class Kubelet {
  replicas: Replica[] = [];
  /** Whether the replicas that run are the ones that the Deployment asks for, and ready. */
  settled = false;
  lastError?: unknown;
  /** While this is false an upgrade stalls, as it does when the new image cannot be pulled. */
  startsPods = true;
  readonly #node: Node;
  readonly #logs;
  #service?: { readonly ip: string; readonly stops: (() => void)[] };
  #count = 0;
  #stopped = false;
  #loop?: Promise<void>;

  constructor(dir: string, plane: ControlPlane, server: string) {
    this.#node = { dir, plane, server, onProcessChange: () => this.#writePids() };
    this.#logs = createServer(plane.identity, (request, reply) => {
      const pod = request.url?.split('/')[3] ?? '';
      const lines = readFileSync(join(dir, 'pullguard.log'), 'utf8').split(/^/m);
      reply.end(lines.filter((line) => line.includes(`"replica":"${pod}"`)).join(''));
    });
  }

  async start(): Promise<void> {
    await once(this.#logs.listen(0, '127.0.0.1'), 'listening');
    await this.#node.plane.admin.apply({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name: 'lab', labels: { type: 'virtual-kubelet' } },
      status: {
        addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
        daemonEndpoints: { kubeletEndpoint: { Port: (this.#logs.address() as AddressInfo).port } },
      },
    });
    this.#writePids();
    this.#loop = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.replicas.map((replica) => replica.stop('SIGKILL')));
    await this.#loop;
    await Promise.all(this.replicas.map((replica) => replica.stop('SIGKILL')));
    this.#service?.stops.forEach((stop) => stop());
    this.#logs.close().closeAllConnections();
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      await Promise.all(this.replicas.map((replica) => replica.probe()));
      // The API server may be restarting.
      await this.#sync().catch((error: unknown) => (this.lastError = error));
      await sleep(this.settled ? 500 : 50);
    }
  }

  async #sync(): Promise<void> {
    const { admin } = this.#node.plane;
    const found = await admin.send<V1Deployment>('GET', DEPLOYMENT);
    const { spec, metadata, status } = found.status === 404 ? ({} as V1Deployment) : must(found);
    const wanted = spec?.replicas ?? 0;
    const alive = this.replicas.filter(({ stopping }) => !stopping);
    const current = alive
      .filter(({ template }) => isDeepStrictEqual(template, spec?.template))
      .slice(0, wanted);
    const isUp = current.length === wanted && current.every(({ ready }) => ready);
    this.settled = isUp && this.replicas.length === wanted;

    // The old replicas go only when the new ones are ready.
    if (isUp) {
      for (const replica of alive.filter((each) => !current.includes(each))) void this.#retire(replica);
    }
    if (!spec) return;
    if (!this.settled) await this.#serveService();
    for (let count = current.length; count < wanted && this.startsPods; count++) {
      await this.#add(spec.template);
    }

    const ready = alive.filter((replica) => replica.ready).length;
    const counts = {
      replicas: alive.length,
      updatedReplicas: current.length,
      readyReplicas: ready,
      availableReplicas: ready,
    };
    const next = { ...counts, observedGeneration: metadata?.generation };
    if (Object.entries(next).some(([key, value]) => (status?.[key as keyof typeof next] ?? 0) !== value)) {
      must(await admin.send('PATCH', `${DEPLOYMENT}/status`, { status: next }));
    }
  }

  async #add(template: V1PodTemplateSpec): Promise<void> {
    const { admin, network } = this.#node.plane;
    const number = ++this.#count;
    const replica = new Replica(
      this.#node,
      `pullguard-${number}`,
      `${network}.${128 + (number >> 8)}.${number % 256}`,
      template,
    );
    // A real Pod, so that the API server holds it to the restricted Pod Security Standard.
    await admin.apply({
      ...replica.pod,
      spec: { ...template.spec, nodeName: 'lab' },
      status: { phase: 'Running' },
    });
    await replica.start();
    this.replicas.push(replica);
    this.#writePids();
  }

  async #retire(replica: Replica): Promise<void> {
    await replica.stop('SIGTERM');
    this.replicas = this.replicas.filter((each) => each !== replica);
    await this.#node.plane.admin.delete(replica.pod).catch((error: unknown) => (this.lastError = error));
  }

  async #serveService(): Promise<void> {
    const { clusterIP: ip = '', ports = [] } =
      must(await this.#node.plane.admin.send<V1Service>('GET', SERVICE)).spec ?? {};
    if (ip === this.#service?.ip) return;
    this.#service?.stops.forEach((stop) => stop());
    const serving = ports.map(({ port, targetPort }) =>
      proxyTo({ host: ip, port }, () =>
        this.replicas
          .filter(({ ready }) => ready)
          .map((replica) => ({ host: replica.ip, port: replica.portNamed(targetPort) })),
      ),
    );
    this.#service = { ip, stops: await Promise.all(serving) };
  }

  #writePids(): void {
    const file = join(this.#node.dir, 'pids');
    writeFileSync(`${file}.new`, this.replicas.flatMap(({ pid }) => (pid ? [`${pid}\n`] : [])).join(''));
    renameSync(`${file}.new`, file);
  }
}
