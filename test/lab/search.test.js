/** The search of every object, on plain Kubernetes. */
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import { minimalCrd } from '../../lab/crds.ts';
import { applyAll, loadManifests } from '../../lab/manifests.ts';
import {
  authFile,
  base64,
  machineOSConfig,
  MCO,
  namespace,
  object,
  secret,
  workload,
} from '../support/fixtures.js';
import { crdsFor, eventually, useLab } from '../support/lab.js';
import { adminShell } from '../support/programs.js';
import { readerKubeconfig } from '../support/users.js';

const TOKEN = 'invented-old-password-01';
const OLD = { 'harbor.example.com': `robot$ci:${TOKEN}` };
const SOURCE = secret('infra/registry', { 'harbor.example.com': 'robot$ci:invented-new-password-02' });
const WIDGETS = {
  kind: 'Widget',
  plural: 'widgets',
  group: 'example.com',
  versions: ['v1'],
  namespaced: true,
};

const cluster = useLab({
  values: null,
  crds: [minimalCrd(WIDGETS), ...crdsFor().filter(({ spec }) => spec.names.kind === 'MachineOSConfig')],
  seed: [namespace('infra'), namespace('apps'), namespace(MCO), SOURCE],
});

const made = [];
function given(...objects) {
  made.push(...objects.filter(({ kind }) => kind !== 'Namespace'));
  return applyAll(cluster.admin, objects);
}
afterEach(async () => {
  for (const each of made.splice(0)) await cluster.admin.delete(each);
  await cluster.admin.apply(SOURCE);
});

function shell(old = authFile(OLD)) {
  const values = JSON.stringify({ openshift: false, pullSecret: { source: SOURCE.metadata } });
  const { sh, ...rest } = adminShell(cluster, { 'old.json': old, 'values.json': values });
  return {
    ...rest,
    sh: (command, options) => sh(command, { env: { MORE_FLAGS: '--values values.json' }, ...options }),
  };
}

async function trace(flags = '', old) {
  const { code, stdout, stderr } = await shell(old).sh(`pullguard trace old.json -o json ${flags}`);
  expect(stdout + stderr).not.toContain(TOKEN);
  return { code, ...JSON.parse(stdout) };
}

const namesOf = (holders) => holders.map(({ name }) => name).sort();
const configMap = (name, data, more) => object('v1', 'ConfigMap', `apps/${name}`, { data, ...more });
const podSpec = (container) => ({
  restartPolicy: 'Never',
  containers: [{ name: 'app', image: 'app', ...container }],
});
const WITH_TOKEN = podSpec({ env: [{ name: 'PW', value: TOKEN }] });
const pod = (name, phase) => object('v1', 'Pod', `apps/${name}`, { spec: WITH_TOKEN, status: { phase } });

test('the last line says how many objects of how many kinds were searched', async () => {
  const { code, reason, searched } = await trace();
  expect([code, reason]).toEqual([
    0,
    expect.stringContaining(`Searched ${searched.objects} objects of ${searched.kinds} kinds.`),
  ]);
  const { stdout } = await shell().sh('oc api-resources --verbs=list -o name');
  expect(searched.kinds + searched.passedOver.length).toBe(stdout.trim().split('\n').length);
});

test.each([
  [
    'trace-outside-secret-data',
    { holders: [{ name: 'Pod apps/refresher' }], notes: [{ name: 'apps/patched', state: 'manifest' }] },
  ],
  ['trace-reformatted-key', { holders: [{ name: 'apps/hub-values' }, { name: 'apps/one-line' }] }],
  ['identity-token', { holders: [{ name: 'apps/from-az-login' }] }],
  [
    'copy-kept-by-another-tool',
    {
      holders: [
        { name: 'apps/cloned', state: 'Kyverno', fix: expect.stringContaining('change apps/origin') },
        { name: 'apps/mirrored', state: 'Reflector', fix: expect.stringContaining('change apps/origin') },
        { name: 'apps/origin', state: 'hand-made' },
      ],
    },
  ],
])('%s is found', async (name, expected) => {
  const folder = fileURLToPath(new URL(`../fixtures/trace/${name}/`, import.meta.url));
  await given(...loadManifests(`${folder}seed.yaml`));
  expect(await trace('', readFileSync(`${folder}old.json`))).toMatchObject({ code: 1, ...expected });
});

