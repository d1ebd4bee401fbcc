import {
  authEntries,
  authFile,
  base64,
  globalSecret,
  KEY,
  namespace,
  object,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { REFUSE, refusingWebhook } from '../support/other-webhook.js';

const KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];
const restart = KINDS.map((kind) => ({ kind, name: 'builder' }));
const everything = (name, more) => ({ name, namespaces: ['ci'], registries: ['*'], ...more });
const values = {
  dependents: [
    {
      name: 'narrow',
      namespaces: ['ci'],
      registries: ['quay.io/acme'],
      serviceAccounts: ['default', 'later'],
      restart,
    },
    { name: 'legacy', namespaces: ['ci'], registries: ['quay.io'], format: 'dockercfg', restart },
    {
      name: 'merged',
      namespaces: ['ci'],
      registries: ['quay.io'],
      mergeWith: ['one', 'two'].map((name) => ({ namespace: 'extras', name })),
    },
    {
      name: 'team',
      namespaceSelector: { matchLabels: { team: 'yes' } },
      registries: ['*'],
      serviceAccounts: ['default'],
    },
    everything('whole'),
    everything('adopted', { adopt: true }),
    everything('named', { namespaces: ['ci', 'closing'] }),
  ],
};
const account = (ref, ...names) =>
  object('v1', 'ServiceAccount', ref, { imagePullSecrets: names.map((name) => ({ name })) });

const cluster = useLab({
  values,
  seed: [
    ...sampleCluster(),
    globalSecret(SAMPLE_LOGINS, {
      metadata: { labels: { 'app.kubernetes.io/instance': 'argo' }, annotations: { note: 'private' } },
    }),
    ...['ci', 'extras', 'closing'].map((name) => namespace(name)),
    account('ci/default', 'theirs'),
    secret('extras/one', { 'quay.io': 'one:pw', 'one.example.com': 'one:pw' }),
    secret('extras/two', { 'one.example.com': 'two:pw' }),
    secret('ci/adopted', { 'old.example.com': 'a:b' }),
    ...KINDS.map((kind) => workload(kind, 'ci/builder')),
  ],
  prepare: refusingWebhook,
});

const rotateQuay = () => cluster.rotate({ 'quay.io': `release:${Math.random()}` });
const links = async (ref) =>
  (await cluster.read(account(ref))).imagePullSecrets?.map(({ name }) => name) ?? [];
const restartCounts = () =>
  KINDS.map(
    (kind) =>
      cluster.log({ action: 'workload-restarted' }).filter((line) => line.object.kind === kind).length,
  );
const templates = () =>
  Promise.all(
    KINDS.map(
      async (kind) => (await cluster.read(workload(kind, 'ci/builder'))).spec.template.metadata.annotations,
    ),
  );

/** Rotates, and waits until each workload has been rolled once more. Returns how often they have been in all. */
async function rotateAndRoll() {
  const expected = restartCounts().map((count) => count + 1);
  must(await rotateQuay());
  await eventually(() => expect(restartCounts()).toEqual(expected));
  return expected;
}

// What one test has set off is over before the next begins.
afterEach(async () => cluster.lab.caughtUpWith([await cluster.read(globalSecret())]));

test("copies inherit none of the source's labels or annotations, and installing restarts nothing", async () => {
  const { labels, annotations } = (await cluster.read(secret('ci/whole'))).metadata;
  expect({ ...labels, ...annotations }).toEqual({
    'app.kubernetes.io/managed-by': 'pullguard',
    'pullguard.dev/created-as': 'ci/whole',
  });
  expect(await templates()).toEqual([undefined, undefined, undefined]);
});

test('every dependent has its part of a rotation when the write returns', async () => {
  const logins = { 'quay.io': 'host:pw', 'quay.io/acme/app': 'app:pw', 'quay.io/other': 'other:pw' };
  expect((await cluster.rotate(logins)).warnings).toEqual([]);
  expect(await cluster.content('ci/narrow')).toBe(
    authFile({ 'quay.io/acme': 'host:pw', 'quay.io/acme/app': 'app:pw' }),
  );
  expect(JSON.parse(await cluster.content('ci/legacy', '.dockercfg'))).toEqual(authEntries(logins));
  for (const ref of ['ci/whole', 'ci/adopted', 'closing/named']) {
    expect(await cluster.content(ref)).toBe(await cluster.source());
  }
});

test('a workload is rolled once for a stored change, though two of its secrets changed', async () => {
  await rotateAndRoll();
  const before = await templates();
  expect(before).toMatchObject(KINDS.map(() => ({ 'pullguard.dev/restarted-at': expect.any(String) })));
  await cluster.restartReplicas();
  await steadily(async () => expect(await templates()).toEqual(before));
});

test('a dependent whose content would not change is not written, and nothing is rolled for it', async () => {
  const counts = await rotateAndRoll();
  const before = await cluster.read(secret('ci/narrow'));
  const { auths } = JSON.parse(await cluster.source());
  must(await cluster.rotate({ ...auths, 'other.example.com': 'a:b' }));
  await steadily(async () =>
    expect([await cluster.read(secret('ci/narrow')), restartCounts()]).toEqual([before, counts]),
  );
});

