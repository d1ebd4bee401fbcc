/** One real cluster for a test file, and the ways to look at it. */
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, request } from 'undici';
import { must } from '../../lab/admin.ts';
import { minimalCrd, minimalCrds } from '../../lab/crds.ts';
import { Lab, sampleCluster } from '../../lab/lab.ts';
import { loadManifests } from '../../lab/manifests.ts';
import { until } from '../../lab/processes.ts';
import { isOldest } from '../../lab/tools.ts';
import { machineOSConfigs } from '../../src/runtime/resources.ts';
import { globalSecret, KEY, object, SAMPLE_LOGINS, secret } from './fixtures.js';

export { isOldest, must, sampleCluster, sleep };

/** UPSTREAM_CRDS names a folder with common/, v1/ and v1alpha1/. They are too new for the oldest Kubernetes. */
export function crdsFor(version = 'v1') {
  const upstream = process.env.UPSTREAM_CRDS;
  if (upstream && !isOldest) {
    return ['common', version].flatMap((folder) => loadManifests(join(upstream, folder)));
  }
  const others = minimalCrds().filter(({ spec }) => spec.names.kind !== machineOSConfigs.kind);
  return [...others, minimalCrd(machineOSConfigs, [version])];
}

/** The same with those of machines and their boot images, and a minimal one for each kind that is still missing. */
export function crdsWithMachines() {
  const upstream = process.env.UPSTREAM_CRDS;
  const real = upstream && !isOldest ? [...crdsFor(), ...loadManifests(join(upstream, 'machines'))] : [];
  return [...new Map([...minimalCrds(), ...real].map((crd) => [crd.metadata.name, crd])).values()];
}

/** Passes as soon as the assertions do. The default is the 5 s of the promise to converge. */
export async function eventually(assertions, timeoutMs = 5000) {
  await until('', async () => (await assertions(), true), timeoutMs).catch(({ cause }) =>
    Promise.reject(cause),
  );
}

/** Fails unless the assertions hold throughout. */
export async function steadily(assertions, forMs = 1000) {
  for (const end = Date.now() + forMs; Date.now() < end; await sleep(100)) await assertions();
}

export const scratchFolder = () => mkdtempSync(join(tmpdir(), 'pullguard-'));

export const decoded = (text) => (text === undefined ? undefined : Buffer.from(text, 'base64').toString());

class TestLab {
  rotations = 0;

  get admin() {
    return this.lab.admin;
  }

  get replicas() {
    return this.lab.kubelet.replicas;
  }

  get logText() {
    return readFileSync(this.lab.logFile, 'utf8');
  }

  log(filter = {}) {
    const lines = this.logText
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
    const { name, namespace, ...fields } = filter;
    return lines.filter(
      (line) =>
        Object.entries(fields).every(([key, value]) => line[key] === value) &&
        (name ?? line.object?.name) === line.object?.name &&
        (namespace ?? line.object?.namespace) === line.object?.namespace,
    );
  }

  /** Undefined if there is none. */
  async read(manifest) {
    const reply = await this.admin.get(manifest);
    return reply.status === 404 ? undefined : must(reply);
  }

  async content(ref, key = KEY) {
    return decoded((await this.read(secret(ref)))?.data?.[key]);
  }

  source() {
    return this.content('openshift-config/pull-secret');
  }

  /** Passes once the secret holds all of the source. */
  follows(ref) {
    return eventually(async () => expect(await this.content(ref)).toBe(await this.source()));
  }

  async machineApiCopy() {
    return decoded(await this.content('openshift-machine-api/pull-secret'));
  }

  /** Keeps the sample's registries. Without logins, changes one that nothing in the cluster uses. */
  rotate(logins = { 'other.example.com': `user:rotation-${++this.rotations}` }, options) {
    const next = globalSecret(typeof logins === 'string' ? logins : { ...SAMPLE_LOGINS, ...logins });
    return this.admin.patch(next, { data: next.data }, options);
  }

  async events(name, reason) {
    const { items } = must(
      await this.admin.send('GET', `/api/v1/events?fieldSelector=involvedObject.name=${name}`),
    );
    return items.filter((event) => event.reason === (reason ?? event.reason));
  }

