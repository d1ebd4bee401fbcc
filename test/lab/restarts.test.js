/** With the real Deployment controller, kubectl and oc. Each test has a namespace of its own. */
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { end, launch } from '../../lab/processes.ts';
import { tool } from '../../lab/tools.ts';
import { namespace, object, secret, workload } from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { selfHeal, useClient } from '../support/gitops.js';

const REVISIONS = 'pullguard.dev/credential-revisions';
const RESTARTED_AT = 'pullguard.dev/restarted-at';
/** Longer than a replica waits before it takes over the other's restart. */
const QUIET_MS = 2500;
const EXTRA = { 'extra.example.com': 'extra:pw' };
const restart = ['Deployment', 'StatefulSet'].map((kind) => ({ kind, name: 'app' }));

const cluster = useLab({
  seed: [...sampleCluster(), namespace('extras'), secret('extras/extra', EXTRA)],
  values: {
    dependents: [
      {
        name: 'regcred',
        namespaceSelector: { matchLabels: { copy: 'plain' } },
        registries: ['quay.io'],
        restart,
      },
      {
        name: 'merged',
        namespaceSelector: { matchLabels: { copy: 'merged' } },
        registries: ['quay.io'],
        mergeWith: [{ namespace: 'extras', name: 'extra' }],
        restart,
      },
    ],
  },
});
const [kubectl, oc] = ['kubectl', 'oc'].map((name) => useClient(cluster, name));

let controllers;
beforeAll(() => {
  const { dir, plane } = cluster.lab;
  const args = ['--controllers=deployment', '--leader-elect=false', '--secure-port=0', '--kube-api-qps=200'];
  const log = join(dir, 'kube-controller-manager.log');
  controllers = launch(tool('kube-controller-manager'), [...args, `--kubeconfig=${plane.kubeconfig}`], log);
});
afterAll(() => end(controllers));

let count = 0;
let place;
const app = (kind = 'Deployment') => workload(kind, `${place}/app`);
const relabel = (copy) => cluster.admin.apply(namespace(place, { copy }));
beforeEach(() => (place = `place-${++count}`));
afterEach(() => relabel(null));

const rotate = async () => must(await cluster.rotate({ 'quay.io': `release:${Math.random()}` }));
const restarts = () => cluster.log({ action: 'workload-restarted', namespace: place });
const published = async (kind) => (await cluster.read(app(kind))).metadata.annotations?.[REVISIONS];
const restartedAt = async () =>
  (await cluster.read(app())).spec.template.metadata.annotations?.[RESTARTED_AT];
const replicaSets = () => cluster.admin.list(object('apps/v1', 'ReplicaSet', `${place}/any`));
const recorded = async () => {
  const { data } = await cluster.read(secret('pullguard/pullguard-state'));
  const table = data['workloads.json.gz'];
  return new Map(table && JSON.parse(gunzipSync(Buffer.from(table, 'base64'))).records);
};
const record = async () => (await recorded()).get(`Deployment ${place}/app`);

/** The restart is over once its record is written. */
const restartsTo = (times) =>
  eventually(async () => {
    expect(restarts()).toHaveLength(times);
    expect(await record()).not.toHaveProperty('claim');
  });
const staysAt = (times, ms) => steadily(() => expect(restarts()).toHaveLength(times), ms);

async function givenApp({ copy = 'plain', manifest = app() } = {}) {
  await relabel(copy);
  await cluster.admin.apply(manifest);
  await eventually(async () => expect(await published(manifest.kind)).toBeDefined());
  await eventually(async () => expect(await cluster.admin.list(secret(`${place}/any`))).toHaveLength(1));
}

async function whileDown(action) {
  await cluster.scale(0);
  await action().finally(() => cluster.scale(2));
}

test.each([
  ['apply', ['apply']],
  ['server-side apply', ['apply', '--server-side', '--force-conflicts']],
  ['replace', ['replace']],
  ['replace --force', ['replace', '--force']],
])('%s of an old export restarts nothing, and the next change restarts once', async (_, verb) => {
  await givenApp();
  await rotate();
  await restartsTo(1);
  const exported = await kubectl.exported(app());
  await rotate();
  await restartsTo(2);
  const current = await published();
  for (let round = 0; round < 2; round++) {
    await kubectl([...verb, '-f', '-'], exported);
    await eventually(async () => expect(await published()).toBe(current));
  }
  await staysAt(2);
  expect(await restartedAt()).toBe(JSON.parse(exported).spec.template.metadata.annotations[RESTARTED_AT]);
  await rotate();
  await restartsTo(3);
});