test('a lost write and an edited copy roll nothing', async () => {
  const [before, counts] = [await cluster.content('ci/narrow'), restartCounts()];
  await cluster.admin.patch(globalSecret(), {
    metadata: REFUSE,
    data: globalSecret({ ...SAMPLE_LOGINS, 'quay.io': 'lost:pw' }).data,
  });
  await eventually(async () => expect(await cluster.content('ci/narrow')).toBe(before));
  must(await cluster.admin.patch(secret('ci/narrow'), { data: { [KEY]: base64('{}') } }));
  await eventually(async () => expect(await cluster.content('ci/narrow')).toBe(before));
  await steadily(() => expect(restartCounts()).toEqual(counts));
});

test('merged secrets win in order, and are followed', async () => {
  const holds = (logins) =>
    eventually(async () => expect(await cluster.content('ci/merged')).toBe(authFile(logins)));
  await holds({ 'one.example.com': 'two:pw', 'quay.io': 'one:pw' });
  await cluster.admin.apply(secret('extras/two', { 'quay.io': 'two:new' }));
  await holds({ 'one.example.com': 'one:pw', 'quay.io': 'two:new' });
  must(await cluster.admin.delete(secret('extras/two')));
  await holds({ 'one.example.com': 'one:pw', 'quay.io': 'one:pw' });
  expect((await cluster.rotate()).warnings).toEqual([
    expect.stringMatching(/dependent-incomplete.*extras\/two.*ci\/merged/),
  ]);
  await cluster.given(secret('extras/two'));
});

test('a ServiceAccount keeps its other entries, and one that appears later is linked', async () => {
  expect(await links('ci/default')).toEqual(['theirs', 'narrow']);
  await cluster.admin.apply(account('ci/later'));
  await eventually(async () => expect(await links('ci/later')).toEqual(['narrow']));
});

describe('by selector', () => {
  const relabel = (name, team) => cluster.admin.patch(namespace(name), { metadata: { labels: { team } } });

  test('a namespace gets the copy and the link when it matches, and loses them when it stops', async () => {
    await cluster.given(namespace('red'), account('red/default', 'theirs'));
    expect(await cluster.content('red/team')).toBeUndefined();
    await relabel('red', 'yes');
    await eventually(async () => expect(await links('red/default')).toEqual(['theirs', 'team']));
    must(await cluster.rotate());
    expect(await cluster.content('red/team')).toBe(await cluster.source());
    await relabel('red', null);
    await eventually(async () =>
      expect([await cluster.content('red/team'), await links('red/default')]).toEqual([
        undefined,
        ['theirs'],
      ]),
    );
  });

  test("a link that was there before, and someone's duplicate of our copy, stay", async () => {
    await cluster.given(namespace('blue'), account('blue/default', 'team'));
    await relabel('blue', 'yes');
    await cluster.follows('blue/team');
    const { labels, annotations } = (await cluster.read(secret('blue/team'))).metadata;
    await cluster.given(namespace('green'), secret('green/team', {}, { metadata: { labels, annotations } }));
    await relabel('blue', null);
    await eventually(async () => expect(await cluster.content('blue/team')).toBeUndefined());
    expect([await links('blue/default'), await cluster.content('green/team')]).toEqual([
      ['team'],
      authFile({}),
    ]);
  });

  test('a secret that we did not create is neither overwritten, linked nor deleted', async () => {
    await cluster.given(namespace('grey'), account('grey/default', 'theirs'), secret('grey/team'));
    await cluster.given(namespace('grey', { team: 'yes' }));
    expect((await cluster.rotate()).warnings).toEqual([
      expect.stringMatching(/dependent-foreign.*grey\/team/),
    ]);
    expect(await links('grey/default')).toEqual(['theirs']);
    await relabel('grey', null);
    await steadily(async () => expect(await cluster.content('grey/team')).toBe(authFile({})));
  });

  test('a terminating namespace is no error', async () => {
    await cluster.given(namespace('going', { team: 'yes' }), account('going/default'));
    for (const [name, copy] of [
      ['going', 'team'],
      ['closing', 'named'],
    ]) {
      await cluster.follows(`${name}/${copy}`);
      must(await cluster.admin.delete(namespace(name)));
      must(await cluster.admin.delete(secret(`${name}/${copy}`)));
    }
    await cluster.given(namespace('going'), namespace('closing'));
    expect((await cluster.rotate()).warnings).toEqual([]);
    await steadily(() =>
      expect(
        ['going', 'closing'].flatMap((name) => cluster.log({ action: 'dependent-failing', namespace: name })),
      ).toEqual([]),
    );
  });
});

test('an upgrade that changes an entry rolls its workloads once, though old and new replicas overlap', async () => {
  const before = restartCounts();
  const [first, ...rest] = values.dependents;
  await cluster.lab.install(
    { drainSeconds: 2, dependents: [{ ...first, registries: ['registry.redhat.io'] }, ...rest] },
    'upgrade',
  );
  expect(await cluster.content('ci/narrow')).toBe(authFile({ 'registry.redhat.io': 'content:sample' }));
  await eventually(() => expect(restartCounts()).toEqual(before.map((count) => count + 1)));
});
