import {
  alphaConfig,
  clusterVersion,
  INTERNAL,
  jwt,
  managedSecret,
  MCO,
  puller,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { crdsFor, eventually, must, useLab } from '../support/lab.js';

const cluster = useLab({ crds: crdsFor('v1alpha1') });
const IMAGE = 'registry.example.com/team/os:latest';

beforeEach(() =>
  cluster.given(
    clusterVersion('4.17.3'),
    secret(`${MCO}/push`, { 'registry.example.com': 'push:pw' }),
    secret(`${MCO}/global-pull-secret-copy`, SAMPLE_LOGINS),
  ),
);

test('v1alpha1 is judged in its own fields', async () => {
  const { message } = await cluster.admin.create(
    alphaConfig('worker', IMAGE, { push: 'push', base: 'push' }),
  );
  expect(message).toContain('[base-credential-missing] spec.buildInputs.baseImagePullSecret');
  expect(message).toContain('[current-pull-secret-required] spec.buildOutputs.currentImagePullSecret');
});

test('the documented internal-registry set-up is admitted without a warning, and OpenShift may refresh it', async () => {
  const token = (seconds) => ({ [INTERNAL]: `<token>:${jwt(seconds)}` });
  await cluster.given(
    managedSecret('builder-dockercfg-abcde', token(3600)),
    managedSecret('machine-os-puller-dockercfg-abcde', token(3600)),
    puller('machine-os-puller-dockercfg-abcde'),
  );
  const secrets = {
    push: 'builder-dockercfg-abcde',
    base: 'global-pull-secret-copy',
    current: 'builder-dockercfg-abcde',
  };
  const reply = await cluster.admin.create(
    alphaConfig('internal', `${INTERNAL}/${MCO}/os-image:latest`, secrets),
  );
  expect([reply.status, reply.warnings]).toEqual([201, []]);
  await cluster.admin.apply(managedSecret('builder-dockercfg-abcde', {}));
});

test('a stored v1alpha1 object is judged again when the release changes', async () => {
  const secrets = { push: 'push', base: 'global-pull-secret-copy', current: 'push' };
  must(await cluster.admin.create(alphaConfig('worker', IMAGE, secrets)));
  await cluster.given(clusterVersion('4.16.0'));
  await eventually(async () =>
    expect((await cluster.events('worker', 'ConfigFailing'))[0].message).toContain('node-credential-missing'),
  );
});