  /** Applies, and returns once every replica has heard of it and reacted. */
  async given(...manifests) {
    const stored = [];
    for (const manifest of manifests) stored.push(await this.admin.apply(manifest));
    await this.lab.caughtUpWith(stored);
  }

  /** A metric's value on each replica. */
  metric(name) {
    const valueOn = async (replica) =>
      Number(new RegExp(`^${name} (.*)`, 'm').exec((await this.probe('/metrics', replica)).text)[1]);
    return Promise.all(this.replicas.filter(({ ready }) => ready).map(valueOn));
  }

  async scale(replicas) {
    must(
      await this.admin.patch(object('apps/v1', 'Deployment', 'pullguard/pullguard'), { spec: { replicas } }),
    );
    await this.lab.ready();
  }

  async restartReplicas() {
    const pids = this.replicas.map(({ pid }) => pid);
    for (const pid of pids) process.kill(pid, 'SIGKILL');
    await until('the replicas to die', () => this.replicas.every(({ pid }) => !pids.includes(pid)));
    await this.lab.ready();
  }

  /** Runs the work while no replica can see or do anything. */
  async whileFrozen(work) {
    const pids = this.replicas.map(({ pid }) => pid);
    for (const pid of pids) process.kill(pid, 'SIGSTOP');
    try {
      await work();
    } finally {
      for (const pid of pids) process.kill(pid, 'SIGCONT');
    }
  }

  /** Changes the values in the ConfigMap alone, as another release's chart might. */
  async editValues(edit) {
    const configMap = await this.read(object('v1', 'ConfigMap', 'pullguard/pullguard'));
    const edited = edit(JSON.parse(configMap.data['values.json']));
    const data = { 'values.json': typeof edited === 'string' ? edited : JSON.stringify(edited) };
    return must(await this.admin.patch(configMap, { data }));
  }

  async caBundle() {
    const { webhooks } = await this.read(
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'pullguard'),
    );
    return decoded(webhooks[0].clientConfig.caBundle);
  }

  /** Straight to a replica's port, on a new connection, trusting only what the API server trusts. */
  async post(body, { path = '/validate', replica = this.replicas[0], type = 'application/json' } = {}) {
    const dispatcher = new Agent({
      connect: { ca: await this.caBundle(), servername: 'pullguard.pullguard.svc' },
    });
    try {
      const reply = await request(`https://${replica.ip}:9443${path}`, {
        method: 'POST',
        dispatcher,
        headers: { 'content-type': type },
        body: typeof body === 'string' ? body : JSON.stringify(body),
      });
      return { status: reply.statusCode, body: await reply.body.json() };
    } finally {
      await dispatcher.destroy();
    }
  }

  async probe(path, replica = this.replicas[0]) {
    const reply = await fetch(`http://${replica.ip}:9090${path}`);
    return { status: reply.status, text: await reply.text() };
  }
}

export const review = (oldObject, newObject) => {
  const { apiVersion, kind, metadata } = newObject ?? oldObject;
  const [version, group = ''] = apiVersion.split('/').reverse();
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      uid: 'made-up',
      kind: { group, version, kind },
      name: metadata.name,
      namespace: metadata.namespace,
      operation: oldObject ? 'UPDATE' : 'CREATE',
      userInfo: { username: 'someone' },
      object: newObject,
      oldObject,
    },
  };
};

/** `values: null` leaves pullguard uninstalled. KEEP_LABS=1 keeps the folders, for their logs. */
export function useLab({ values = {}, seed, crds, interpose, prepare } = {}) {
  const cluster = new TestLab();
  const dir = scratchFolder();
  beforeAll(async () => {
    cluster.lab = await Lab.start({ dir, seed, crds: crds ?? crdsFor(), interpose });
    await prepare?.(cluster);
    if (values) await cluster.lab.install({ drainSeconds: 0, ...values });
  }, 300_000);
  afterAll(async () => {
    await cluster.lab?.stop();
    if (!process.env.KEEP_LABS && existsSync(dir)) rmSync(dir, { recursive: true });
  });
  return cluster;
}
