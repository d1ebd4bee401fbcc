import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { minimalCrd } from '../../lab/crds.ts';
import { setInstances } from '../../lab/machines.ts';
import {
  awsMachinePool,
  bootstrapSecret,
  cloudConfig,
  encodingsOf,
  machinePool,
  namespace,
  object,
} from '../support/fixtures.js';
import { crdsFor, eventually, must, steadily, useLab } from '../support/lab.js';
import { selfHeal, useClient } from '../support/gitops.js';
import { pullguard } from '../support/programs.js';

const TAG = 'pullguard.dev/bootstrap-revision';
const FINGERPRINT = 'pullguard.dev/bootstrap-fingerprint';
const OPT_IN = 'pullguard.dev/refresh-on-bootstrap-change';
const PAST_SETTLING = 3000;
const CONTENT = 'password = "inside-a-bootstrap-file"';
const values = { openshift: false, machinePools: { namespaces: ['capi'], settleSeconds: 2 } };

const INFRASTRUCTURE = 'infrastructure.cluster.x-k8s.io';
const capiCrds = crdsFor().filter(({ spec }) => spec.group.endsWith('cluster.x-k8s.io'));
const otherCrds = [
  ['AWSCluster', INFRASTRUCTURE],
  ['AWSManagedMachinePool', INFRASTRUCTURE],
  ['AWSManagedControlPlane', 'controlplane.cluster.x-k8s.io'],
]
  .filter(([kind]) => !capiCrds.some(({ spec }) => spec.names.kind === kind))
  .map(([kind, group]) =>
    minimalCrd({ kind, group, plural: `${kind.toLowerCase()}s`, namespaced: true }, ['v1beta2']),
  );

// A plain management cluster: none of OpenShift's namespaces or CRDs.
const cluster = useLab({
  values,
  seed: [namespace('capi'), namespace('unlisted')],
  crds: [...capiCrds, ...otherCrds],
});
const kubectl = useClient(cluster, 'kubectl');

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

async function givenPool(name, { aws, version, kind, clusterName, data } = {}) {
  await (data ? cluster.admin.apply(bootstrapSecret(`capi/${name}`, data)) : setData(name, ''));
  await cluster.admin.apply(awsMachinePool(`capi/${name}`, { additionalTags: { team: 'kept' }, ...aws }));
  await cluster.admin.apply(machinePool(`capi/${name}`, version, kind, clusterName));
  await eventually(async () => expect(await fingerprint(name)).toBeDefined());
}

const patchPool = async (name, patch, options) =>
  must(await cluster.admin.patch(machinePool(`capi/${name}`), patch, options));
const listInstances = (name, ...ids) =>
  setInstances(
    cluster.admin,
    machinePool(`capi/${name}`),
    ids.map((id) => `aws:///zone/i-${name}-${id}`),
  );
