/** The words and the fixes. test/node has the verdicts checked by a real kubelet. */
import { applyAll } from '../../lab/manifests.ts';
import {
  authFile,
  base64,
  globalSecret,
  jwt,
  mirrorSet,
  namespace,
  object,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { sampleCluster, useLab } from '../support/lab.js';
import { adminShell } from '../support/programs.js';
import { startRegistry } from '../support/registry.js';
import { readerKubeconfig } from '../support/users.js';

const [HOST, LOGIN] = ['harbor.example.com', 'robot:an-invented-password'];
const IMAGE = `${HOST}/shop/web:1`;
const cluster = useLab({
  values: null,
  seed: [
    ...sampleCluster().filter(({ kind }) => !['Provisioning', 'Secret'].includes(kind)),
    globalSecret({ ...SAMPLE_LOGINS, '*.jfrog.example': LOGIN, 'mirror.example.com': LOGIN }),
    mirrorSet('closed', 'closed.example.com', ['bare.example.com'], 'NeverContactSource', 'Tag'),
    mirrorSet('mirrored', 'mirrored.example.com', ['mirror.example.com'], 'NeverContactSource', 'Tag'),
  ],
});

let count = 0;
let place;
beforeEach(() => cluster.admin.apply(namespace((place = `place-${++count}`))));
const own = (content, more) => secret(`${place}/own`, content, more);
const linked = () => [
  secret(`${place}/linked`, { [HOST]: LOGIN }),
  object('v1', 'ServiceAccount', `${place}/default`, { imagePullSecrets: [{ name: 'linked' }] }),
];
const FAILING = {
  state: { waiting: { reason: 'ImagePullBackOff', message: `denied for ${base64(LOGIN)}` } },
};

function givenPod(objects, { image = IMAGE, secrets = ['own'], status = FAILING, metadata } = {}) {
  const spec = { containers: [{ name: 'app', image }], imagePullSecrets: secrets.map((name) => ({ name })) };
  const containerStatuses = [{ name: 'app', image, imageID: '', ready: false, restartCount: 0, ...status }];
  const pod = object('v1', 'Pod', `${place}/web`, {
    metadata,
    spec,
    status: { phase: 'Pending', containerStatuses },
  });
  return applyAll(cluster.admin, [...objects, pod]);
}

async function run(command, files) {
  const { code, stdout } = await adminShell(cluster, files).sh(`pullguard ${command} -o json`);
  for (const form of [LOGIN.split(':')[1], base64(LOGIN)]) expect(stdout).not.toContain(form);
  return { code, ...JSON.parse(stdout) };
}
async function explain(flags = '') {
  const { images, ...result } = await run(`explain pod/web -n ${place} ${flags}`);
  return { ...images[0], ...result, codes: images[0].findings.map(({ code }) => code) };
}

test.each([
  ['is missing', () => [], 'secret-missing'],
  ['is Opaque', () => [own({ [HOST]: LOGIN }, { type: 'Opaque' })], 'secret-wrong-type'],
  ['lacks "auths"', () => [own(JSON.stringify({ [HOST]: { auth: base64(LOGIN) } }))], 'secret-unparseable'],
  ['has one bad entry', () => [own({ [HOST]: LOGIN, 'a.test': { auth: '!' } })], 'secret-unparseable'],
  ['has an expired token', () => [own({ [HOST]: `robot:${jwt(-60)}` })], 'token-expired'],
  ['has a key with a port', () => [own({ [`${HOST}:443`]: LOGIN })], 'pod-credential-missing'],
])('a secret that %s is mended by the printed fix, with no new pod', async (_, objects, code) => {
  await givenPod(objects());
  const { findings, ...result } = await explain();
  expect(result).toMatchObject({ code: 1, codes: [code], recreate: false });
  expect(await adminShell(cluster).sh(findings[0].fixes[0])).toMatchObject({ code: 0 });
  expect(await explain()).toMatchObject({ code: 2, codes: [], tries: [{ state: 'credential' }] });
});

test.each([
  [`${HOST}:443`, 'differs in its port'],
  ['*.com', 'never crosses a dot'],
  [`https://${HOST}/billing`, 'limited to another path'],
  [IMAGE, 'includes a tag'],
  [HOST.toUpperCase(), 'letter case'],
])('the key %s is a near miss', async (key, reason) => {
  await givenPod([own({ [key]: LOGIN })]);
  expect((await explain()).tries).toMatchObject([{ nearMisses: [expect.stringContaining(reason)] }]);
});

test("it says why the account's secret was not added, and deletes only a pod that would come back", async () => {
  const ownedBy = (kind) => ({
    ownerReferences: [{ apiVersion: 'a/v1', kind, name: 'a', uid: '1', controller: true }],
  });
  const cases = [
    [{ secrets: [], metadata: ownedBy('ReplicaSet') }, 'was made before', `oc -n ${place} delete pod web`],
    [{ secrets: [], metadata: ownedBy('Job') }, 'was made before', 'delete Job a, and create it again'],
    [{ secrets: [] }, 'was made before', 'create it again from its manifest'],
    [{}, 'lists pull secrets of its own', 'add linked to the imagePullSecrets'],
  ];
  for (const [options, why, fix] of cases) {
    await cluster.admin.delete(object('v1', 'Pod', `${place}/web`));
    await givenPod([...linked(), own({ 'other.example.com': LOGIN })], options);
    expect(await explain()).toMatchObject({
      code: 1,
      recreate: true,
      codes: ['pod-secret-not-listed'],
      findings: [{ message: expect.stringContaining(why), fixes: [expect.stringContaining(fix)] }],
    });
  }
});

test('a public image with a mistyped tag is not blamed on a credential', async () => {
  const waiting = { reason: 'ErrImagePull', message: 'docker.io/library/nginx:nope: not found' };
  await givenPod([], { image: 'nginx:nope', secrets: [], status: { state: { waiting } } });
  expect(await explain()).toMatchObject({
    code: 1,
    codes: [],
    recreate: false,
    why: expect.stringContaining('another cause'),
  });
});

test("a mirror gets only the global secret, and a blocked source is not offered the pod's", async () => {
  await givenPod([own({ 'mirrored.example.com': LOGIN })], {
    image: 'mirrored.example.com/web:1',
    status: {},
  });
  expect(await explain()).toMatchObject({
    code: 0,
    tries: [{ isMirror: true, winner: { secret: 'openshift-config/pull-secret' } }],
  });
});

test("a mirror's credential in the pod's own secret does not count", async () => {
  await givenPod([own({ 'bare.example.com': LOGIN })], { image: 'closed.example.com/web:1' });
  expect(await explain()).toMatchObject({ code: 1, codes: ['mirror-credential-missing'], recreate: false });
});

test('a secret that only needs mending is not given up for another', async () => {
  await givenPod([own({ [HOST]: `robot:${jwt(-60)}` }), secret(`${place}/spare`, { [HOST]: LOGIN })]);
  expect(await explain()).toMatchObject({ codes: ['token-expired'], recreate: false });
});

test("the kubelet reads the global secret by its own rules, and the node's tools do not", async () => {
  const image = 'acme.jfrog.example/shop/web:1';
  await givenPod([], { image, secrets: [], status: {} });
  expect(await explain()).toMatchObject({ code: 0, tries: [{ winner: { key: '*.jfrog.example' } }] });
  expect((await run(`explain ${image}`)).reason).toMatch(/^A pod gets the key "\*\.jfrog\.example"/);
});

test('it cannot tell for a user who may not read the global secret, and an image that is there is fine', async () => {
  await givenPod([own({})]);
  expect(
    await explain(`--kubeconfig ${await readerKubeconfig(cluster, { secrets: ['own'] })}`),
  ).toMatchObject({ code: 2 });
  await givenPod([], { status: { imageID: 'a', state: { waiting: { reason: 'CrashLoopBackOff' } } } });
  expect(await explain()).toMatchObject({ code: 0, state: 'pulled' });
});

test('--verify finds a refused credential and a missing tag, and goes on to one that works', async () => {
  const { host, caFile, push, stop } = await startRegistry('Bearer', ['pusher']);
  try {
    expect(await push('shop/web:1', authFile({ [host]: 'pusher:right' }))).toBe(true);
    const verified = async (logins, tag) => {
      await cluster.admin.delete(object('v1', 'Pod', `${place}/web`));
      await givenPod([own(logins)], { image: `${host}/shop/web:${tag}`, status: {} });
      return explain(`--verify --registry-ca ${caFile}`);
    };
    expect(await verified({ [host]: 'pusher:wrong' }, 1)).toMatchObject({
      code: 1,
      codes: ['credential-refused'],
    });
    expect(await verified({ [host]: 'pusher:right' }, 2)).toMatchObject({
      code: 1,
      codes: ['image-not-found'],
    });
    expect(await verified({ [`${host}/shop`]: 'pusher:wrong', [host]: 'pusher:right' }, 1)).toMatchObject({
      code: 0,
    });
  } finally {
    await stop();
  }
});

describe('on plain Kubernetes', () => {
  const onPlain = (command, files) =>
    run(`${command} --values values.json`, {
      'values.json': JSON.stringify({ openshift: false, pullSecret: { source: own().metadata } }),
      ...files,
    });

  test('explain gives near misses', async () => {
    await cluster.admin.apply(own({ [`${HOST}:443`]: LOGIN }));
    expect(await onPlain(`explain ${IMAGE}`)).toMatchObject({
      code: 1,
      endpoints: [{ nearMisses: [expect.stringContaining('port')] }],
    });
  });

  test('a source of the wrong type gives a pod nothing', async () => {
    await cluster.admin.apply(own({ [HOST]: LOGIN }, { type: 'Opaque' }));
    expect(await onPlain(`explain ${IMAGE}`)).toMatchObject({
      code: 1,
      notes: [expect.stringContaining('secret-wrong-type')],
    });
    expect((await onPlain('status')).pullSecret.findings).toMatchObject([{ code: 'secret-wrong-type' }]);
  });

  test('an auth without its padding is admitted, and is a credential', async () => {
    const change = own({ [HOST]: { auth: base64(LOGIN).replace(/=+$/, '') } });
    expect(base64(LOGIN)).toMatch(/=$/);
    expect(await onPlain('check change.json', { 'change.json': JSON.stringify(change) })).toMatchObject({
      code: 0,
    });
    await cluster.admin.apply(change);
    expect(await onPlain(`explain ${IMAGE}`)).toMatchObject({ code: 0 });
  });
});
