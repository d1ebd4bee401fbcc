/** Clusters in which the pull secret was rotated a day ago, and the pools took it within ten minutes. */
import * as fc from 'fast-check';
import { renderedConfig } from '../../lab/machines.ts';
import { machinesLeftBehind } from '../../src/features/machines/warnings.ts';
import { readMachinesForStatus } from '../../src/features/machines/status.ts';
import { entriesOf } from '../../src/core/credentials/auth-file.ts';
import { digesterFor } from '../../src/core/digest.ts';
import { withPasswords } from '../../src/features/history/passwords.ts';
import { readStatus } from '../../src/features/status/status.ts';
import { concludeTrace, traceCredentials } from '../../src/features/trace/trace.ts';
import {
  authFile,
  bootstrapSecret,
  globalSecret,
  host,
  hostIn,
  imageServicePod,
  MACHINE_API,
  machinePool,
  mirrorSet,
  object,
  secret,
} from '../support/fixtures.js';
import * as make from '../support/machines.js';
import { factsWith, settingsWith } from '../support/rules.js';
import { forAll } from '../support/seeded.js';

const { DAY, madeAgo, node, machine, pool, provisionedHost, joinRequest } = make;
const logins = (token) => ({ 'quay.io': `robot:${token}`, 'mirror.example.com': `mirror:m-${token}` });
const [OLD_TOKEN, NEW_TOKEN] = ['the-token-that-has-leaked', 'the-token-that-replaces-it'];
const [OLD, NEW] = [logins(OLD_TOKEN), logins(NEW_TOKEN)];
const mirrors = [{ source: 'vendor.example.com', mirror: 'mirror.example.com/vendor' }];
const rendered = (content, minutes, more) =>
  madeAgo(minutes, renderedConfig('worker', authFile(content), { mirrors, ...more }));
const [OLD_CONFIG, NEW_CONFIG, NO_MIRRORS] = [
  rendered(OLD, 30 * DAY),
  rendered(NEW, DAY),
  rendered(NEW, DAY, { mirrors: [] }),
];
const [LONG_AGO, BEFORE, CAUGHT_UP] = [30 * DAY, DAY + 5, DAY - 10];

const joined = (name, config = NEW_CONFIG, options) => madeAgo(LONG_AGO, node(name, config, options));
const BASE = [
  madeAgo(LONG_AGO, globalSecret(NEW), DAY),
  mirrorSet('vendor', mirrors[0].source, [mirrors[0].mirror]),
  OLD_CONFIG,
  NEW_CONFIG,
  NO_MIRRORS,
  pool('master', NEW_CONFIG, { updatedAgo: CAUGHT_UP }),
  joined('master-0', NEW_CONFIG, { role: 'master' }),
  pool('worker', NEW_CONFIG, { updatedAgo: CAUGHT_UP }),
];
const WORKER = joined('worker-0', NEW_CONFIG, { reportedAgo: CAUGHT_UP });

function contextWith(objects, values = {}) {
  const facts = factsWith([...BASE, ...objects], { without: ['Provisioning'] });
  const api = {
    live: () => facts,
    scan: async (scope, visit) => (await facts.list(scope)).forEach(visit),
    serverTime: async () => make.NOW,
    serverVersion: async () => 'v1.34.0',
  };
  const settings = settingsWith(values);
  const installation = {
    state: 'absent',
    whyIdle: 'is not installed',
    namespace: 'pullguard',
    settings,
    notChecked: [],
  };
  return { server: 'lab', api, facts, settings, installation, notChecked: [] };
}

/** Only the source is searched, so that a Secret with the old credential does not answer for its machine. */
const traceIn = (context) => traceCredentials(context, { old: entriesOf(globalSecret(OLD)), suspects: [] });

async function answersIn(objects, values) {
  const context = contextWith(objects, values);
  return [(await readStatus(context)).conclusion.answer, concludeTrace(await traceIn(context)).answer];
}

