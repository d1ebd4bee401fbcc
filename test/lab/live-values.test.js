import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHART } from '../../lab/lab.ts';
import { FaultyProxy } from '../support/faulty-proxy.js';
import { authFile, base64, KEY, namespace, object, secret } from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { runFix } from '../support/programs.js';
import { fixForLeftBehind } from '../support/status.js';

const REGCRED = { name: 'regcred', namespaces: ['a'], registries: ['*'] };
const OTHER = { name: 'other', namespaces: ['a'], registries: ['*'] };
const team = (label, serviceAccounts) => ({
  name: 'team',
  namespaceSelector: { matchLabels: { team: label } },
  registries: ['*'],
  serviceAccounts,
});
const account = (ref) => object('v1', 'ServiceAccount', ref);

const proxy = new FaultyProxy();
const cluster = useLab({
  interpose: (plane) => proxy.start(plane),
  seed: [
    ...sampleCluster(),
    ...['a', 'b', 'c'].map((name) => namespace(name)),
    ...['red', 'blue'].flatMap((name) => [namespace(name, { team: name }), account(`${name}/builder`)]),
    account('c/builder'),
  ],
});

const upgrade = (...dependents) => cluster.lab.install({ drainSeconds: 0, dependents }, 'upgrade');
const pids = () => cluster.replicas.map(({ pid }) => pid);
const links = async (ref) =>
  (await cluster.read(account(ref))).imagePullSecrets?.map(({ name }) => name) ?? [];
const hasEvent = (reason, text) =>
  eventually(async () =>
    expect((await cluster.events('pullguard', reason)).map(({ message }) => message)).toContainEqual(
      expect.stringContaining(text),
    ),
  );

async function rotationReaches(...refs) {
  const { warnings } = await cluster.rotate();
  for (const ref of refs) expect(await cluster.content(ref)).toBe(await cluster.source());
  return warnings;
}

beforeEach(async () => {
  // Helm 4 refuses to overwrite what a test has edited by hand, and makes anew what is missing.
  await cluster.admin.delete(object('v1', 'ConfigMap', 'pullguard/pullguard'));
  await upgrade(REGCRED, OTHER);
});

test('a change of dependents takes effect in the pods that are running, without a false alarm', async () => {
  const before = pids();
  await upgrade({ ...REGCRED, namespaces: ['a', 'b'] }, { ...OTHER, registries: ['quay.io'] });
  expect(await cluster.content('b/regcred')).toBe(await cluster.source());
  expect(await cluster.content('a/other')).toBe(authFile({ 'quay.io': 'release:sample' }));
  expect(await rotationReaches('a/regcred', 'b/regcred')).toEqual([]);
  must(await cluster.admin.delete(secret('b/regcred')));
  await cluster.follows('b/regcred');
  expect([pids(), cluster.log({ action: 'dependent-failing' })]).toEqual([before, []]);
});

test('a stalled upgrade keeps old and new copies, and says which values wait for new pods', async () => {
  const file = join(cluster.lab.dir, 'stalled.json');
  const dependents = [{ ...REGCRED, namespaces: ['a', 'b'] }];
  writeFileSync(file, JSON.stringify({ drainSeconds: 0, dependents, machinePools: { settleSeconds: 1 } }));
  cluster.lab.kubelet.startsPods = false;
  try {
    await cluster.lab.helm('upgrade', 'pullguard', CHART, '--reset-values', '--values', file);
    await cluster.lab.valuesInEffect();
    expect(await rotationReaches('a/regcred', 'b/regcred')).toEqual([]);
    await hasEvent('ValuesPending', 'machinePools');
    expect(await cluster.metric('pullguard_values_not_applied')).toEqual([1, 1]);
    await cluster.lab.helm('rollback', 'pullguard');
    await cluster.lab.valuesInEffect();
    expect(await cluster.metric('pullguard_values_not_applied')).toEqual([0, 0]);
  } finally {
    cluster.lab.kubelet.startsPods = true;
  }
});

test('a replica that has not heard of new values does not undo them', async () => {
  const narrowed = authFile({ 'quay.io': 'release:sample' });
  proxy.silenceWatches(/configmaps/);
  await cluster.editValues((values) => ({
    ...values,
    dependents: [{ ...REGCRED, registries: ['quay.io'] }],
  }));
  await cluster.given(secret('a/regcred', narrowed));
  await steadily(async () => expect(await cluster.content('a/regcred')).toBe(narrowed));
  proxy.expireWatches();
});

test("of a newer release's values, a replica keeps the entries that it can read, and reports the rest", async () => {
  const dependents = [REGCRED, { ...OTHER, newField: true }];
  await cluster.lab.caughtUpWith([
    await cluster.editValues((values) => ({ ...values, newValue: 1, dependents })),
  ]);
  await hasEvent('ValuesUnreadable', 'every dependent but other');
  expect(await cluster.metric('pullguard_values_not_applied')).toEqual([1, 1]);

  // As the newer replicas might write it.
  const theirs = authFile({ 'quay.io': 'newer:format' });
  await cluster.given(secret('a/other', theirs));
  expect(await rotationReaches('a/regcred')).toEqual([
    expect.stringMatching(/dependent-failed.*cannot read its entry.*\*\/other/),
  ]);
  await steadily(async () => expect(await cluster.content('a/other')).toBe(theirs));
});

test('values that are not even JSON are reported, and drop nothing', async () => {
  await cluster.lab.caughtUpWith([await cluster.editValues(() => '{"dependents": [')]);
  await hasEvent('ValuesUnreadable', 'goes on keeping');
  expect(await rotationReaches('a/regcred', 'a/other')).toEqual([]);
  must(await cluster.admin.patch(secret('a/other'), { data: { [KEY]: base64('{}') } }));
  await cluster.follows('a/other');
});

test('a removed entry is announced and no longer watched, and status removes its copy after its links', async () => {
  await upgrade({ name: 'gone', namespaces: ['c'], registries: ['*'], serviceAccounts: ['builder'] });
  expect(await links('c/builder')).toEqual(['gone']);
  await upgrade();
  await hasEvent('DependentLeftBehind', 'c/gone');
  for (const replica of cluster.replicas) {
    expect((await replica.progress()).watches.filter((watch) => watch.namespace === 'c')).toEqual([]);
  }
  expect(await rotationReaches()).toEqual([]);

  await runFix(cluster, await fixForLeftBehind(cluster, 'c/gone'));
  expect([await links('c/builder'), await cluster.content('c/gone')]).toEqual([[], undefined]);
});

test('a changed selector takes the copy and its link from the namespaces that no longer match', async () => {
  await upgrade(team('red', ['builder']));
  await upgrade(team('blue', ['builder']));
  expect([await cluster.content('red/team'), await links('red/builder')]).toEqual([undefined, []]);
  expect([await cluster.content('blue/team'), await links('blue/builder')]).toEqual([
    await cluster.source(),
    ['team'],
  ]);
});

test('a copy whose link may no longer be removed is emptied, and not deleted', async () => {
  await upgrade(team('red', ['builder']));
  await upgrade(team('blue', []));
  expect([await cluster.content('red/team'), await links('red/builder')]).toEqual([authFile({}), ['team']]);
  expect(await fixForLeftBehind(cluster, 'red/team')).toMatch(/serviceaccount builder.*delete secret team/);
});
