/** As the Machine Config Operator turns the Image `cluster` into registries.conf and policy.json. */
import { coverageOf } from '../../src/core/coverage/coverage.ts';
import { mergeMirrors, parseImage } from '../../src/core/images.ts';
import { registrySourcesOf } from '../../src/core/registry-sources.ts';
import { machineOSConfigRule } from '../../src/features/machine-os-config/rule.ts';
import { alphaConfig, DIGEST, machineOSConfig, MCO, mirrorSet, object, secret } from '../support/fixtures.js';
import { judge } from '../support/rules.js';

const [APP, RELEASE] = ['a.example.com:5000/team/app', 'quay.io/ocp/release'];
const mirrors = mergeMirrors(
  [APP, RELEASE].map((source) => mirrorSet('', source, ['mirror.example.com/copy'])),
);

// prettier-ignore
test.each([
  ['nothing is listed', APP, 'digest', {}, ['mirror.example.com/copy', APP]],
  ['its host is blocked, which no mirror gets round', APP, 'digest', { blocked: ['a.example.com:5000'] }, []],
  ['its host is blocked on another port', APP, 'tag', { blocked: ['a.example.com'] }, [APP]],
  ['a wildcard blocks its host, whatever the port', APP, 'tag', { blocked: ['*.example.com'] }, []],
  ['a path that only begins alike is blocked', APP, 'tag', { blocked: ['a.example.com:5000/te'] }, [APP]],
  ['its mirror is blocked', APP, 'digest', { blocked: ['mirror.example.com'] }, [APP]],
  ['it is the release, which keeps its mirrors', RELEASE, 'digest', { blocked: ['quay.io'] }, ['mirror.example.com/copy']],
  ['only others are allowed', APP, 'digest', { allowed: ['mirror.example.com'] }, []],
  ['it is allowed, and its mirror is not listed', APP, 'digest', { allowed: [APP] }, ['mirror.example.com/copy', APP]],
  ['it is pushed to a blocked registry', APP, 'push', { blocked: [APP] }, []],
  ['it is pushed to one that is not listed as allowed', APP, 'push', { allowed: ['quay.io'] }, [APP]],
])('where an image is looked for when %s', (_, repository, access, lists, expected) => {
  const routes = { mirrors, anonymous: [], now: 0, registries: { blocked: [], allowed: [], release: RELEASE, ...lists } };
  const image = parseImage(access === 'digest' ? `${repository}@${DIGEST}` : `${repository}:1`);
  expect(coverageOf(new Map(), image, access, routes).endpoints.map((each) => each.repository)).toEqual(expected);
});

test.each([
  ['v1', machineOSConfig('worker', `${APP}:1`, 'both'), ['the push', 'the nodes']],
  [
    'v1alpha1',
    alphaConfig('worker', `${APP}:1`, { push: 'both', base: 'both', current: 'both' }),
    ['the nodes'],
  ],
])('a blocked registry stops what a %s MachineOSConfig does there', async (_, after, stopped) => {
  const findings = await judge(machineOSConfigRule, { after }, [
    secret(`${MCO}/both`, { [APP]: 'a:b', 'quay.io': 'a:b' }),
    object('config.openshift.io/v1', 'Image', 'cluster', {
      spec: { registrySources: { blockedRegistries: [APP] } },
    }),
  ]);
  expect(findings.filter(({ code }) => code === 'registry-blocked')).toMatchObject(
    stopped.map((what) => ({ severity: 'deny', message: expect.stringContaining(`stops ${what}`) })),
  );
});

test.each([
  [['quay.io', 'b.example.com'], new Map(), ['b.example.com']],
  [['quay.io'], mirrors, ['quay.io']],
  [['quay.io', 'mirror.example.com'], mirrors, ['mirror.example.com']],
])(
  'the operator blocks the release only if a mirror still serves it: %j',
  (blockedRegistries, sets, blocked) => {
    expect(
      registrySourcesOf({ spec: { registrySources: { blockedRegistries } } }, RELEASE, sets).blocked,
    ).toEqual(blocked);
  },
);