const data = (token) =>
  `#cloud-config\nwrite_files:\n- content: |\n    quay.io: {username: robot, password: ${token}}\n`;
const withData = (id, value, writtenAgo = LONG_AGO) =>
  madeAgo(LONG_AGO, bootstrapSecret(`capi/${id}`, value), writtenAgo);
const capi = (id, ...data) => [
  madeAgo(LONG_AGO, make.capiMachine(`capi/${id}`, id, `aws:///${id}`)),
  withData(id, ...data),
];
function instance(id, ...data) {
  const { spec, ...rest } = machinePool(`capi/${id}`);
  const listed = {
    ...rest,
    metadata: { namespace: 'capi', name: id },
    spec: { ...spec, replicas: 1, providerIDList: [`aws:///${id}`] },
  };
  return [madeAgo(LONG_AGO, listed), withData(id, ...data)];
}
const discovery = (id, content, writtenAgo, ...rest) => [
  make.discoveryHost(`spoke/${id}`, id, ...rest),
  make.infraEnv(`spoke/${id}`, id),
  madeAgo(LONG_AGO, secret(`spoke/${id}`, content), writtenAgo),
];
const consumerRef = (name, kind = 'Machine', namespace = MACHINE_API) => ({
  consumerRef: { kind, namespace, name },
});
const DETACHED = { 'baremetalhost.metal3.io/detached': '' };
const POINTER = JSON.stringify({
  ignition: { config: { merge: [{ source: 'https://ignition.example.com' }] } },
});

