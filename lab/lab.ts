/** The local cluster that the demo, the tests and the benchmark share. docs/development.md describes it. */
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { Admin, Manifest } from './admin.ts';
import { startControlPlane, type ControlPlane } from './control-plane.ts';
import { minimalCrds } from './crds.ts';
import { Kubelet } from './kubelet.ts';
import { applyAll, loadManifests } from './manifests.ts';
import { until } from './processes.ts';
import { NAMESPACE } from './replica.ts';
import { ROOT, tool } from './tools.ts';

export const CHART = join(ROOT, 'charts/pullguard');
export const sampleCluster = (): Manifest[] => loadManifests(join(ROOT, 'lab/sample-cluster.yaml'));

export interface LabOptions {
  readonly dir: string;
  readonly crds?: readonly Manifest[];
  readonly seed?: readonly Manifest[];
  /** Returns the address at which the replicas are to reach the API server. */
  readonly interpose?: (plane: ControlPlane) => Promise<string>;
}

const PROBE: Manifest = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace: 'openshift-config', name: 'pull-secret' },
};

export class Lab {
  readonly admin: Admin;
  readonly logFile: string;

  private constructor(
    readonly dir: string,
    readonly plane: ControlPlane,
    readonly kubelet: Kubelet,
  ) {
    this.admin = plane.admin;
    this.logFile = join(dir, 'pullguard.log');
  }

  /** A seeded cluster, with pullguard not yet installed. */
  static async start({
    crds = minimalCrds(),
    seed = sampleCluster(),
    interpose,
    ...options
  }: LabOptions): Promise<Lab> {
    const dir = resolve(options.dir);
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, 'pullguard.log'), '');
    const plane = await startControlPlane(dir);
    const lab = new Lab(dir, plane, new Kubelet(dir, plane, (await interpose?.(plane)) ?? plane.server));
    try {
      const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
      await applyAll(plane.admin, [
        ...crds,
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE, labels } },
      ]);
      await applyAll(plane.admin, seed);
      await lab.kubelet.start();
      return lab;
    } catch (error) {
      await lab.stop();
      throw error;
    }
  }

  async helm(...args: string[]): Promise<string> {
    const flags = [
      '--kubeconfig',
      this.plane.kubeconfig,
      '--namespace',
      NAMESPACE,
      '--burst-limit=2000',
      '--qps=2000',
    ];
    const env = {
      ...process.env,
      HELM_CACHE_HOME: join(this.dir, 'helm'),
      KUBECACHEDIR: join(this.dir, 'helm'),
    };
    return (await promisify(execFile)(tool('helm'), [...args, ...flags], { env, maxBuffer: Infinity }))
      .stdout;
  }

  /** Takes a file of values, or the values themselves. */
  async install(values: string | object = {}, verb: 'install' | 'upgrade' = 'install'): Promise<void> {
    const file = typeof values === 'string' ? resolve(values) : join(this.dir, 'values.json');
    if (typeof values !== 'string') writeFileSync(file, JSON.stringify(values));
    await this.helm(
      verb,
      'pullguard',
      CHART,
      '--values',
      file,
      ...(verb === 'upgrade' ? ['--reset-values'] : []),
    );
    await this.ready();
  }

  /** Until every replica has finished its first reconcile, and the API server is seen to call one. */
  async ready(): Promise<void> {
    this.kubelet.settled = false;
    await until(`the replicas (see ${this.logFile})`, () => this.#hasRolledOut(), 180_000).catch(
      (error: unknown) => {
        throw new Error(String(error), { cause: this.kubelet.lastError });
      },
    );
    const webhooks = await this.admin.send(
      'GET',
      '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/pullguard',
    );
    if (webhooks.ok && this.kubelet.replicas.length > 0) {
      await until(`admission (see ${this.logFile})`, () => this.#isAdmitting());
    }
  }

  async stop(): Promise<void> {
    await this.kubelet.stop();
    await this.plane.stop();
  }

  async #hasRolledOut(): Promise<boolean> {
    const path = `/apis/apps/v1/namespaces/${NAMESPACE}/deployments/pullguard`;
    const { body } = await this.admin.send<{
      metadata: { generation: number };
      status?: { observedGeneration?: number };
    }>('GET', path);
    const { settled, replicas } = this.kubelet;
    return (
      body.status?.observedGeneration === body.metadata.generation &&
      settled &&
      replicas.every(({ ready }) => ready)
    );
  }

  /** A dry run with a stray key, which draws a warning in every mode. */
  async #isAdmitting(): Promise<boolean> {
    const stringData = { 'lab-probe': '' };
    const options = { dryRun: true, as: 'lab' };
    const patched = await this.admin.patch(PROBE, { stringData }, options);
    const reply =
      patched.status === 404 ? await this.admin.create({ ...PROBE, stringData }, options) : patched;
    return reply.warnings.some((warning) => warning.includes('stray-key'));
  }
}
