/** An hour after a rotation. Each file of fixtures/nodes is base.yaml with one difference. */
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { MCO_API, nextSecond, setInstances } from '../../lab/machines.ts';
import { applyAll, loadManifests } from '../../lab/manifests.ts';
import {
  authFile,
  awsMachinePool,
  bootstrapSecret,
  globalSecret,
  KEY,
  machinePool,
  namespace,
  object,
  secret,
} from '../support/fixtures.js';
import { crdsWithMachines, eventually, must, useLab } from '../support/lab.js';
import * as make from '../support/machines.js';
import { adminShell, pullguard } from '../support/programs.js';
import { readerKubeconfig } from '../support/users.js';

const pathOf = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
const OLD_FILE = pathOf('nodes/old.json');
const POOL = object(MCO_API, 'MachineConfigPool', 'worker');
const load = (name) =>
  loadManifests(pathOf(`nodes/${name}.yaml`)).filter(({ kind }) => kind !== 'CustomResourceDefinition');
const idOf = ({ apiVersion, kind, metadata }) => [apiVersion, kind, metadata.namespace, metadata.name].join();
const BASE = load('base');

const cluster = useLab({
  seed: [...BASE, namespace('capi'), namespace('spoke')],
  crds: crdsWithMachines(),
  values: { machinePools: { namespaces: ['capi'], settleSeconds: 1 } },
});

let made = [];
function given(...objects) {
  made.push(...objects.flat());
  return applyAll(cluster.admin, objects.flat());
}

async function setUpdated(at) {
  const conditions = [
    { type: 'Updated', status: 'True', lastTransitionTime: new Date(at).toISOString().replace(/\.\d+/, '') },
  ];
  must(await cluster.admin.patch(POOL, { status: { conditions } }, { subresource: 'status' }));
}
const anHourAgo = () => setUpdated(Date.now() - 3_600_000);
const givenCase = async (name) => {
  await given(
    load(name).filter((each) => !BASE.some((other) => JSON.stringify(other) === JSON.stringify(each))),
  );
  if (name !== 'cordoned') await anHourAgo();
};

beforeEach(anHourAgo);
afterEach(async () => {
  const changed = made.splice(0);
  for (const each of changed) await cluster.admin.delete(each);
  await applyAll(
    cluster.admin,
    BASE.filter((each) => changed.some((other) => idOf(other) === idOf(each))),
  );
});

async function run(args, kubeconfig = cluster.lab.plane.kubeconfig) {
  const { code, stdout } = await pullguard([...args, '--kubeconfig', kubeconfig]);
  expect(stdout).not.toMatch(/(OLD|NEW)(QUAY|MIRROR)TOKEN/);
  return { code, stdout, ...(args.includes('json') && JSON.parse(stdout)) };
}
const both = (kubeconfig) => Promise.all([run(['status'], kubeconfig), run(['trace', OLD_FILE], kubeconfig)]);
const trace = () => run(['trace', OLD_FILE, '-o', 'json']);
const says = (code, pattern) => ({ code, stdout: expect.stringMatching(pattern) });

test('both commands say how many machines they accounted for, and list them in JSON', async () => {
  // The third is the lab's own.
  const counted = says(0, /Accounted for 3 of 3 machines\.\n$/);
  await eventually(async () => expect(await both()).toMatchObject([counted, counted]), 15_000);
  for (const { machines } of [await run(['status', '-o', 'json']), await trace()]) {
    expect(machines).toMatchObject([
      { name: 'node lab', state: 'not concerned' },
      {
        name: 'node w1',
        state: 'current',
        objects: ['Node w1'],
        evidence: expect.stringContaining('rendered-worker-new'),
      },
      { name: 'node w2', state: 'current' },
    ]);
  }
});

test.each([
  ['no-pool', says(1, /node infra-0: .*rendered-worker-old[^]*give it a pool/)],
  ['windows', says(2, /node win-0: .*mirror\.example\.test/)],
  ['cordoned', says(1, /stopped +pool worker: .*node w2 is cordoned.*\n.*oc adm uncordon w2/)],
])('both commands name what is wrong in %s.yaml', async (name, expected) => {
  await givenCase(name);
  expect(await both()).toMatchObject([expected, expected]);
});