/** Each is one machine: its objects, and what it is to `status` and, if that differs, to `trace`. */
// prettier-ignore
const KINDS = [
  ['a node', (id) => [joined(id)], 'current'],
  ['a node with its Machine and its host', (id) => [joined(id), madeAgo(LONG_AGO, machine(id, { node: id })), provisionedHost(`h-${id}`, LONG_AGO, consumerRef(id))], 'current'],
  ['a node whose host only its providerID names', (id) => [joined(id, NEW_CONFIG, { spec: { providerID: `baremetalhost:///${MACHINE_API}/h-${id}/uid` } }), provisionedHost(`h-${id}`, LONG_AGO)], 'current'],
  ['a node whose host only its hostname names', (id) => [joined(id), provisionedHost(`h-${id}`, LONG_AGO, {}, { hardware: { hostname: id } })], 'current'],
  ['a node whose Machine never got its nodeRef', (id) => [joined(id), madeAgo(LONG_AGO, machine(`m-${id}`, { addresses: [{ address: id }] }))], 'current'],
  ['a node that is down', (id) => [joined(id, NEW_CONFIG, { ready: 'Unknown' }), provisionedHost(id, BEFORE)], 'current'],
  ['a node whose Machine only their host links to it', (id) => [joined(id), madeAgo(LONG_AGO, machine(`m-${id}`)), host(id, consumerRef(`m-${id}`), { status: hostIn('unmanaged') })], 'current'],
  ['a node whose Machine spells its providerID otherwise', (id) => [joined(id, NEW_CONFIG, { spec: { providerID: `a:///${id}` } }), madeAgo(LONG_AGO, machine(id, { node: id, providerID: `A:///${id}` }))], 'current'],
  ['a node with a long name, whose host has the short one', (id) => [joined(`${id}.example.com`), provisionedHost(id, LONG_AGO)], 'current'],
  ['a Cluster API Machine that waited an hour for its data', (id) => [{ ...capi(id, '')[0], status: { conditions: [{ type: 'BootstrapConfigReady', lastTransitionTime: make.ago(LONG_AGO - 60) }] } }, madeAgo(LONG_AGO - 60, bootstrapSecret(`capi/${id}`, data(NEW_TOKEN)))], 'current'],
  ['a Machine that its provider bootstraps', (id) => [make.capiMachine(`capi/${id}`, '', `aws:///${id}`)], 'not concerned'],
  ['a host that an image-based install took over', (id) => [host(`spoke/${id}`, {}, { metadata: { annotations: DETACHED }, status: hostIn('externally provisioned') })], 'not concerned'],
  ['a request that was denied, and its repeat', (id) => [madeAgo(BEFORE, joinRequest(id, id, { conditions: [{ type: 'Denied' }] })), madeAgo(1, joinRequest(`${id}-2`, id))], 'old'],
  ['a detached host whose Agent is still installing', (id) => [...discovery(id, NEW, 5, 20, { annotations: DETACHED, state: 'provisioned' }), make.agent(`spoke/a-${id}`, id, 'False', id)], 'unknown'],
  ['a host that was created detached, and booted an old ISO', (id) => discovery(id, OLD, LONG_AGO, 20, { annotations: DETACHED, state: 'inspecting' }), 'old'],
  ['an Agent whose ISO was booted by hand', (id) => [...discovery(id, NEW, 5, 20).slice(1), make.agent(`spoke/a-${id}`, id, 'False')], 'unknown'],
  ['an Agent that is installed, with its host', (id) => [...discovery(id, NEW, 5, 20), make.agent(`spoke/a-${id}`, id, 'True', id)], 'not concerned'],
  ['a node with a request that was left pending', (id) => [joined(id), madeAgo(600, joinRequest(id, id))], 'current'],
  ['a node in no pool that has the new credential', (id) => [joined(id, NEW_CONFIG, { role: 'other' })], 'current'],
  ['a node that was made and joined just now', (id) => [madeAgo(2, node(id, NEW_CONFIG, { reportedAgo: 1 })), madeAgo(9, machine(id, { node: id }))], 'current'],
  ['a node that has joined, and not reported yet', (id) => [madeAgo(1, node(id)), madeAgo(9, machine(id, { node: id }))], 'current'],
  ['a Machine that was made just now', (id) => [madeAgo(1, machine(id))], 'current'],
  ['a host that was provisioned just now', (id) => [provisionedHost(id, 9)], 'current'],
  ['a first request from just now', (id) => [madeAgo(1, joinRequest(id, id))], 'current'],
  ['a Windows node that was made since', (id) => [madeAgo(60, make.windowsNode(id))], 'current'],
  ['a Cluster API Machine with the new credential', (id) => capi(id, data(NEW_TOKEN)), 'current'],
  ['a host that booted a new discovery ISO', (id) => discovery(id, NEW, DAY, 60), 'current'],
  ['a spare host', (id) => [host(id, {}, { status: hostIn('available') })], 'not concerned'],
  ['a host whose inspection failed', (id) => [host(id, {}, { status: { ...hostIn('inspecting'), operationalStatus: 'error' } })], 'not concerned'],
  ['a Machine that found no host', (id) => [madeAgo(LONG_AGO, machine(id, { phase: 'Provisioning', conditions: [{ type: 'InstanceExists', status: 'False' }] }))], 'not concerned'],
  ['a Machine that failed before it had an instance', (id) => [madeAgo(LONG_AGO, machine(id, { phase: 'Failed' }))], 'not concerned'],
  ['a Cluster API Machine with no credential', (id) => capi(id, '#cloud-config\n'), 'not concerned'],
  ["a Cluster API Machine's host", (id) => [...capi(id, '#cloud-config\n'), provisionedHost(`capi/h-${id}`, LONG_AGO, consumerRef(id, 'Metal3Machine', 'capi'))], 'not concerned'],
  ['a pool instance with no credential', (id) => instance(id, '#cloud-config\n', 5), 'not concerned'],
  ['a discovery host that is off', (id) => discovery(id, NEW, DAY, LONG_AGO, { poweredOn: false }), 'not concerned'],
  ['a host that was installed into another cluster', (id) => discovery(id, NEW, DAY, LONG_AGO, { annotations: DETACHED, state: 'provisioned' }), 'not concerned'],
  ['a node with the old credential', (id) => [joined(id, OLD_CONFIG)], 'old'],
  ['a node in no pool with the old credential', (id) => [joined(id, OLD_CONFIG, { role: 'other' })], 'old'],
  ['a node without the mirrors', (id) => [joined(id, NO_MIRRORS)], 'old', 'current'],
  ['a Machine in its first boot', (id) => [madeAgo(BEFORE, machine(id))], 'old'],
  ['a Machine that was made while its pool caught up', (id) => [madeAgo(DAY - 1, machine(id))], 'old'],
  ['a Machine whose Node is gone', (id) => [madeAgo(BEFORE, machine(id, { node: id }))], 'old'],
  ['a Machine in its first boot that has asked to join', (id) => [madeAgo(BEFORE, machine(`m-${id}`, { addresses: [{ address: id }] })), madeAgo(1, joinRequest(id, id))], 'old'],
  ['a provisioned host in its first boot', (id) => [provisionedHost(id, BEFORE)], 'old'],
  ['a host that was installed again, beside its dead Node', (id) => [joined(id, NEW_CONFIG, { ready: 'Unknown', readyAgo: 2 * DAY }), provisionedHost(id, BEFORE)], 'old'],
  ['a request that has been pending for a day, and its repeat', (id) => [madeAgo(DAY - 45, joinRequest(id, id)), madeAgo(1, joinRequest(`${id}-2`, id))], 'old'],
  ['a request that is approved, with no Node yet', (id) => [madeAgo(DAY - 20, joinRequest(id, id, { conditions: [{ type: 'Approved' }] }))], 'old'],
  ['a request that cannot be parsed', (id) => [madeAgo(BEFORE, joinRequest(id, id, { pem: '?' }))], 'old'],
  ['a Cluster API Machine with the old credential', (id) => capi(id, data(OLD_TOKEN)), 'old'],
  ['a Cluster API Machine with an old auth file', (id) => capi(id, `#cloud-config\ncontent: ${btoa(authFile(OLD))}\n`), 'old'],
  ['a pool instance with the old credential', (id) => instance(id, data(OLD_TOKEN)), 'old'],
  ['a host with the old credential in user data of its own', (id) => [provisionedHost(`capi/${id}`, LONG_AGO, { customDeploy: undefined, userData: { name: id } }), withData(id, data(OLD_TOKEN))], 'old'],
  ['a host that booted a discovery ISO with the old credential', (id) => discovery(id, OLD, LONG_AGO, 60), 'old'],
  ['a host that booted a discovery ISO before its secret changed', (id) => discovery(id, NEW, DAY, BEFORE), 'unknown'],
  ['a discovery host without its InfraEnv', (id) => [make.discoveryHost(`spoke/${id}`, id, 60)], 'unknown'],
  ['a Windows node', (id) => [madeAgo(LONG_AGO, make.windowsNode(id))], 'unknown'],
  ['a node that reports nothing', (id) => [madeAgo(LONG_AGO, node(id))], 'unknown'],
  ['a node in no pool that reports nothing', (id) => [madeAgo(1, node(id, undefined, { role: 'other' })), madeAgo(2, joinRequest(id, id))], 'unknown'],
  ['a node whose configuration is gone', (id) => [joined(id, object('', '', 'gone'))], 'unknown'],
  ['a host that something else provisioned', (id) => [host(id, {}, { status: hostIn('externally provisioned') })], 'unknown'],
  ['a host in a state that nobody has heard of', (id) => [host(id, {}, { status: hostIn('levitating') })], 'unknown'],
  ["a host of another namespace that has a node's name", (id) => [provisionedHost(`${id}/master-0`, LONG_AGO, { customDeploy: undefined })], 'unknown'],
  ['a Cluster API Machine whose Secret is gone', (id) => capi(id, '').slice(0, 1), 'unknown'],
  ['a Cluster API Machine whose Secret was edited', (id) => capi(id, data(NEW_TOKEN), 60), 'unknown'],
  ['an instance of a pool that nobody rolls', (id) => instance(id, data(NEW_TOKEN), 60), 'unknown'],
  ['a Machine of a hosted cluster', (id) => capi(id, POINTER), 'not concerned', 'unknown'],
].map(([name, objects, status, trace = status]) => ({ name, objects, status, trace }));

