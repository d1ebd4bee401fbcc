import { explain, summarise } from '../../src/core/findings.ts';
import { sh } from '../../src/core/text.ts';
import { decide } from '../../src/core/verdict.ts';
import { referencedSecretRule } from '../../src/features/machine-os-config/secret-rule.ts';
import { pullSecretRule } from '../../src/features/pull-secret/rule.ts';
import fc from 'fast-check';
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

// prettier-ignore
test.each([
  ['changes a password', plus({ 'quay.io': 'new:pw' }), [], []],
  ['adds a registry', plus({ 'new.example.com': 'a:b' }), [], []],
  ['opts out of telemetry', without('cloud.openshift.com'), [], []],
  ['drops a registry that nothing here uses', without('registry.redhat.io'), [], []],
  ['narrows a key to what is in use', without('quay.io', { 'quay.io/openshift-release-dev': 'a:b' }), [], []],
  ['moves to a mirror', without('quay.io', { 'm.example.com': 'a:b' }), [mirrorSet('m', 'quay.io', ['m.example.com'])], []],
  ['drops a registry that is listed as anonymous', without('quay.io'), [], [], { values: { anonymousRegistries: ['quay.io'] } }],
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