test('the preview names a cordoned node, and the printed fix frees its pool', async () => {
  await givenCase('cordoned');
  const { sh } = adminShell(cluster, { 'new.json': authFile({ 'quay.io': 'a:b' }) });
  const preview = () => sh('pullguard rotate new.json --dry-run --no-verify');
  const { code, stdout } = await preview();
  expect([code, stdout]).toEqual([0, expect.stringMatching(/\[pools-stopped\] .*node w2 is cordoned/)]);
  expect((await sh(/oc adm .*/.exec(stdout)[0])).code).toBe(0);
  expect((await preview()).stdout).not.toContain('pools-stopped');
});

test('trace names a pool that has the credential in another file', async () => {
  await givenCase('other-file');
  expect(await run(['trace', OLD_FILE])).toMatchObject(
    says(1, /pool worker: .*\/root\/\.docker\/config\.json/),
  );
});

test.each([
  ['telemeter', /operator +openshift-monitoring\/telemeter-client.*\n.*wait for the monitoring operator/],
  [
    'failed-build',
    /build +openshift-machine-config-operator\/base-worker-1a2b.*\n.*delete the MachineOSBuild/,
  ],
])('trace says who keeps the secret in %s.yaml', async (name, pattern) => {
  await givenCase(name);
  expect(await run(['trace', OLD_FILE])).toMatchObject(says(1, pattern));
});

test('--ignore accepts a machine that is unknown, and the answer says so', async () => {
  await givenCase('windows');
  expect(await run(['trace', OLD_FILE, '--ignore', 'node/win-0'])).toMatchObject(
    says(0, /without node\/win-0, which you chose to ignore/),
  );
});

test('a cluster with an InternalReleaseImage is safe, and its mirrors draw no warning', async () => {
  await givenCase('internal-release-image');
  const [status, traced] = await both();
  expect([status.code, traced.code, status.stdout]).toEqual([
    0,
    0,
    expect.not.stringMatching(/22625|warning/),
  ]);
});

test('a Machine holds up the revocation until it has a Node, unless it was made after its pool caught up', async () => {
  await givenCase('booting-machine');
  expect(await trace()).toMatchObject({ code: 0 });
  await nextSecond();
  await setUpdated(Date.now());
  const named = { name: 'machine openshift-machine-api/worker-c', state: 'booting' };
  expect((await trace()).holders).toMatchObject([{ kind: 'KubeletCache' }, named]);
  const linked = { status: { nodeRef: { name: 'w2' } } };
  must(await cluster.admin.patch(make.machine('worker-c'), linked, { subresource: 'status' }));
  expect((await trace()).holders).toMatchObject([{ kind: 'KubeletCache' }]);
});

test('a provisioned host with no Node holds it up, and hosts in one state share a row', async () => {
  const recorded = JSON.parse(readFileSync(pathOf('bare-metal/host-provisioned.json')));
  const operationHistory = { provision: { start: make.ago(90), end: make.ago(80) } };
  const named = (name) => ({
    ...recorded,
    metadata: { namespace: recorded.metadata.namespace, name },
    status: { ...recorded.status, operationHistory },
  });
  await given(named('h1'), named('h2'));
  const expected = says(1, /booting +host openshift-machine-api\/h1, host openshift-machine-api\/h2: /);
  expect(await both()).toMatchObject([expected, expected]);
});

test('a pending request holds it up, by the name that it asks for, until it is denied', async () => {
  await setUpdated(Date.now() - 600_000);
  const pem = readFileSync(pathOf('nodes/join-request.pem'), 'utf8');
  await given(make.joinRequest('csr-abcde', undefined, { pem }));
  const expected = says(1, /booting +upi-3\.example\.com \(CSR csr-abcde\)/);
  expect(await both()).toMatchObject([expected, expected]);
  expect((await adminShell(cluster).sh('oc adm certificate deny csr-abcde')).code).toBe(0);
  expect(await trace()).toMatchObject({ code: 0 });
});

test("an InfraEnv's host that booted before its secret was renewed keeps the answer from being yes", async () => {
  await given(
    secret('spoke/pull', await cluster.source()),
    make.infraEnv('spoke/env', 'pull'),
    make.discoveryHost('spoke/h', 'env', 90),
  );
  const expected = says(2, /host spoke\/h: it has booted the ISO of InfraEnv spoke\/env/);
  expect(await both()).toMatchObject([expected, expected]);
});