test.each(KINDS)('$name is one machine, and is $status', async ({ objects, status, trace }) => {
  const context = contextWith([WORKER, ...objects('it')]);
  const statesIn = ({ machines }) =>
    machines.filter(({ name }) => !/^node (master|worker)-0$/.test(name)).map(({ state }) => state);
  expect(statesIn(await readMachinesForStatus(context))).toEqual([status]);
  expect(statesIn((await traceIn(context)).machines)).toEqual([trace]);
});

const answerFor = (states) =>
  states.includes('old') ? 'no' : states.includes('unknown') ? 'cannot tell' : 'yes';

test('any mix of machines gets yes if and only if none is old or unexplained, and each is counted once', () => {
  const healthy = KINDS.filter(({ status, trace }) => answerFor([status, trace]) === 'yes');
  const mixes = fc
    .tuple(
      fc.array(fc.constantFrom(...healthy), { maxLength: 12 }),
      fc.array(fc.constantFrom(...KINDS), { maxLength: 2 }),
    )
    .map((lists) => lists.flat())
    .chain((kinds) => {
      const objects = kinds.flatMap((kind, index) => kind.objects(`m${index}`));
      return fc.tuple(fc.constant(kinds), fc.shuffledSubarray(objects, { minLength: objects.length }));
    });
  return forAll(
    [mixes],
    async ([kinds, objects]) => {
      const context = contextWith([WORKER, ...objects]);
      const conclusions = {
        status: (await readStatus(context)).conclusion,
        trace: concludeTrace(await traceIn(context)),
      };
      for (const [command, { answer, reason }] of Object.entries(conclusions)) {
        const states = kinds.map((kind) => kind[command]);
        const known = states.filter((state) => state !== 'unknown').length;
        expect({ command, answer }).toEqual({ command, answer: answerFor(states) });
        expect(reason).toContain(`Accounted for ${known + 2} of ${states.length + 2} machines`);
      }
    },
    300,
  );
});

