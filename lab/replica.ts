/** One pod of the chart's Deployment, as a local process. */
import type { ChildProcess } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1ConfigMap, V1PodSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import { must, type Manifest } from './admin.ts';
import { kubeconfigFor, type ControlPlane } from './control-plane.ts';
import { end, isRunning, launch } from './processes.ts';
import { ROOT } from './tools.ts';

export const NAMESPACE = 'pullguard';
export const BUNDLE = join(ROOT, 'dist/pullguard.mjs');
const RESTART_MS = 200;
const TOKEN_SECONDS = 3600;

export interface Node {
  readonly dir: string;
  readonly plane: ControlPlane;
  /** Where the replicas find the API server: tests put a faulty proxy there. */
  readonly server: string;
  readonly onProcessChange: () => void;
}

/** What a replica says at /debug. */
export interface Progress {
  readonly busy: number;
  readonly watches: readonly Partial<
    Record<'kind' | 'namespace' | 'name' | 'label' | 'type' | 'resourceVersion' | 'failure', string>
  >[];
}

/** Whether every watch that covers this stored object has got as far. What a failing watch covers is read live. */
export function hasHeardOf({ watches }: Progress, { kind, metadata, type }: Manifest): boolean {
  const labels = Object.entries(metadata.labels ?? {}).map((pair) => pair.join('='));
  return watches
    .filter((watch) => watch.kind === kind && !watch.failure)
    .filter(
      ({ namespace = metadata.namespace, name = metadata.name }) =>
        namespace === metadata.namespace && name === metadata.name,
    )
    .filter((watch) => (watch.type ?? type) === type && (!watch.label || labels.includes(watch.label)))
    .every(({ resourceVersion }) => Number(resourceVersion) >= Number(metadata.resourceVersion));
}

export class Replica {
  readonly name: string;
  readonly ip: string;
  readonly template: V1PodTemplateSpec;
  ready = false;
  stopping = false;
  #process?: ChildProcess;
  #restart?: NodeJS.Timeout;
  #rotation?: NodeJS.Timeout;
  readonly #node: Node;
  readonly #spec: V1PodSpec;
  readonly #root: string;

  constructor(node: Node, name: string, ip: string, template: V1PodTemplateSpec) {
    this.#node = node;
    this.name = name;
    this.ip = ip;
    this.template = template;
    this.#spec = template.spec ?? { containers: [] };
    this.#root = join(node.dir, 'pods', name);
  }

  get pid(): number | undefined {
    return this.#process && isRunning(this.#process) ? this.#process.pid : undefined;
  }

  get pod(): Manifest {
    return {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { ...this.template.metadata, name: this.name, namespace: NAMESPACE },
    };
  }

  portNamed(name: string | number | undefined): number {
    return this.#spec.containers[0]?.ports?.find((port) => port.name === name)?.containerPort ?? Number(name);
  }

  async start(): Promise<void> {
    const { admin, identity } = this.#node.plane;
    for (const { name, mountPath } of this.#spec.containers[0]?.volumeMounts ?? []) {
      const source = this.#spec.volumes?.find((volume) => volume.name === name)?.configMap?.name ?? '';
      const { data = {} } = must(
        await admin.send<V1ConfigMap>('GET', `/api/v1/namespaces/${NAMESPACE}/configmaps/${source}`),
      );
      for (const [key, content] of Object.entries(data)) this.#write(join(mountPath, key), content);
    }
    await this.rotateToken();
    this.#rotation = setInterval(
      () => void this.rotateToken().catch(console.error),
      (TOKEN_SECONDS * 1000) / 4,
    );
    const user = { tokenFile: join(this.#root, 'token') };
    this.#write('kubeconfig', kubeconfigFor(this.#node.server, identity.cert, user));
    this.#run();
  }

  async rotateToken(): Promise<void> {
    const path = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/${this.#spec.serviceAccountName ?? 'default'}/token`;
    const request = { spec: { expirationSeconds: TOKEN_SECONDS } };
    this.#write(
      'token',
      must(await this.#node.plane.admin.send<{ status: { token: string } }>('POST', path, request)).status
        .token,
    );
  }

  async probe(): Promise<void> {
    const { path = '', port } = this.#spec.containers[0]?.readinessProbe?.httpGet ?? {};
    const asking = fetch(`http://${this.ip}:${this.portNamed(port)}${path}`, {
      signal: AbortSignal.timeout(3000),
    });
    this.ready =
      (await asking.then((reply) => reply.text().then(() => reply.ok)).catch(() => false)) && !this.stopping;
  }

  async progress(): Promise<Progress> {
    const reply = await fetch(`http://${this.ip}:${this.portNamed('metrics')}/debug`, {
      signal: AbortSignal.timeout(3000),
    });
    return (await reply.json()) as Progress;
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.stopping = true;
    this.ready = false;
    clearTimeout(this.#restart);
    clearInterval(this.#rotation);
    await end(this.#process, signal);
  }

  #write(path: string, content: string): void {
    const target = join(this.#root, path);
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(`${target}.new`, content, { mode: 0o600 });
    renameSync(`${target}.new`, target);
  }

  #run(): void {
    if (this.stopping) return;
    const { args = [], env = [], volumeMounts = [] } = this.#spec.containers[0] ?? {};
    const fields = new Map([
      ['metadata.name', this.name],
      ['status.podIP', this.ip],
    ]);
    const variables = new Map(
      env.map(({ name, value, valueFrom }) => [
        name,
        value ?? fields.get(valueFrom?.fieldRef?.fieldPath ?? ''),
      ]),
    );
    const localise = (arg: string) =>
      volumeMounts
        .reduce(
          (text, { mountPath }) => text.replace(`=${mountPath}`, () => `=${join(this.#root, mountPath)}`),
          arg,
        )
        .replace(/\$\((\w+)\)/g, (whole, name: string) => variables.get(name) ?? whole);

    this.#process = launch(
      process.execPath,
      [BUNDLE, ...args.map(localise)],
      join(this.#node.dir, 'pullguard.log'),
      {
        cwd: this.#root,
        env: {
          ...Object.fromEntries(variables),
          KUBECONFIG: join(this.#root, 'kubeconfig'),
          PULLGUARD_DEBUG: '1',
          NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
        },
      },
    ).on('exit', () => {
      this.ready = false;
      this.#node.onProcessChange();
      if (!this.stopping) this.#restart = setTimeout(() => this.#run(), RESTART_MS);
    });
    this.#node.onProcessChange();
  }
}