const bootstrap = (ref, token) =>
  bootstrapSecret(
    ref,
    `#cloud-config\nwrite_files:\n- path: /a\n  content: "mirror.example.test: {username: mirror, password: ${token}MIRRORTOKEN0123456789}"\n`,
  );

test("a pool's instances hold it up until they are replaced", async () => {
  const pool = machinePool('capi/workers');
  const withInstances = (...ids) => setInstances(cluster.admin, pool, ids);
  await given(bootstrap('capi/workers', 'OLD'), awsMachinePool('capi/workers'), pool);
  await withInstances('i-1', 'i-2');
  await eventually(() => expect(cluster.log({ action: 'bootstrap-recorded' })).toHaveLength(1));
  await given(bootstrap('capi/workers', 'NEW'));
  await eventually(() => expect(cluster.log({ action: 'pool-rolled' })).toHaveLength(1));
  expect(await run(['trace', OLD_FILE])).toMatchObject(
    says(1, /pool capi\/workers: .*instance i-1, instance i-2/),
  );
  await withInstances('i-3', 'i-2');
  expect(await run(['trace', OLD_FILE])).toMatchObject(says(1, /: (for [^;]*; )?instance i-2 booted/));
  await withInstances('i-3', 'i-4');
  await eventually(async () =>
    expect(await trace()).toMatchObject({ code: 0, reason: expect.stringContaining('5 of 5') }),
  );
});

test('a Machine whose bootstrap Secret has it is named, and editing that Secret does not clear it', async () => {
  await given(make.capiMachine('capi/md-0', 'md-0', 'aws:///i-0'), bootstrap('capi/md-0', 'OLD'));
  const old = says(1, /machine capi\/md-0: .*its bootstrap data has an old credential/);
  expect(await both()).toMatchObject([old, old]);
  await nextSecond();
  await given(bootstrap('capi/md-0', 'NEW'));
  const edited = says(2, /machine capi\/md-0: .*written again/);
  expect(await both()).toMatchObject([edited, edited]);
});

test("status knows a Machine that has the source's earlier user, and leaves alone one that has a user of its own", async () => {
  const source = await cluster.read(globalSecret());
  const withUser = (user) => {
    const { auths } = JSON.parse(atob(source.data[KEY]));
    auths['mirror.example.test'] = { auth: btoa(`${user}:the-token-of-${user}`) };
    return cluster.admin.patch(globalSecret(), { data: { [KEY]: btoa(JSON.stringify({ auths })) } });
  };
  const machineOf = (name, content) => [
    make.capiMachine(`capi/${name}`, name, `aws:///${name}`),
    bootstrapSecret(`capi/${name}`, `#cloud-config\nwrite_files:\n- path: /a\n  content: ${content}\n`),
  ];
  const fileOf = (user) => btoa(authFile({ 'mirror.example.test': `${user}:the-token-of-${user}` }));
  must(await withUser('acme+first'));
  must(await cluster.admin.patch(globalSecret(), { data: source.data }));
  await given(
    machineOf('file', fileOf('acme+first')),
    machineOf('toml', `'[registry."mirror.example.test".auth] password = "the-token-of-acme+first"'`),
    machineOf('own', fileOf('acme+other')),
  );
  await eventually(async () => {
    const { machines } = JSON.parse((await run(['status', '-o', 'json'])).stdout);
    const states = machines
      .filter(({ name }) => name.includes('capi/'))
      .map(({ name, state }) => [name, state]);
    expect(Object.fromEntries(states)).toEqual({
      'machine capi/file': 'old',
      'machine capi/toml': 'old',
      'machine capi/own': 'not concerned',
    });
  });
});

test('on a hosted cluster neither command can tell', async () => {
  const infrastructure = BASE.find(({ kind }) => kind === 'Infrastructure');
  await given({ ...infrastructure, status: { controlPlaneTopology: 'External' } });
  made.push(POOL);
  must(await cluster.admin.delete(POOL));
  const expected = says(2, /node w1, node w2: .*management cluster/);
  expect(await both()).toMatchObject([expected, expected]);
});

test.each(['nodes', 'machines', 'machinepools', 'baremetalhosts', 'certificatesigningrequests'])(
  'neither can tell for a user who may not list %s',
  async (except) => {
    const expected = says(2, /Cannot tell.*403/);
    expect(await both(await readerKubeconfig(cluster, { except }))).toMatchObject([expected, expected]);
  },
);