test('a machine that has an old credential never gets yes, whichever field of its objects is missing', async () => {
  const pathsIn = (value, path = []) =>
    Object.entries(value).flatMap(([key, inner]) => [
      [...path, key],
      ...(inner && typeof inner === 'object' ? pathsIn(inner, [...path, key]) : []),
    ]);
  // These say what the machine is, or are the evidence itself.
  const isEssence = (path) =>
    /^(kind|apiVersion|metadata|metadata\.(name|namespace|labels.*|creationTimestamp)|data.*|spec|status|spec\.(signerName|request|replicas)|status\.(provisioning|operationHistory).*)$/.test(
      path.join('.'),
    );
  const passing = [];
  for (const { name, objects } of KINDS.filter(({ trace }) => trace === 'old')) {
    const whole = JSON.parse(JSON.stringify(objects('it')));
    for (const [index, ...path] of pathsIn(whole).filter(
      ([, ...path]) => path.length > 0 && !isEssence(path),
    )) {
      const damaged = structuredClone(whole);
      const parent = path.slice(0, -1).reduce((value, key) => value[key], damaged[index]);
      if (Array.isArray(parent)) parent.splice(path.at(-1), 1);
      else delete parent[path.at(-1)];
      const { answer } = concludeTrace(await traceIn(contextWith([WORKER, ...damaged])));
      if (answer === 'yes') passing.push(`${name}: ${damaged[index].kind} ${path.join('.')}`);
    }
  }
  expect(passing).toEqual([]);
});