const someTags = (count, prefix = 'tag') =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}-${index}`, '']));

async function statusOf(name) {
  const { stdout } = await pullguard(['--kubeconfig', cluster.lab.plane.kubeconfig, 'status', '-o', 'json']);
  return JSON.parse(stdout).machinePools.find((pool) => pool.name === `capi/${name}`);
}

describe('with exports and GitOps tools', () => {
  test.concurrent.each([
    ['applied', ['apply']],
    ['applied-on-server', ['apply', '--server-side', '--force-conflicts']],
    ['replaced', ['replace']],
    ['recreated', ['replace', '--force']],
  ])('an old export that is %s rolls nothing', async (name, verb) => {
    await givenPool(name);
    const [exported, first] = [await kubectl.exported(machinePool(`capi/${name}`)), await fingerprint(name)];
    await setData(name, 'changed');
    const tag = await rollsTo(name, 1);
    await kubectl([...verb, '-f', '-'], exported);
    await steadily(async () => expect((await tags(name))[TAG]).toBe(tag), PAST_SETTLING);
    expect(await fingerprint(name)).not.toBe(first);
  });

  test.concurrent('a tool that strips our annotations and our tag gets one roll for one change', async () => {
    await givenPool('healed');
    const tools = [
      selfHeal(cluster, machinePool('capi/healed'), ({ metadata }) => metadata.annotations),
      selfHeal(cluster, awsMachinePool('capi/healed'), ({ spec }) => spec.additionalTags?.[TAG]),
    ];
    try {
      await setData('healed', 'changed');
      await eventually(() => expect(tools[1].heals).toBe(1), 10_000);
      await steadily(() => expect(tools[1].heals).toBe(1), 2 * PAST_SETTLING);
      await tools[0].quiet();
    } finally {
      await Promise.all(tools.map(({ stop }) => stop()));
    }
    expect(rolls('healed')).toHaveLength(1);
  });

  test.concurrent('replacing a pool does not lose the roll that was waiting', async () => {
    await givenPool('kept');
    await annotate('kept', { 'cluster.x-k8s.io/paused': '' });
    await setData('kept', 'changed');
    await says('kept', 'RollWaiting', 'paused');
    await kubectl(['replace', '-f', '-'], JSON.stringify(machinePool('capi/kept')));
    await rollsTo('kept', 1);
    expect(rolls('kept')[0].changed).toEqual(['/etc/containerd/registries.toml']);
  });
});

test('the pools of a cluster roll one at a time, and status follows each roll', async () => {
  const names = ['turn-a', 'turn-b', 'turn-c'];
  for (const name of [...names, 'turn-elsewhere']) {
    await givenPool(name, { clusterName: names.includes(name) ? 'turns' : 'elsewhere' });
    await listInstances(name, 1, 2);
  }
  await Promise.all([...names, 'turn-elsewhere'].map((name) => setData(name, 'changed')));
  await rollsTo('turn-elsewhere', 1);
  const started = () => names.filter((name) => rolls(name).length > 0);
  await eventually(() => expect(started()).toHaveLength(1));
  const [first] = started();
  const [waiting] = names.filter((name) => name !== first);
  expect(await statusOf(first)).toMatchObject({ state: 'asked for' });
  expect(await statusOf(waiting)).toMatchObject({ state: 'stale', note: expect.stringContaining(first) });

  const annotations = {
    'sigs.k8s.io/cluster-api-provider-aws-last-applied-tags': JSON.stringify(await tags(first)),
  };
  must(await cluster.admin.patch(awsMachinePool(`capi/${first}`), { metadata: { annotations } }));
  expect(await statusOf(first)).toMatchObject({ state: 'under way', roll: { replaced: 0, of: 2 } });
  await listInstances(first, 2, 3);
  expect((await statusOf(first)).note).toContain('1 of 2 replaced');
  await patchPool(first, { spec: { providerIDList: null } });
  await steadily(() => expect(started()).toEqual([first]));

  await listInstances(first, 3, 4);
  await says(first, 'RollDone', '2 instances replaced');
  expect(await statusOf(first)).toMatchObject({ state: 'current', note: 'its last roll is done' });
  await eventually(() => expect(started()).toHaveLength(2));
  await steadily(() => expect(started()).toHaveLength(2));

  // A pool that is deleted while we are down holds up no other.
  await cluster.scale(0);
  must(await cluster.admin.delete(machinePool(`capi/${started().find((name) => name !== first)}`)));
  await cluster.scale(2);
  await eventually(() => expect(started()).toHaveLength(3), 7000);
});

describe('each in a pool of its own', () => {
  test.concurrent.each(['jinja-value', 'nodeadm-without-files'])(
    '%s data rolls when it changes',
    async (name) => {
      const data = readFileSync(new URL(`../fixtures/bootstrap-data/${name}.txt`, import.meta.url), 'utf8');
      await givenPool(name, { data });
      await cluster.admin.apply(bootstrapSecret(`capi/${name}`, data.replace('blue', 'green')));
      expect(await rollsTo(name, 1)).toBeDefined();
    },
  );

  test.concurrent.each([
    ['AWSCluster', 'infrastructureRef', INFRASTRUCTURE],
    ['AWSManagedControlPlane', 'controlPlaneRef', 'controlplane.cluster.x-k8s.io'],
  ])("the tags of its %s and the provider's own count towards the limit", async (kind, field, apiGroup) => {
    const name = kind.toLowerCase();
    await cluster.admin.apply(
      object(`${apiGroup}/v1beta2`, kind, `capi/${name}`, {
        spec: { additionalTags: someTags(4, 'cluster') },
      }),
    );
    await cluster.admin.apply(
      object('cluster.x-k8s.io/v1beta2', 'Cluster', `capi/${name}`, {
        spec: { [field]: { apiGroup, kind, name } },
      }),
    );
    await givenPool(name, { clusterName: name, aws: { additionalTags: someTags(40) } });
    await setData(name, 'changed');
    await says(name, 'RollWaiting', 'remove 1 tag ');
    await staysPut(name);
    must(
      await cluster.admin.patch(awsMachinePool(`capi/${name}`), {
        spec: { additionalTags: { 'tag-0': null } },
      }),
    );
    expect(await rollsTo(name, 1)).toBeDefined();
  });

  test.concurrent.each([
    ['templated', { awsLaunchTemplate: { name: 'mine' } }, 'RollByProvider', 'under way'],
    ['untemplated', {}, 'RollUnsupported', 'stale'],
  ])(
    'a managed pool that is %s is told what will happen, and is not current until it has',
    async (name, spec, reason, state) => {
      await cluster.admin.apply(
        object(`${INFRASTRUCTURE}/v1beta2`, 'AWSManagedMachinePool', `capi/${name}`, { spec }),
      );
      await givenPool(name, { kind: 'AWSManagedMachinePool', clusterName: name });
      await listInstances(name, 1);
      await setData(name, 'changed');
      await says(name, reason, 'Bootstrap data changed');
      expect((await cluster.events(name)).map((event) => event.reason).sort()).toEqual([
        'BootstrapRecorded',
        reason,
      ]);
      expect(await statusOf(name)).toMatchObject({ state });
      await listInstances(name, 2);
      expect(await statusOf(name)).toMatchObject({ state: 'current' });
    },
  );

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
      await says(version, 'BootstrapChanged', 'once it has held');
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
    for (const [index, text] of ['a', 'b'].entries()) {
      await setData('several', text);
      await eventually(() =>
        expect(cluster.log({ action: 'bootstrap-changed', name: 'several' })).toHaveLength(index + 1),
      );
    }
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
    ['full', { additionalTags: someTags(50) }, '50 tags'],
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
      await eventually(async () => expect(await fingerprint('azure')).not.toBe(before));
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
    await givenPool('rekeyed');
    const [before, count] = [await fingerprint('rekeyed'), cluster.log({ action: 'pool-rolled' }).length];
    await cluster.scale(0);
    must(await cluster.admin.delete(object('v1', 'Secret', 'pullguard/pullguard-state')));
    await cluster.scale(2);
    await eventually(async () => expect(await fingerprint('rekeyed')).not.toBe(before));
    await steadily(() => expect(cluster.log({ action: 'pool-rolled' })).toHaveLength(count), PAST_SETTLING);
  });

  test('no content is in the log, an Event or an annotation', async () => {
    await givenPool('private');
    await setData('private', 'changed');
    await rollsTo('private', 1);
    const published = [
      cluster.logText,
      JSON.stringify(await cluster.admin.list(object('v1', 'Event', 'capi/'))),
      JSON.stringify(await cluster.admin.list(machinePool('capi/'))),
    ].join();
    for (const form of encodingsOf(CONTENT, 2)) expect(published).not.toContain(form);
  });
});
