import { machineOSConfigRule } from '../../src/features/machine-os-config/rule.ts';
import { referencedSecretRule } from '../../src/features/machine-os-config/secret-rule.ts';
import {
  alphaConfig,
  clusterVersion,
  DIGEST,
  dockercfg,
  globalSecret,
  INTERNAL,
  jwt,
  machineOSConfig,
  managedSecret,
  MCO,
  mirrorSet,
  NODE_PULL,
  object,
  puller,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { judge, verdicts } from '../support/rules.js';

const HOST = 'registry.example.com';
const IMAGE = `${HOST}/team/os:latest`;
const NEVER = 'NeverContactSource';
const named = (name, content, more) => secret(`${MCO}/${name}`, content, more);
const PUSH = named('push', { [HOST]: 'push:pw' });
const PULL = named('pull', { [HOST]: 'pull:pw' });
const BASE = named('base', SAMPLE_LOGINS);
const GLOBAL = globalSecret({ ...SAMPLE_LOGINS, [HOST]: 'nodes:pw' });
const v1 = (spec, image = IMAGE) => machineOSConfig('worker', image, 'push', spec);
const delivering = (name, pool = 'worker') => machineOSConfig(pool, IMAGE, 'push', {}, { [NODE_PULL]: name });
const alpha = (secrets, inputs) =>
  alphaConfig('worker', IMAGE, { push: 'push', base: 'base', current: 'pull', ...secrets }, inputs);
const withBase = v1({ baseImagePullSecret: { name: 'base' } });
const internal = machineOSConfig('worker', `${INTERNAL}/${MCO}/os:latest`, 'builder', {
  baseImagePullSecret: { name: 'global-pull-secret-copy' },
});
const token = (seconds) => ({ [INTERNAL]: `<token>:${jwt(seconds)}` });
const releaseMirror = (policy) =>
  mirrorSet('release', 'quay.io/openshift-release-dev', ['mirror.example.com/ocp'], policy);
const DEFAULT_ROUTE = 'default-route-openshift-image-registry.apps.example.com';
const byRoute = (host) => v1({}, `${host}/${MCO}/os:latest`);
const canonical = (logins) =>
  named('push-canonical', logins, {
    metadata: { labels: { 'machineconfiguration.openshift.io/originalSecretName': 'push' } },
  });
const NO_REGISTRY = { without: ['ClusterOperator'] };

// prettier-ignore
test.each([
  // Push
  ['all three roles are covered', v1(), [PUSH, GLOBAL], []],
  ['the push secret is a dockercfg', v1(), [dockercfg(`${MCO}/push`, { [HOST]: 'a:b' }), GLOBAL], []],
  ['the push secret has the other layout', v1(), [named('push', `{"${HOST}":{"auth":"YTpi"}}`), GLOBAL], []],
  ['the push secret is missing', v1(), [GLOBAL], ['deny secret-missing']],
  ['the push secret is Opaque', v1(), [{ ...PUSH, type: 'Opaque' }, GLOBAL], ['deny secret-wrong-type']],
  ['the push secret does not parse', v1(), [named('push', '{"auths":[]}'), GLOBAL], ['deny secret-unparseable']],
  ['the push secret is for another registry', v1(), [named('push', { 'other.example.com': 'a:b' }), GLOBAL], ['deny push-credential-missing']],
  ['the push spec has a capital', v1({}, 'quay.io/Org/x:t'), [PUSH], ['deny push-spec-invalid']],
  ['the push spec lacks library/', v1({}, 'docker.io/foo:t'), [named('push', { 'docker.io': 'a:b' }), globalSecret({ ...SAMPLE_LOGINS, 'docker.io': 'a:b' })], ['deny push-spec-invalid']],
  ['the push is blocked', v1(), [PUSH, mirrorSet('m', HOST, ['quay.io/m'], NEVER)], ['deny registry-blocked']],
  ['a v1alpha1 push ignores the block', alpha(), [PUSH, PULL, BASE, mirrorSet('m', HOST, ['quay.io/m'], NEVER)], []],
  ['the token has expired', v1(), [named('push', { [HOST]: `a:${jwt(-60)}` }), GLOBAL], ['deny token-expired']],
  ['the token is a hand-made copy', v1(), [named('push', { [HOST]: `a:${jwt(3000)}` }), GLOBAL], ['warn token-expires-soon']],
  ['the password ends in a newline', v1(), [named('push', { [HOST]: 'a:b\n' }), GLOBAL], ['warn password-newline']],
  ['an entry has an identity token', v1(), [named('push', { [HOST]: { auth: 'YTpi', identitytoken: 't' } }), GLOBAL], ['warn field-refused']],
  ['that is on 4.20', v1(), [named('push', { [HOST]: { auth: 'YTpi', identitytoken: 't' } }), GLOBAL, clusterVersion('4.20.0')], ['deny field-refused']],
  ['only the annotated secret has one, which the operator never sees', delivering('pull'), [PUSH, GLOBAL, named('pull', { [HOST]: { auth: 'YTpi', identitytoken: 't' } }), clusterVersion('4.20.0')], []],
  // Base pull
  ['a named base secret lacks the base images', withBase, [PUSH, GLOBAL, named('base', {})], ['deny base-credential-missing']],
  ['a named base secret has their mirror', withBase, [PUSH, GLOBAL, named('base', { 'mirror.example.com': 'a:b' }), releaseMirror()], []],
  ['their source is blocked', withBase, [PUSH, globalSecret({ [HOST]: 'a:b', 'mirror.example.com': 'a:b' }), BASE, releaseMirror(NEVER)], ['deny base-credential-missing']],
  ['a v1alpha1 build cannot use the mirror', alpha(), [PUSH, PULL, named('base', { 'mirror.example.com': 'a:b' }), releaseMirror()], ['deny base-credential-missing']],
  ['v1alpha1 overrides the base image', alpha({}, { baseOSImagePullspec: `other.example.com/os@${DIGEST}` }), [PUSH, PULL, BASE], ['deny base-credential-missing', 'warn image-may-need-credential']],
  ['the global secret stands in, and lacks them', v1(), [PUSH, globalSecret({ [HOST]: 'a:b' })], ['warn image-may-need-credential']],
  ['only the build pod lacks them', withBase, [PUSH, BASE, globalSecret({ [HOST]: 'a:b' })], ['warn image-may-need-credential']],
  ['there is no such build pod, from 4.23', withBase, [PUSH, BASE, globalSecret({ [HOST]: 'a:b' }), clusterVersion('4.23.0')], []],
  ['the Containerfile pulls another image', v1({ containerFile: [{ content: 'FROM public.example.com/x AS x\nFROM configs' }] }), [PUSH, GLOBAL], ['warn image-may-need-credential']],
  // Node pull
  ['only the push secret covers the built image', v1(), [PUSH], ['deny node-credential-missing']],
  ['a secret linked to the puller covers it', v1(), [PUSH, puller('linked'), dockercfg(`${MCO}/linked`, { [HOST]: 'a:b' })], []],
  ['an empty global entry replaces the linked one', v1(), [PUSH, puller('linked'), dockercfg(`${MCO}/linked`, { [HOST]: 'a:b' }), globalSecret({ ...SAMPLE_LOGINS, [HOST]: {} })], ['deny node-credential-missing']],
  ['only a leftover delivery covers it', v1(), [PUSH, puller('pullguard-node-pull'), dockercfg(`${MCO}/pullguard-node-pull`, { [HOST]: 'a:b' })], ['deny node-credential-missing']],
  ['the global secret covers its mirror', v1(), [PUSH, mirrorSet('m', HOST, ['quay.io/m'])], []],
  ['the annotation covers it', delivering('pull'), [PUSH, PULL], []],
  ['the annotation names the push secret', delivering('push'), [PUSH], ['warn push-secret-delivered']],
  ['the annotation names a missing secret', delivering('pull'), [PUSH], ['deny secret-missing']],
  ['the annotation names a useless secret', delivering('base'), [PUSH, BASE, GLOBAL], ['warn node-pull-secret-unused']],
  ['another pool delivers the same credential', delivering('pull'), [PUSH, PULL, named('twin', { [`${HOST}/team`]: 'pull:pw' }), delivering('twin', 'infra')], []],
  ['another pool delivers a different one', delivering('pull'), [PUSH, PULL, named('rival', { [HOST]: 'x:y' }), delivering('rival', 'infra')], ['deny node-credential-conflict']],
  ['the annotation covers it on 4.20', delivering('pull'), [PUSH, PULL, clusterVersion('4.20.3')], ['warn upgrade-breaks-node-pull']],
  ['the annotation covers it on 4.21', delivering('pull'), [PUSH, PULL, clusterVersion('4.21.0-rc.1')], ['deny node-credential-missing', 'warn node-pull-secret-unused']],
  ['the annotation covers it on 5.0', delivering('pull'), [PUSH, PULL, clusterVersion('5.0.0')], ['deny node-credential-missing', 'warn node-pull-secret-unused']],
  ['the annotation covers it without a registry operator', delivering('pull'), [PUSH, PULL], ['deny node-credential-missing', 'warn node-pull-secret-unused'], NO_REGISTRY],
  ['currentImagePullSecret covers it', alpha(), [PUSH, PULL, BASE, clusterVersion('4.16.2')], []],
  ['currentImagePullSecret covers it on 4.16.0', alpha(), [PUSH, PULL, BASE, clusterVersion('4.16.0')], ['deny node-credential-missing']],
  ['v1alpha1 names no currentImagePullSecret', alpha({ current: undefined }), [PUSH, BASE, GLOBAL], ['deny current-pull-secret-required']],
  ['v1alpha1 has no registry operator', alpha(), [PUSH, PULL, BASE, GLOBAL], ['deny image-registry-required'], NO_REGISTRY],
  ['currentImagePullSecret covers it on OKD', alpha(), [PUSH, PULL, BASE, clusterVersion('4.16.0-okd-scos.1')], []],
  ['a canonical copy is all there is on 4.18', alpha({ push: 'push-canonical' }), [named('push', {}), canonical({ [HOST]: 'a:b' }), PULL, BASE, clusterVersion('4.18.1')], []],
  ['its original counts on 4.17', alpha({ push: 'push-canonical' }), [named('push', {}), canonical({ [HOST]: 'a:b' }), PULL, BASE, clusterVersion('4.17.1')], ['deny push-credential-missing']],
  // As documented
  ["the internal registry's default Route is used", byRoute(DEFAULT_ROUTE), [named('push', { [DEFAULT_ROUTE]: 'a:b' }), puller('own'), managedSecret('own', token(3600)), clusterVersion('4.21.0')], []],
  ['a Route with a host of its own is used', byRoute(HOST), [PUSH, puller('own'), managedSecret('own', { [HOST]: 'a:b' }), clusterVersion('4.21.0')], []],
  ['a hand-made secret does not make a registry internal', byRoute(HOST), [PUSH, puller('own'), dockercfg(`${MCO}/own`, { [HOST]: 'a:b' }), clusterVersion('4.21.0')], ['deny node-credential-missing']],
  ['the internal registry is used', internal, [managedSecret('builder', token(3600)), puller('own'), managedSecret('own', token(3600)), clusterVersion('4.21.0')], []],
  ['OpenShift has not filled its secrets in', internal, [managedSecret('builder', {})], ['warn secret-not-ready']],
  ['OpenShift is late to refresh them', internal, [managedSecret('builder', token(-5)), puller('own'), managedSecret('own', token(-5))], ['warn token-expired']],
  ['the cluster is OKD', withBase, [PUSH, named('base', { fake: 'id:pass\n' }), globalSecret({ fake: 'id:pass\n', [HOST]: 'a:b' }), object('v1', 'ConfigMap', `${MCO}/machine-config-osimageurl`, { data: { baseOSContainerImage: `quay.io/okd/scos-content@${DIGEST}` } })], []],
  ['the registry is listed as anonymous', v1(), [named('push', {})], [], { values: { anonymousRegistries: [`${HOST}/team`] } }],
  // Unknowns
  ['the push secret cannot be read', v1(), [GLOBAL], ['warn not-checked'], { unknown: true }],
  ['the puller cannot be read', v1(), [PUSH], ['warn not-checked'], { unknown: true, without: ['ServiceAccount'] }],
])('when %s', async (_, after, objects, expected, options = undefined) => {
  expect(verdicts(await judge(machineOSConfigRule, { after }, objects, options))).toEqual(expected);
});

test('the fixes for uncovered nodes are the ones that work on the release', async () => {
  const fixes = async (version) =>
    (await judge(machineOSConfigRule, { after: v1() }, [PUSH, clusterVersion(version)]))[0].fixes.join('\n');
  expect(await fixes('4.19.0')).toContain(NODE_PULL);
  for (const version of ['4.20.0', '4.21.0']) {
    expect(await fixes(version)).not.toContain(NODE_PULL);
    expect(await fixes(version)).toMatch(
      /podman login .* registry.example.com\/team\/os && pullguard rotate/,
    );
  }
});

test('a partial fix passes, with a warning for what is left', async () => {
  const before = machineOSConfig('worker', IMAGE, 'absent');
  expect(verdicts(await judge(machineOSConfigRule, { before, after: v1() }, [PUSH]))).toEqual([
    'warn node-credential-missing',
  ]);
});

test('a dry run may name secrets that the same sync will create', async () => {
  expect(verdicts(await judge(machineOSConfigRule, { after: delivering('pull'), dryRun: true }))).toEqual([
    'warn secret-missing',
  ]);
});

test('an annotation that is no name is not repeated', async () => {
  const findings = await judge(machineOSConfigRule, { after: delivering('dXNlcjpwdw==; rm -rf /') }, [PUSH]);
  expect(verdicts(findings)).toEqual(['deny secret-missing']);
  expect(JSON.stringify(findings)).not.toContain('dXNlcjpwdw');
});

test('a base secret that lacks both base images is one finding', async () => {
  expect(
    await judge(machineOSConfigRule, { after: withBase }, [PUSH, GLOBAL, named('base', {})]),
  ).toHaveLength(1);
});

test('the original of a canonical copy is guarded, and the copy is not', async () => {
  const objects = [
    alpha({ push: 'push-canonical' }),
    PUSH,
    canonical({ [HOST]: 'a:b' }),
    PULL,
    BASE,
    clusterVersion('4.17.1'),
  ];
  const emptying = async (before) =>
    verdicts(
      await judge(referencedSecretRule, { before, after: { ...before, data: named('', {}).data } }, objects),
    );
  expect(await emptying(PUSH)).toEqual(['deny coverage-lost']);
  expect(await emptying(canonical({ [HOST]: 'a:b' }))).toEqual([]);
});