describe("after the source's user has changed too", () => {
  const KEY = Buffer.alloc(32, 7);
  const STATE = object('v1', 'Secret', 'pullguard/pullguard-state', {
    data: { key: KEY.toString('base64') },
  });
  const historyOf = (json) =>
    object('v1', 'ConfigMap', 'pullguard/pullguard-history', { data: { 'history.json': json } });
  const remembering = (earlier) => {
    const change = { before: { secret: globalSecret(earlier) }, after: globalSecret(NEW) };
    return historyOf(
      JSON.stringify(withPasswords({ version: 1, since: '', entries: [] }, change, digesterFor(KEY))),
    );
  };
  async function stateWith(history, text) {
    const { machines } = await readMachinesForStatus(
      contextWith([STATE, history, ...capi('it', `#cloud-config\n${text}\n`)]),
    );
    return machines.find(({ name }) => name === 'machine capi/it').state;
  }
  const fileOf = (logins) => `content: ${btoa(authFile(logins))}`;
  const googleKey = (key) =>
    JSON.stringify(
      {
        private_key: `-----BEGIN PRIVATE KEY-----\n${key.repeat(64)}\n-----END PRIVATE KEY-----\n`,
        client_email: 'puller@project.iam.gserviceaccount.com',
      },
      null,
      2,
    );

  test.each([
    ['acme+old', 'Z'.repeat(64)],
    ['|uhc-pool-abc', 'eyJhbGciOiJSUzUxMiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJlLW9uZQ'],
    ['tenancy/old@example.com', 'k3+Yw/0pQr7sTu9vWx1yZa2b=='],
    ['gitlab+deploy-token-1', 'gldt-a_bC-dE_fG-hI_jK-lM_n'],
  ])('the password of %s is known in any form', async (user, password) => {
    const history = remembering({ 'quay.io': `${user}:${password}` });
    for (const text of [
      fileOf({ 'quay.io': `${user}:${password}` }),
      `podman login -u '${user}' -p ${password} quay.io`,
      `crictl pull --creds ${user}:${password} quay.io/a/b`,
      `[registry."quay.io".auth]\n  username      = "${user}"\n  password      = "${password}"`,
    ]) {
      expect([text, await stateWith(history, text)]).toEqual([text, 'old']);
    }
  });

  // prettier-ignore
  test.each([
    ['a short login', 'admin:admin123', fileOf({ 'quay.io': 'admin:admin123' }), 'old'],
    ['a short login with separators in it', 'ci:p@ss=word', fileOf({ 'quay.io': 'ci:p@ss=word' }), 'old'],
    ['a Google key', `_json_key:${googleKey('a')}`, fileOf({ 'quay.io': `_json_key:${googleKey('a')}` }), 'old'],
    ['another key of that Google account', `_json_key:${googleKey('a')}`, fileOf({ 'quay.io': `_json_key:${googleKey('b')}` }), 'not concerned'],
    ['that user with a password of its own', `core:${OLD_TOKEN}`, fileOf({ 'quay.io': 'core:a-password-of-its-own' }), 'not concerned'],
    ["an operating system's user of that name", 'admin:admin123', 'user: admin\nimage: quay.io/a/b', 'not concerned'],
    ['a password that the source still has under another key', NEW['mirror.example.com'], fileOf(NEW), 'current'],
  ])('%s', async (_, earlier, text, state) => {
    expect(await stateWith(remembering({ 'quay.io': earlier }), text)).toBe(state);
  });

  test('a damaged history leaves open only what it would have told', async () => {
    const texts = [fileOf({ 'quay.io': 'other:password' }), fileOf(OLD), fileOf(NEW), ''];
    const states = await Array.fromAsync(texts, (text) => stateWith(historyOf('{'), text));
    expect(states).toEqual(['unknown', 'old', 'current', 'not concerned']);
  });
});

