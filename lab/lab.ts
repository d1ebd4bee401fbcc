/** The local cluster that the demo, the tests and the benchmark share. docs/development.md describes it. */
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type { Ref } from '../src/core/names.ts';
import { sourceOf, type Settings } from '../src/core/values/settings.ts';
import { must, type Admin, type Manifest } from './admin.ts';
import { startControlPlane, type ControlPlane } from './control-plane.ts';
import { minimalCrds } from './crds.ts';
import { Kubelet } from './kubelet.ts';
import { applyAll, loadManifests } from './manifests.ts';
import { until } from './processes.ts';
import { hasHeardOf, NAMESPACE, type Progress } from './replica.ts';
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

const VALUES: Manifest = {
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { namespace: NAMESPACE, name: 'pullguard' },
};

export class Lab {
  readonly dir: string;
  readonly plane: ControlPlane;
  readonly kubelet: Kubelet;
  readonly admin: Admin;
  readonly logFile: string;

  private constructor(dir: string, plane: ControlPlane, kubelet: Kubelet) {
    this.dir = dir;
    this.plane = plane;
    this.kubelet = kubelet;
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
    if (verb === 'upgrade') await this.valuesInEffect();
  }

  /** A change of `dependents` starts no new pods, so being ready does not show that it has been acted on. */
  async valuesInEffect(): Promise<void> {
    const values = must(await this.admin.get(VALUES));
    await this.#everyReplica(
      'the new values',
      (progress) =>
        hasHeardOf(progress, values) &&
        progress.watches.every(({ failure }) => !failure) &&
        progress.busy === 0,
    );
  }

  /** Until every ready replica has heard of these stored objects, and has done what they call for at once. */
  async caughtUpWith(objects: readonly Manifest[]): Promise<void> {
    await this.#everyReplica(
      'the replicas to catch up',
      (progress) => objects.every((object) => hasHeardOf(progress, object)) && progress.busy === 0,
    );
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
    const values = await this.admin.get<Manifest & { data: { 'values.json': string } }>(VALUES);
    if (!values.ok || this.kubelet.replicas.length === 0) return;
    await this.#everyReplica('the values', (progress) => hasHeardOf(progress, values.body));
    const source = webhooks.ok && sourceOf(JSON.parse(values.body.data['values.json']) as Settings);
    if (source) await until(`admission (see ${this.logFile})`, () => this.#isAdmitting(source));
  }

  async stop(): Promise<void> {
    await this.kubelet.stop();
    await this.plane.stop();
  }

  async #everyReplica(what: string, check: (progress: Progress) => boolean): Promise<void> {
    const ask = () =>
      Promise.all(this.kubelet.replicas.filter(({ ready }) => ready).map((replica) => replica.progress()));
    await until(`${what} (see ${this.logFile})`, async () => (await ask()).every(check), 120_000);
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
  async #isAdmitting(source: Ref): Promise<boolean> {
    const probe = { apiVersion: 'v1', kind: 'Secret', metadata: { ...source } };
    const stringData = { 'lab-probe': '' };
    const options = { dryRun: true, as: 'lab' };
    const patched = await this.admin.patch(probe, { stringData }, options);
    const reply =
      patched.status === 404 ? await this.admin.create({ ...probe, stringData }, options) : patched;
    return reply.warnings.some((warning) => warning.includes('stray-key'));
  }
}
