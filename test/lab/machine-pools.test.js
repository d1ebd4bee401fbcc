import { gzipSync } from 'node:zlib';
import {
  awsMachinePool,
  bootstrapSecret,
  cloudConfig,
  encodingsOf,
  machinePool,
  namespace,
  object,
} from '../support/fixtures.js';
import { crdsFor, eventually, must, sleep, steadily, useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';

const TAG = 'pullguard.dev/bootstrap-revision';
const FINGERPRINT = 'pullguard.dev/bootstrap-fingerprint';
const OPT_IN = 'pullguard.dev/refresh-on-bootstrap-change';
const PAST_SETTLING = 3000;
const CONTENT = 'password = "inside-a-bootstrap-file"';
const values = { openshift: false, machinePools: { namespaces: ['capi'], settleSeconds: 2 } };

// A plain management cluster: none of OpenShift's namespaces or CRDs.
const cluster = useLab({
  values,
  seed: [namespace('capi'), namespace('unlisted')],
  crds: crdsFor().filter(({ spec }) => spec.group.endsWith('cluster.x-k8s.io')),
});

const token = () => `abcdef.${Math.random().toString(36).slice(2).padEnd(16, '0').slice(0, 16)}`;
const setData = (name, text, more = '') =>
  cluster.admin.apply(bootstrapSecret(`capi/${name}`, cloudConfig(token(), CONTENT + text) + more));
const tags = async (name) => (await cluster.read(awsMachinePool(`capi/${name}`))).spec.additionalTags;
const rolls = (name) => cluster.log({ action: 'pool-rolled', name });
const annotate = async (name, annotations) =>
  must(await cluster.admin.patch(machinePool(`capi/${name}`), { metadata: { annotations } }));
const fingerprint = async (name) =>
  (await cluster.read(machinePool(`capi/${name}`))).metadata.annotations?.[FINGERPRINT];
const staysPut = (name) =>
  steadily(async () => expect((await tags(name))[TAG]).toBeUndefined(), PAST_SETTLING);
const says = (name, reason, text) =>
  eventually(async () =>
    expect((await cluster.events(name, reason)).map(({ message }) => message).join()).toContain(text),
  );

async function rollsTo(name, count) {
  await eventually(() => expect(rolls(name)).toHaveLength(count), 7000);
  return (await tags(name))[TAG];
}

async function givenPool(name, { aws, version, kind, clusterName } = {}) {
  await setData(name, '');
  await cluster.admin.apply(awsMachinePool(`capi/${name}`, { additionalTags: { team: 'kept' }, ...aws }));
  await cluster.admin.apply(machinePool(`capi/${name}`, version, kind, clusterName));
  await eventually(async () => expect(await fingerprint(name)).toBeDefined());
}

describe('each in a pool of its own', () => {
  test.concurrent('opting in and rotating the token roll nothing, and write nothing more', async () => {
    await givenPool('token');
    const before = await cluster.read(machinePool('capi/token'));
    for (let round = 0; round < 5; round++) await setData('token', '');
    await staysPut('token');
    expect(await cluster.read(machinePool('capi/token'))).toEqual(before);
  });

  test.concurrent.each(['v1beta1', 'v1beta2'])(
    'a changed file rolls a %s pool once it has held, and is named',
    async (version) => {
      await givenPool(version, { version });
      const changedAt = Date.now();
      await setData(version, 'changed');
      await sleep(1000);
      await setData(version, 'changed');
      const tag = await rollsTo(version, 1);
      expect(Date.parse(rolls(version)[0].time) - changedAt).toBeGreaterThanOrEqual(2000);
      expect(rolls(version)[0].changed).toEqual(['/etc/containerd/registries.toml']);
      await says(version, 'PoolRolled', '/etc/containerd/registries.toml');
      await steadily(
        async () => expect(await tags(version)).toEqual({ team: 'kept', [TAG]: tag }),
        PAST_SETTLING,
      );
    },
  );

  test.concurrent('several edits make one roll, and going back afterwards makes another', async () => {
    await givenPool('several');
    for (const text of ['a', 'b']) await setData('several', text).then(() => sleep(500));
    await setData('several', 'b', 'ntp: {enabled: true}\n');
    const first = await rollsTo('several', 1);
    expect(rolls('several')[0].changed).toEqual(['/etc/containerd/registries.toml', 'ntp']);
    await setData('several', '');
    expect(await rollsTo('several', 2)).not.toBe(first);
  });

  test.concurrent('an edit that is undone in time makes none', async () => {
    await givenPool('undone');
    await setData('undone', 'oops');
    await says('undone', 'BootstrapChanged', 'once it has held');
    await setData('undone', '');
    await says('undone', 'BootstrapChangeUndone', 'nothing is rolled');
    await staysPut('undone');
  });

  test.concurrent('a renamed Secret is left to the provider', async () => {
    await givenPool('renamed');
    await setData('renamed-2', 'changed');
    must(
      await cluster.admin.patch(machinePool('capi/renamed'), {
        spec: { template: { spec: { bootstrap: { dataSecretName: 'renamed-2' } } } },
      }),
    );
    await says('renamed', 'BootstrapRecorded', 'another Secret');
    await staysPut('renamed');
  });

  test.concurrent('opting out keeps the tag, and opting in again rolls nothing', async () => {
    await givenPool('opting');
    await setData('opting', 'changed');
    const tag = await rollsTo('opting', 1);
    await annotate('opting', { [OPT_IN]: null });
    await eventually(async () => expect(await fingerprint('opting')).toBeUndefined());
    await setData('opting', 'changed while out');
    await annotate('opting', { [OPT_IN]: 'true' });
    await steadily(async () => expect((await tags('opting'))[TAG]).toBe(tag), PAST_SETTLING);
  });

  test.concurrent.each([
    ['pool', (paused) => annotate('paused-pool', { 'cluster.x-k8s.io/paused': paused ? '' : null })],
    [
      'cluster',
      (paused) =>
        cluster.admin.apply(
          object('cluster.x-k8s.io/v1beta2', 'Cluster', 'capi/paused-cluster', { spec: { paused } }),
        ),
    ],
  ])('a paused %s waits, and rolls when it is resumed', async (what, pause) => {
    const name = `paused-${what}`;
    await givenPool(name, { clusterName: name });
    await pause(true);
    await setData(name, 'changed');
    await staysPut(name);
    await says(name, 'RollWaiting', `the ${what} is paused`);
    await pause(false);
    expect(await rollsTo(name, 1)).toBeDefined();
  });

  test.concurrent.each([
    ['disabled', { refreshPreferences: { disable: true } }, 'refreshPreferences.disable'],
    [
      'full',
      { additionalTags: Object.fromEntries(Array.from({ length: 50 }, (_, index) => [`tag-${index}`, ''])) },
      '50 tags',
    ],
  ])('a pool that is %s is not tagged, and says why', async (name, aws, reason) => {
    await givenPool(name, { aws });
    await setData(name, 'changed');
    await says(name, 'RollWaiting', reason);
    await staysPut(name);
  });

  test.concurrent.each([
    ['garbage', Buffer.from([0, 1, 2]), 'not cloud-config'],
    ['bomb', gzipSync(Buffer.alloc(50_000_000, '#')), 'more than 4 MiB'],
  ])('%s rolls nothing, and gets an Event', async (name, data, reason) => {
    await givenPool(name);
    await cluster.admin.apply(bootstrapSecret(`capi/${name}`, data));
    await says(name, 'BootstrapNotUnderstood', reason);
    await staysPut(name);
  });

  test.concurrent(
    'another kind of pool has its fingerprint published, and is told that nothing will roll',
    async () => {
      await givenPool('azure', { kind: 'AzureMachinePool' });
      const before = await fingerprint('azure');
      await setData('azure', 'changed');
      await says('azure', 'RollUnsupported', 'nothing will be rolled');
      expect(await fingerprint('azure')).not.toBe(before);
      await staysPut('azure');
    },
  );

  test.concurrent('a pool in a namespace that is not listed is left alone', async () => {
    await cluster.admin.apply(bootstrapSecret('unlisted/pool', cloudConfig(token(), '')));
    const pool = await cluster.admin.apply(machinePool('unlisted/pool'));
    await steadily(async () => expect(await cluster.read(pool)).toEqual(pool));
    const { stdout } = await pullguard([
      '--kubeconfig',
      cluster.lab.plane.kubeconfig,
      'status',
      '-o',
      'json',
    ]);
    expect(JSON.parse(stdout).machinePools).toContainEqual(
      expect.objectContaining({ name: 'unlisted/pool', state: 'not watched' }),
    );
  });
});

describe('across restarts', () => {
  test('a change made while pullguard was uninstalled rolls once, and the reinstall rolls nothing else', async () => {
    await givenPool('down');
    const before = cluster.log({ action: 'pool-rolled' }).length;
    await cluster.lab.helm('uninstall', 'pullguard');
    await eventually(() => expect(cluster.replicas.length).toBe(0), 15_000);
    await setData('down', 'changed');
    await cluster.lab.install({ ...values, drainSeconds: 0 });
    await rollsTo('down', 1);
    await cluster.restartReplicas();
    await steadily(
      () => expect(cluster.log({ action: 'pool-rolled' })).toHaveLength(before + 1),
      PAST_SETTLING,
    );
  });

  test('losing the key changes every fingerprint, and rolls nothing', async () => {
    const [before, count] = [await fingerprint('token'), cluster.log({ action: 'pool-rolled' }).length];
    await cluster.scale(0);
    must(await cluster.admin.delete(object('v1', 'Secret', 'pullguard/pullguard-state')));
    await cluster.scale(2);
    expect(await fingerprint('token')).not.toBe(before);
    await steadily(() => expect(cluster.log({ action: 'pool-rolled' })).toHaveLength(count), PAST_SETTLING);
  });

  test('no content is in the log, an Event or an annotation', async () => {
    const published = [
      cluster.logText,
      JSON.stringify(await cluster.admin.list(object('v1', 'Event', 'capi/'))),
      JSON.stringify(await cluster.admin.list(machinePool('capi/'))),
    ].join();
    for (const form of encodingsOf(CONTENT, 2)) expect(published).not.toContain(form);
  });
});