describe('a healthy cluster gets yes', () => {
  const workers = (options) => pool('worker', NEW_CONFIG, options);
  const masters = [1, 2].map((index) =>
    joined(`master-${index}`, NEW_CONFIG, {
      role: 'master',
      labels: { 'node-role.kubernetes.io/worker': '' },
    }),
  );
  const noWorkers = workers({ updatedAgo: LONG_AGO, count: 0 });
  // prettier-ignore
  test.each([
    ['with a single node', [noWorkers]],
    ['if it is compact', [noWorkers, ...masters]],
    ['if it is compact, and gets its first worker', [noWorkers, ...masters, madeAgo(1, machine('new'))]],
    ['if it is user-provisioned', [WORKER, joined('worker-1')]],
    ['while it scales up, which changes Updated with each node', [WORKER, workers({ updatedAgo: 1, updated: 'False' }), madeAgo(8, machine('second')), madeAgo(8, machine('first', { node: 'first' })), madeAgo(1, node('first', NEW_CONFIG, { reportedAgo: 0.5, ready: 'False' }))]],
    ['with a cordoned node that has the new credential', [joined('worker-0', NEW_CONFIG, { spec: { unschedulable: true } })]],
    ['with a request that was denied, or only renews', [WORKER, madeAgo(BEFORE, joinRequest('a', 'a', { conditions: [{ type: 'Denied' }] })), madeAgo(BEFORE, joinRequest('b', 'b', { username: 'system:node:b' }))]],
  ])('%s', async (_, objects) => {
    expect(await answersIn(objects)).toEqual(['yes', 'yes']);
  });

  test('on plain Kubernetes', async () => {
    const values = { openshift: false, pullSecret: { source: globalSecret().metadata } };
    const objects = [
      joined('old', OLD_CONFIG),
      madeAgo(LONG_AGO, node('bare')),
      madeAgo(BEFORE, joinRequest('a', 'a')),
    ];
    expect(await answersIn(objects, values)).toEqual(['yes', 'yes']);
  });
});

test("a compact cluster's first worker is old if it was made before the rotation, though its pool never changed", async () => {
  const objects = [
    pool('worker', NEW_CONFIG, { updatedAgo: LONG_AGO, count: 0 }),
    madeAgo(BEFORE, machine('first')),
  ];
  expect(await answersIn(objects)).toEqual(['no', 'no']);
});

test.each([
  [
    "a pool's only node has just been deleted",
    [pool('worker', NEW_CONFIG, { updatedAgo: 1, count: 0 }), madeAgo(10, machine('next'))],
  ],
  [
    'a request may be of a master, whose pool caught up late',
    [WORKER, pool('master', NEW_CONFIG, { updatedAgo: 20 }), madeAgo(60, joinRequest('a', 'master-2'))],
  ],
  [
    "its address from the inspection is now a node's",
    [
      { ...WORKER, status: { ...WORKER.status, addresses: [{ address: '10.0.0.1' }] } },
      provisionedHost('h', BEFORE, {}, { hardware: { hostname: 'other', nics: [{ ip: '10.0.0.1' }] } }),
    ],
  ],
])('a booting machine is not taken for current when %s', async (_, objects) => {
  expect(await answersIn(objects)).toEqual(['no', 'no']);
});

test.each([
  [[], 'installed again'],
  [[{ kind: 'MachineSet', name: 'workers' }], 'delete its Machine'],
])('a Machine with the owners %j that never joins is to be %s', async (ownerReferences, advice) => {
  const stuck = madeAgo(BEFORE, machine('stuck'));
  const context = contextWith([WORKER, { ...stuck, metadata: { ...stuck.metadata, ownerReferences } }]);
  expect((await readMachinesForStatus(context)).machines.at(-1).fix).toContain(advice);
});

