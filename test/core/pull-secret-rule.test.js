import { explain, summarise } from '../../src/core/findings.ts';
import { entriesOf } from '../../src/core/credentials/auth-file.ts';
import { registryChanges } from '../../src/core/credentials/changes.ts';
import { sh } from '../../src/core/text.ts';
import { decide } from '../../src/core/verdict.ts';
import { referencedSecretRule } from '../../src/features/machine-os-config/secret-rule.ts';
import { pullSecretRule } from '../../src/features/pull-secret/rule.ts';
import * as fc from 'fast-check';
import {
  authFile,
  base64,
  clusterVersion,
  globalSecret,
  jwt,
  machineOSConfig,
  MCO,
  mirrorSet,
  NODE_PULL,
  object,
  OVERRIDE,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { run } from '../support/programs.js';
import { judge, verdicts } from '../support/rules.js';
import { forAll } from '../support/seeded.js';

const STORED = globalSecret(SAMPLE_LOGINS);
const plus = (logins) => globalSecret({ ...SAMPLE_LOGINS, ...logins });
const without = (key, logins) =>
  globalSecret({
    ...Object.fromEntries(Object.entries(SAMPLE_LOGINS).filter(([other]) => other !== key)),
    ...logins,
  });
const HOSTED = object('config.openshift.io/v1', 'Infrastructure', 'cluster', {
  status: { controlPlaneTopology: 'External' },
});
const LAYERED = [
  secret(`${MCO}/push`, { 'registry.redhat.io': 'a:b' }),
  machineOSConfig('worker', 'registry.redhat.io/os:1', 'push'),
];

const PAUSED = object('machineconfiguration.openshift.io/v1', 'MachineConfigPool', 'worker', {
  spec: { paused: true },
});
const SEED_DUMMY = {
  'registry.connect.redhat.com': {
    username: 'empty',
    password: 'empty',
    auth: base64('empty:empty'),
    email: '',
  },
};

// prettier-ignore
test.each([
  ['changes a password', plus({ 'quay.io': 'new:pw' }), [], []],
  ['adds a registry', plus({ 'new.example.com': 'a:b' }), [], []],
  ['opts out of telemetry', without('cloud.openshift.com'), [], []],
  ['drops a registry that nothing here uses', without('registry.redhat.io'), [], ['warn credential-removed']],
  ['narrows a key to what is in use', without('quay.io', { 'quay.io/openshift-release-dev': 'a:b' }), [], ['warn credential-removed']],
  ['only spells a key anew', without('registry.redhat.io', { 'https://registry.redhat.io': 'a:b' }), [], []],
  ['adds an entry with no auth', plus({ 'new.example.com': { username: 'a', password: 'b' } }), [], ['warn auth-missing']],
  ['spoils the auth of an entry in use', plus({ 'quay.io': { auth: 'a:b' } }), [], ['deny secret-unparseable']],
  ['rotates under a paused pool', plus({ 'quay.io': 'new:pw' }), [PAUSED], ['warn pools-paused']],
  ['opts out of telemetry under a paused pool', without('cloud.openshift.com'), [PAUSED], []],
  ["is lifecycle-agent's dummy", globalSecret(SEED_DUMMY), [], ['warn coverage-lost', 'warn credential-removed']],
  ['is {} on 4.20', globalSecret('{}'), [clusterVersion('4.20.0')], ['deny secret-unparseable']],
  ['is {} on 4.21', globalSecret('{}'), [clusterVersion('4.21.0')], ['deny coverage-lost', 'warn credential-removed']],
  ['is {} on 4.21, with open registries', globalSecret('{}'), [clusterVersion('4.21.0')], ['warn credential-removed'], { values: { anonymousRegistries: ['quay.io'] } }],
  ['moves to a mirror', without('quay.io', { 'm.example.com': 'a:b' }), [mirrorSet('m', 'quay.io', ['m.example.com'])], ['warn credential-removed']],
  ['drops a registry that is listed as anonymous', without('quay.io'), [], ['warn credential-removed'], { values: { anonymousRegistries: ['quay.io'] } }],
  ["drops the release image's registry", without('quay.io'), [], ['deny coverage-lost']],
  ['hides it behind an empty entry', plus({ 'quay.io/openshift-release-dev': {} }), [], ['deny coverage-lost']],
  ['gives it an expired token', plus({ 'quay.io': `a:${jwt(-1)}` }), [], ['deny coverage-lost']],
  ["drops a built image's registry", without('registry.redhat.io'), [...LAYERED, clusterVersion('4.20.0')], ['deny coverage-lost']],
  ['drops it on a hosted control plane', without('quay.io'), [HOSTED], ['warn coverage-lost', 'warn hosted-control-plane']],
  ['drops it where the topology cannot be read', without('quay.io'), [], ['warn coverage-lost', 'warn not-checked'], { unknown: true, without: ['Infrastructure'] }],
  ['changes anything under layered pools on 4.19', plus({ 'new.example.com': 'a:b' }), LAYERED, ['warn pools-will-rebuild']],
  ['is not JSON', globalSecret('{"auths":'), [], ['deny secret-unparseable']],
  ['has the layout of a dockercfg', globalSecret('{"quay.io":{"auth":"YTpi"}}'), [], ['deny secret-unparseable']],
  ['has a number for a password', plus({ 'x.example.com': { username: 'a', password: 1 } }), [], ['deny secret-unparseable']],
  ['has a password from echo', plus({ 'quay.io': 'a:b\n' }), [], ['warn password-newline']],
  ["has OKD's dummy entry", plus({ fake: 'id:pass\n' }), [], []],
  ['has a credsStore', globalSecret(authFile(SAMPLE_LOGINS).replace('{', '{"credsStore":"desktop",')), [], ['warn field-refused']],
  ['only adds a stray key', { ...STORED, data: { ...STORED.data, 'auth.json': base64('{}') } }, [], ['warn stray-key']],
  ['deletes it', undefined, [], ['warn pull-secret-deleted']],
])('a write to the global secret that %s', async (_, after, objects, expected, options = undefined) => {
  expect(verdicts(await judge(pullSecretRule, { before: STORED, after }, objects, options))).toEqual(expected);
});

test('a broken global secret can be mended step by step, but not broken further', async () => {
  const broken = (...keys) =>
    plus(Object.fromEntries(keys.map((key) => [`${key}.example.com`, { auth: '!' }])));
  const outcome = async (before, after) => verdicts(await judge(pullSecretRule, { before, after }));
  expect(await outcome(globalSecret('{}'), broken('a'))).toEqual(['warn secret-unparseable']);
  expect(await outcome(broken('a', 'b'), broken('a'))).toEqual(['warn secret-unparseable']);
  expect(await outcome(broken('a'), broken('a', 'b'))).toContain('deny secret-unparseable');
});

test('a loss names everything that uses the registry', async () => {
  const findings = await judge(pullSecretRule, { before: STORED, after: without('quay.io') });
  expect(findings.flatMap(explain).join()).toMatch(
    /the release image.*the base OS image, the OS extensions image, the bare-metal agent image/,
  );
});

test('one lost entry is one finding, however many images it served', async () => {
  expect(await judge(pullSecretRule, { before: STORED, after: without('quay.io') })).toMatchObject([
    { code: 'coverage-lost', registry: 'quay.io' },
  ]);
});

describe('a fresh download pasted over the secret of a mirrored cluster', () => {
  const before = plus({ 'mirror.example.com': 'a:b' });
  const mirrored = (...mirrors) => [mirrorSet('m', 'quay.io/openshift-release-dev', mirrors)];
  const paste = async (objects, options) =>
    verdicts(await judge(pullSecretRule, { before, after: STORED }, objects, options));

  test('is denied, though the source has a credential', async () => {
    expect(await paste(mirrored('mirror.example.com/ocp'))).toEqual(['deny coverage-lost']);
  });

  test('passes while another mirror works, or the mirror is open', async () => {
    expect(await paste(mirrored('mirror.example.com/ocp', 'registry.redhat.io/ocp'))).toEqual([
      'warn credential-removed',
    ]);
    const values = { anonymousRegistries: ['mirror.example.com'] };
    expect(await paste(mirrored('mirror.example.com/ocp'), { values })).toEqual(['warn credential-removed']);
  });
});

test("lifecycle-agent's own writes are never denied", async () => {
  const user = 'system:serviceaccount:openshift-lifecycle-agent:lifecycle-agent-controller-manager';
  expect(verdicts(await judge(pullSecretRule, { before: STORED, after: without('quay.io'), user }))).toEqual([
    'warn coverage-lost',
  ]);
});

test.each(['quay.io/openshift/okd', 'quay.io/openshift/okd-content', 'quay.io/okd/scos-release'])(
  'OKD needs no credential for %s',
  async (repository) => {
    const okd = [clusterVersion('4.15.0-0.okd-2024-03-10-010116', `${repository}:4.15`)];
    const write = { before: STORED, after: globalSecret({ fake: 'id:pass\n' }) };
    expect(
      verdicts(await judge(pullSecretRule, write, okd, { without: ['ConfigMap', 'Deployment'] })),
    ).toEqual(['warn credential-removed']);
  },
);

test('a new secret names all that it leaves uncovered, MachineOSConfigs included', async () => {
  for (const after of [globalSecret({}), globalSecret('{}')]) {
    const text = (await judge(pullSecretRule, { after }, LAYERED)).map(summarise).join();
    expect(text).toContain('the nodes of MachineOSConfig worker');
    expect(text).toContain('the release image');
  }
});

test.each([
  'quay.io/robot:PASSWORD',
  'quay.io/acme/PASSWORD0123',
  'https://robot:PASSWORD@quay.io',
  'glpat-PASSWORD0123456789.01.abcdefgh',
])('a password in the key %s is never shown', async (key) => {
  const after = plus({ [key]: 'a:b\n', [`${key}/x`]: { auth: '!', identitytoken: 't' } });
  after.data.PASSWORD = '';
  const findings = [
    ...(await judge(pullSecretRule, { before: STORED, after })),
    ...(await judge(pullSecretRule, { before: after, after: STORED })),
  ];
  expect(verdicts(findings)).toEqual(expect.arrayContaining(['deny secret-unparseable', 'warn stray-key']));
  expect(JSON.stringify([findings, registryChanges(new Map(), entriesOf(after))])).not.toContain('PASSWORD');
});

describe('on plain Kubernetes', () => {
  const source = { namespace: 'infra', name: 'registry' };
  const options = { values: { openshift: false, pullSecret: { source } } };
  const before = secret('infra/registry', { 'a.example.com': 'a:b' });
  test.each([
    [{ 'a.example.com': { username: 'a', password: 'c' } }, []],
    [{ 'a.example.com': { auth: 'YTpj', identitytoken: 't' } }, []],
    [{ 'a.example.com': { auth: '!' } }, ['deny secret-unparseable']],
    [{ 'b.example.com': 'a:b' }, ['warn credential-removed']],
  ])('the source may become %j: %j', async (logins, expected) => {
    const write = { before, after: secret('infra/registry', logins) };
    expect(verdicts(await judge((settings) => pullSecretRule(settings, source), write, [], options))).toEqual(
      expected,
    );
  });
});

describe('a referenced secret', () => {
  const pull = (name, login) => secret(`${MCO}/${name}`, { 'r.example.com': login });
  const pools = ['a', 'b'].flatMap((name) => [
    pull(name, 'same:pw'),
    machineOSConfig(name, 'r.example.com/os:1', 'push', {}, { [NODE_PULL]: name }),
  ]);
  const update = async (after) =>
    verdicts(
      await judge(referencedSecretRule, { before: pull('a', 'same:pw'), after }, [
        ...pools,
        pull('push', 'push:pw'),
      ]),
    );

  test('may be rotated before its twin, with a warning', async () => {
    expect(await update(pull('a', 'new:pw'))).toEqual(['warn node-credential-conflict']);
  });

  test('may be deleted, with a warning', async () => {
    expect(await update(undefined)).toEqual(['warn secret-in-use']);
  });
});

test.each([
  ['enforce', undefined, undefined, 'denied'],
  ['enforce', undefined, 'because', 'overridden'],
  ['enforce', 'because', 'because', 'denied'],
  ['enforce', 'because', 'again', 'overridden'],
  ['enforce', undefined, ' ', 'denied'],
  ['warn', undefined, undefined, 'warned'],
  ['off', undefined, undefined, 'allowed'],
])('in mode %s, with the override going from %j to %j, a problem is %s', (mode, was, is, verdict) => {
  const [before, after] = [was, is].map((reason) => ({
    metadata: { name: 'x', annotations: { [OVERRIDE]: reason } },
  }));
  expect(
    decide([{ code: 'secret-missing', severity: 'deny', message: '' }], mode, { before, after }).verdict,
  ).toBe(verdict);
});

describe("users' text stays text", () => {
  test('in a suggested command', () =>
    forAll(
      [
        fc.string({
          unit: fc.constantFrom("'", '"', '$(', ')', '`', ' ', ';', '\\', '*', '\n', '~', 'a', '#', '&'),
        }),
      ],
      async (word) => {
        expect((await run('sh', ['-c', sh`printf '[%s]' ${word}`])).stdout).toBe(`[${word}]`);
      },
      60,
    ));

  test('in a warning and a denial', () => {
    const found = { code: 'stray-key', message: 'a\x1b[2J\nb\u202e', field: '\r', fixes: ['\x07'] };
    expect([summarise(found), ...explain(found)].join('')).toMatch(/^[ -~]+$/);
  });
});
