import { mirrorSetRules } from '../../src/features/mirror-sets/rule.ts';
import { globalSecret, mirrorSet, SAMPLE_LOGINS } from '../support/fixtures.js';
import { judge, verdicts } from '../support/rules.js';

const digestRule = (settings) => mirrorSetRules(settings)[0];
const NEVER = 'NeverContactSource';
const release = (policy, mirrors = ['mirror.example.com/ocp']) =>
  mirrorSet('release', 'quay.io/openshift-release-dev', mirrors, policy);
const withMirror = (key = 'mirror.example.com') => globalSecret({ ...SAMPLE_LOGINS, [key]: 'a:b' });

// prettier-ignore
test.each([
  ['has a credential', { after: release(NEVER) }, [withMirror()], []],
  ['has a credential for a path below it', { after: release() }, [withMirror('mirror.example.com/ocp/ocp-release')], []],
  ['is declared open', { after: release(NEVER) }, [], [], { values: { anonymousRegistries: ['mirror.example.com'] } }],
  ['has no credential', { after: release() }, [], ['warn mirror-credential-missing']],
  ['has none, and blocks the source', { after: release(NEVER) }, [], ['warn image-left-uncovered', 'warn mirror-credential-missing']],
  ['is deleted after the source lost its credential', { before: release() }, [release(), globalSecret({ 'mirror.example.com': 'a:b' })], ['warn image-left-uncovered']],
  ['is deleted while the source has one', { before: release() }, [release(), withMirror()], []],
  ['is written with the same spec', { before: release(), after: release() }, [release()], []],
  ['is judged without the pull secret', { after: release() }, [], ['warn not-checked'], { unknown: true, without: ['Secret'] }],
])('a mirror set that %s', async (_, write, objects, expected, options = undefined) => {
  expect(verdicts(await judge(digestRule, write, objects, options))).toEqual(expected);
});

test('many mirrors on one host are one finding, which names it', async () => {
  const after = release(undefined, ['mirror.example.com:8443/a/b', 'mirror.example.com:8443/a/c']);
  expect(await judge(digestRule, { after })).toMatchObject([
    { message: expect.stringMatching(/the mirror mirror.example.com:8443\/a$/) },
  ]);
});