test.each([
  [20, 'old'],
  [2, 'current'],
])(
  'with no record, a host that began to boot %i minutes ago, around a restart of the image service, is %s',
  async (minutes, state) => {
    const copy = object('v1', 'Secret', `${MACHINE_API}/pull-secret`, {
      data: { '.dockerconfigjson': btoa(btoa(authFile(NEW))) },
    });
    const context = contextWith([
      object('metal3.io/v1alpha1', 'Provisioning', 'provisioning-configuration'),
      madeAgo(LONG_AGO, copy, DAY),
      madeAgo(10, imageServicePod('service', make.NOW - 600_000)),
      host(
        'busy',
        {},
        { status: { ...hostIn('inspecting'), operationHistory: { inspect: { start: make.ago(minutes) } } } },
      ),
    ]);
    for (const { machines } of [await readMachinesForStatus(context), (await traceIn(context)).machines]) {
      expect(machines.at(-1).state).toBe(state);
    }
  },
);

test('the kubelet of a node that joined late and then caught up still has the old credential in its cache', async () => {
  const late = [
    madeAgo(20, node('late', NEW_CONFIG, { reportedAgo: 2 })),
    madeAgo(BEFORE, machine('late', { node: 'late' })),
  ];
  const objects = [WORKER, pool('worker', NEW_CONFIG, { updatedAgo: 20, updated: 'False' }), ...late];
  expect(await answersIn(objects)).toEqual(['yes', 'no']);
});

describe('a pool that has not taken the rotation', () => {
  const behind = (name, options) => joined(name, OLD_CONFIG, options);
  const cordoned = { spec: { unschedulable: true } };
  const poolWith = (spec) =>
    pool('worker', NEW_CONFIG, { current: OLD_CONFIG, updatedAgo: DAY, updated: 'False', count: 0, spec });
  // prettier-ignore
  test.each([
    ['a cordoned node', {}, behind('w', cordoned), 'stopped', 'node w is cordoned, so no node is updated', 'uncordon w'],
    ['a NotReady node', {}, behind('w', { ready: 'Unknown' }), 'stopped', 'node w is not Ready', 'describe node w'],
    ['a cordoned node, and room for two', { maxUnavailable: '100%' }, behind('w', cordoned), 'stopped', 'so the pool cannot finish', 'uncordon w'],
    ['a node that the operator has cordoned', {}, behind('w', { ...cordoned, ready: 'False', desired: NEW_CONFIG }), 'updating', '', undefined],
  ])('with %s', async (_, spec, member, state, detail, fix) => {
    const { rows } = await readStatus(contextWith([poolWith(spec), behind('other'), member]));
    expect(rows.find(({ name }) => name === 'pool worker')).toMatchObject({
      state,
      detail: expect.stringContaining(detail),
      fix: fix && expect.stringContaining(fix),
    });
  });
});

test('the preview names what would not follow the next rotation, and nothing else', async () => {
  const codesWith = async (...objects) => {
    const [before, after] = [NEW, logins('the-token-after-that-one')].map((each) =>
      entriesOf(globalSecret(each)),
    );
    return (await machinesLeftBehind(contextWith([WORKER, ...objects]), before, after)).map(
      ({ code, message }) => `${code} ${message}`,
    );
  };
  expect(
    await codesWith(madeAgo(1, machine('booting')), host('spare', {}, { status: hostIn('available') })),
  ).toEqual([]);
  expect(
    await codesWith(
      joined('w', NEW_CONFIG, { spec: { unschedulable: true } }),
      joined('infra', NEW_CONFIG, { role: 'infra' }),
      ...capi('c', data(NEW_TOKEN)),
    ),
  ).toEqual([
    expect.stringMatching(/^pools-stopped pool worker .* node w is cordoned/),
    expect.stringMatching(/^machines-left-behind node infra .* in no pool/),
    expect.stringMatching(/^machines-left-behind machine capi\/c /),
  ]);
});