test.each([
  ['restores', () => kubectl.exported(app())],
  ['strips', () => JSON.stringify(app())],
])(
  'a GitOps tool that %s our annotations gets one restart for one change, and no endless writes',
  async (_, manifest) => {
    await givenApp();
    const ours = ({ metadata, spec }) => [
      metadata.annotations?.[REVISIONS],
      spec.template.metadata.annotations,
    ];
    const gitOps = selfHeal(cluster, JSON.parse(await manifest()), ours);
    try {
      await rotate();
      await restartsTo(1);
      await staysAt(1, QUIET_MS);
      await gitOps.quiet();
    } finally {
      await gitOps.stop();
    }
    expect(gitOps.heals).toBeGreaterThan(0);
    expect(gitOps.heals).toBeLessThanOrEqual(45);
    expect(restarts()).toHaveLength(1);
    expect((await replicaSets()).length).toBeLessThanOrEqual(2);
  },
);

test('oc rollout undo stays undone', async () => {
  await givenApp();
  const hasAnnotation = ({ metadata }) => metadata.annotations[REVISIONS];
  await eventually(async () => expect((await replicaSets()).filter(hasAnnotation)).toHaveLength(1), 20_000);
  await rotate();
  await restartsTo(1);
  await eventually(async () => expect(await replicaSets()).toHaveLength(2));
  await oc(['-n', place, 'rollout', 'undo', 'deployment/app']);
  await staysAt(1);
  expect([await restartedAt(), (await replicaSets()).length]).toEqual([undefined, 2]);
});

test('a paused Deployment is restarted when it is resumed, and oc replace does not lose that', async () => {
  await givenApp();
  await oc(['-n', place, 'rollout', 'pause', 'deployment/app']);
  await rotate();
  await eventually(() =>
    expect(cluster.log({ action: 'workload-waiting', namespace: place })).toHaveLength(1),
  );
  await oc(['replace', '-f', '-'], JSON.stringify({ ...app(), spec: { ...app().spec, paused: true } }));
  await staysAt(0);
  expect(await restartedAt()).toBeUndefined();
  await oc(['-n', place, 'rollout', 'resume', 'deployment/app']);
  await restartsTo(1);
  await eventually(async () => expect(JSON.stringify(await replicaSets())).toContain(await restartedAt()));
});

test('a StatefulSet that updates on delete is not said to have restarted', async () => {
  const { spec, ...rest } = app('StatefulSet');
  await givenApp({ manifest: { ...rest, spec: { ...spec, updateStrategy: { type: 'OnDelete' } } } });
  await rotate();
  await eventually(() =>
    expect(restarts()).toMatchObject([{ msg: expect.stringContaining('delete the pods') }]),
  );
});

test('a merged secret that is recreated unchanged restarts nothing, and no real change is missed meanwhile', async () => {
  await givenApp({ copy: 'merged' });
  const copyHas = (has) =>
    eventually(async () => expect((await cluster.content(`${place}/merged`)).includes('extra.')).toBe(has));
  const remove = async () => {
    must(await cluster.admin.delete(secret('extras/extra')));
    await copyHas(false);
  };
  await remove();
  await staysAt(0);
  await cluster.admin.apply(secret('extras/extra', EXTRA));
  await copyHas(true);
  await staysAt(0);

  await remove();
  await rotate();
  await restartsTo(1);
  await cluster.admin.apply(secret('extras/extra', EXTRA));
  await restartsTo(2);
});

test('a workload that is created just after a rotation is not restarted', async () => {
  await relabel('plain');
  await eventually(async () => expect((await record()).holds).toHaveLength(1));
  await rotate();
  await givenApp();
  await staysAt(0);
});

describe('while pullguard is down', () => {
  test('oc replace does not lose a change', async () => {
    await givenApp();
    await whileDown(async () => {
      await rotate();
      await oc(['replace', '-f', '-'], JSON.stringify(app()));
    });
    await restartsTo(1);
  });

  test.each([
    ['after a rotation, gets the stale copy and is restarted', rotate, 1],
    ['with no rotation, is not restarted', async () => {}, 0],
  ])('a workload that is created %s', async (_, change, times) => {
    await relabel('plain');
    await eventually(async () => expect((await record()).holds).toHaveLength(1));
    await whileDown(() => change().then(() => cluster.admin.apply(app())));
    await eventually(async () => expect(await published()).toBeDefined());
    await restartsTo(times);
    await staysAt(times);
  });

  test('a namespace that is deleted is forgotten once another is recorded', async () => {
    const gone = place;
    await relabel('plain');
    await eventually(async () => expect((await record()).holds).toHaveLength(1));
    await whileDown(async () => {
      // As the namespace controller would.
      for (const each of [namespace(gone), secret(`${gone}/regcred`)]) must(await cluster.admin.delete(each));
      must(
        await cluster.admin.replace(
          { ...(await cluster.read(namespace(gone))), spec: {} },
          { subresource: 'finalize' },
        ),
      );
    });
    place = `${gone}-next`;
    await givenApp();
    await eventually(async () => expect([...(await recorded()).keys()].join()).not.toContain(`${gone}/`));
    expect(await record()).toBeDefined();
  });
});