test('it is found in any kind, and in any field', async () => {
  const template = { spec: podSpec({ args: [`podman login -p${TOKEN}`] }) };
  await given(
    configMap('script', { run: `echo ${TOKEN}` }),
    configMap('binary', {}, { binaryData: { any: Buffer.from(TOKEN, 'utf16le').toString('base64') } }),
    object('v1', 'ServiceAccount', 'apps/noted', { metadata: { annotations: { note: base64(TOKEN) } } }),
    object('batch/v1', 'CronJob', 'apps/nightly', {
      spec: { schedule: '@daily', jobTemplate: { spec: { template } } },
    }),
    object('example.com/v1', 'Widget', 'apps/unheard-of', { spec: { files: [{ content: authFile(OLD) }] } }),
    configMap(TOKEN, { [TOKEN]: '' }),
  );
  const { code, holders } = await trace();
  expect([code, holders.map(({ name, detail }) => [name, detail])]).toEqual([
    1,
    [
      ['ConfigMap apps/binary', 'in binaryData.any'],
      ['ConfigMap apps/(withheld)', 'in metadata.name, data'],
      ['ConfigMap apps/script', 'in data.run'],
      ['CronJob apps/nightly', expect.stringContaining('spec.jobTemplate')],
      ['ServiceAccount apps/noted', 'in metadata.annotations.note'],
      ['Widget apps/unheard-of', 'in spec.files[0].content'],
    ],
  ]);
});

test('a relic is listed, and holds up nothing', async () => {
  const replicaSet = (name, replicas) => {
    const { spec, ...rest } = workload('ReplicaSet', `apps/${name}`);
    return {
      ...rest,
      spec: {
        ...spec,
        replicas,
        template: { ...spec.template, spec: { ...WITH_TOKEN, restartPolicy: undefined } },
      },
    };
  };
  await given(replicaSet('old', 0), pod('done', 'Succeeded'));
  const found = await trace();
  expect([found.code, namesOf(found.notes)]).toEqual([0, ['Pod apps/done', 'ReplicaSet apps/old']]);
  await given(replicaSet('new', 1), pod('running', 'Running'));
  expect(namesOf((await trace()).holders)).toEqual(['Pod apps/running', 'ReplicaSet apps/new']);
});

test("a tenant's bomb is named, the search goes on, and the printed --ignore accepts it", async () => {
  const packed = (name, bytes) =>
    object('v1', 'Secret', `apps/${name}`, { data: { any: gzipSync(bytes).toString('base64') } });
  await given(
    packed('a-bomb', Buffer.alloc(63_000_000, 'a')),
    packed('letters', Buffer.alloc(16_000_000, 'a')),
  );
  const { code, notChecked } = await trace();
  expect([code, namesOf(notChecked)]).toEqual([2, ['apps/a-bomb']]);
  const [ignore] = /--ignore .*/.exec(notChecked[0].fix);
  expect(await trace(ignore)).toMatchObject({ code: 0, ignored: ['Secret/apps/a-bomb'] });
  await given(secret('apps/z-copy', OLD));
  expect(await trace(ignore)).toMatchObject({ code: 1, holders: [{ name: 'apps/z-copy' }] });
});

test('an object that is nested without end is searched, and one with many bombs is named', async () => {
  const path = '/apis/example.com/v1/namespaces/apps/widgets';
  const widget = object('example.com/v1', 'Widget', 'apps/deep');
  made.push(widget);
  const body = JSON.stringify({ ...widget, spec: { deep: 0 } }).replace(
    ':0',
    `:${'['.repeat(9000)}"${TOKEN}"${']'.repeat(9000)}`,
  );
  expect((await shell().sh(`oc create --raw ${path} -f -`, { input: body })).code).toBe(0);
  const bomb = gzipSync(gzipSync('%41'.repeat(5_000_000))).toString('base64');
  const annotations = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`a${index}`, bomb]));
  await given(configMap('bombs', {}, { metadata: { annotations } }));
  const { holders, notChecked } = await trace();
  expect([holders, notChecked].map(namesOf)).toEqual([['Widget apps/deep'], ['ConfigMap apps/bombs']]);
});

test('small objects that are followed by large ones are searched to the end', async () => {
  const small = Array.from({ length: 12 }, (_, index) => configMap(`a-${index}`, {}));
  const large = Array.from({ length: 16 }, (_, index) =>
    configMap(`b-${index}`, { any: '. '.repeat(500_000) }),
  );
  await given(...small, ...large, configMap('c', { any: TOKEN }));
  expect(await trace()).toMatchObject({ code: 1, holders: [{ name: 'ConfigMap apps/c' }], notChecked: [] });
});

test('a kind that may not be listed gives "cannot tell", unless it is ignored', async () => {
  const as = `--kubeconfig ${await readerKubeconfig(cluster, { except: 'widgets' })}`;
  expect(await trace(as)).toMatchObject({
    code: 2,
    reason: expect.stringMatching(/widgets\.example\.com.*403/),
  });
  expect(await trace(`${as} --ignore Widget`)).toMatchObject({
    code: 0,
    reason: expect.stringContaining('without Widget, which you chose'),
  });
});

test('so does an API group that is down', async () => {
  const spec = {
    group: 'down.example.com',
    version: 'v1',
    groupPriorityMinimum: 1,
    versionPriority: 1,
    insecureSkipTLSVerify: true,
    service: { namespace: 'apps', name: 'absent' },
  };
  await given(object('apiregistration.k8s.io/v1', 'APIService', 'v1.down.example.com', { spec }));
  await eventually(async () =>
    expect(await trace()).toMatchObject({ code: 2, notChecked: [{ kind: 'down.example.com' }] }),
  );
  expect(await trace('--ignore down.example.com')).toMatchObject({ code: 0 });
});

test('the source cannot be ignored, and is no holder for having the old password and more', async () => {
  await given(secret('infra/registry', { 'harbor.example.com': `robot$ci:${TOKEN}!` }));
  expect(await trace()).toMatchObject({ code: 0 });
  await given(
    secret('infra/registry', {
      'harbor.example.com': 'a:b',
      'harbor.example.com/team': OLD['harbor.example.com'],
    }),
  );
  expect(await trace('--ignore secrets')).toMatchObject({ code: 1, holders: [{ state: 'the source' }] });
});

test('adoption is offered only where it loses nothing, and nobody else writes', async () => {
  const noted = (name, annotations) => secret(`apps/${name}`, OLD, { metadata: { annotations } });
  await given(
    secret('apps/plain', OLD),
    secret('apps/with-its-own', { ...OLD, 'team.example.com': 'team:own' }),
    secret('apps/mounted', OLD),
    object('v1', 'Pod', 'apps/kaniko', {
      spec: { ...podSpec(), volumes: [{ name: 'a', secret: { secretName: 'mounted' } }] },
    }),
    secret(`${MCO}/push`, OLD),
    machineOSConfig('worker', 'harbor.example.com/os/worker:1', 'push'),
    secret('apps/nightly', OLD),
    object('batch/v1', 'CronJob', 'apps/build', {
      spec: {
        schedule: '@daily',
        jobTemplate: {
          spec: { template: { spec: podSpec({ envFrom: [{ secretRef: { name: 'nightly' } }] }) } },
        },
      },
    }),
    noted('helm', { 'meta.helm.sh/release-name': 'shop' }),
    noted('replicator', { 'replicator.v1.mittwald.de/replicate-from': 'apps/plain' }),
    noted('secretgen', { 'secretgen.carvel.dev/image-pull-secret': '' }),
  );
  const { holders } = await trace();
  expect(namesOf(holders.filter(({ adopt, fix }) => adopt ?? fix.includes('adopt')))).toEqual(['apps/plain']);
  expect(Object.fromEntries(holders.map(({ name, fix }) => [name.split('/')[1], fix]))).toMatchObject({
    helm: expect.stringContaining('the release shop'),
    replicator: 'Replicator keeps it: change apps/plain',
    secretgen: expect.stringContaining('secretgen keeps it'),
    push: expect.stringContaining('may push'),
    'with-its-own': expect.stringContaining('keep its other entries'),
  });
});

test('--wait-timeout ends the wait, and the answer is then no', async () => {
  await given(configMap('stays', { any: TOKEN }));
  expect(await trace('--wait-timeout 1s')).toMatchObject({
    code: 1,
    holders: [{ name: 'ConfigMap apps/stays' }],
  });
});

test('--wait ends only when a whole search finds nothing', async () => {
  const { sh, read } = shell();
  await given(configMap('first', { any: TOKEN }));
  const waiting = sh('pullguard trace old.json --wait > out');
  await eventually(() => expect(read('out')).toContain('Do not revoke yet'), 15_000);
  await given(configMap('second', { any: TOKEN }));
  await given(configMap('first', { any: '' }));
  await eventually(() => expect(read('out')).toMatch(/waiting +ConfigMap apps\/second/), 15_000);
  await given(configMap('second', { any: '' }));
  expect((await waiting).code).toBe(0);
});
