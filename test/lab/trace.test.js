/** Before pullguard is installed, so that nothing catches up by itself. */
import { gzipSync } from 'node:zlib';
import { minimalCrd } from '../../lab/crds.ts';
import { applyAll } from '../../lab/manifests.ts';
import { parseValues } from '../../src/core/values/parse.ts';
import { controllerConfigs } from '../../src/runtime/resources.ts';
import {
  authFile,
  base64,
  dockercfg,
  globalSecret,
  host,
  hostIn,
  imageServicePod,
  KEY,
  MACHINE_API,
  MCO,
  namespace,
  object,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { crdsFor, eventually, must, sampleCluster, useLab } from '../support/lab.js';
import { MCO_API } from '../../lab/machines.ts';
import { pullguard } from '../support/programs.js';
import { readerKubeconfig } from '../support/users.js';

const OLD = 'robot:a-token-that-has-leaked';
const OLD_FILE = authFile({ ...SAMPLE_LOGINS, 'quay.io': OLD });
const PROVISIONING = sampleCluster().find(({ kind }) => kind === 'Provisioning');
const cluster = useLab({
  values: null,
  crds: [...crdsFor(), minimalCrd(controllerConfigs)],
  seed: [...sampleCluster().filter(({ kind }) => kind !== 'Provisioning'), namespace('ci')],
});

let made = [];
const given = (...objects) => applyAll(cluster.admin, (made = [...made, ...objects]));
afterEach(async () => {
  for (const each of made.splice(0)) {
    if (each.metadata.namespace !== 'openshift-config') await cluster.admin.delete(each);
  }
  must(await cluster.rotate({}));
});

async function trace(input = OLD_FILE, kubeconfig = cluster.lab.plane.kubeconfig) {
  const { code, stdout } = await pullguard(['trace', '-', '-o', 'json', '--kubeconfig', kubeconfig], {
    input,
  });
  expect(stdout).not.toContain(OLD.split(':')[1]);
  return { code, ...JSON.parse(stdout) };
}
const opaque = (ref, stringData, more) => object('v1', 'Secret', ref, { stringData, ...more });
const statesOf = ({ holders }) => Object.fromEntries(holders.map(({ name, state }) => [name, state]));

test('it is safe when nothing holds the credential, and says which are still current', async () => {
  expect(await trace()).toMatchObject({
    code: 0,
    safeToRevoke: true,
    retired: ['quay.io'],
    current: ['cloud.openshift.com', 'registry.redhat.io'],
  });
});

test('a file with nothing that was replaced exits 1, and lists the holders', async () => {
  expect(await trace(authFile(SAMPLE_LOGINS))).toMatchObject({
    code: 1,
    safeToRevoke: false,
    retired: [],
    holders: [{ state: 'the source' }, { name: 'openshift-machine-api/pull-secret' }],
  });
});

test('each secret that holds it is found, and told apart by who keeps it', async () => {
  const release = (status) =>
    opaque(
      `ci/release-${status}`,
      { release: gzipSync(OLD_FILE).toString('base64') },
      { type: 'helm.sh/release.v1', metadata: { labels: { status } } },
    );
  const ownerReferences = [{ apiVersion: 'example.com/v1', kind: 'ExternalSecret', name: 'sync', uid: 'u' }];
  await given(
    globalSecret({ ...SAMPLE_LOGINS, 'quay.io/acme': OLD }),
    secret(`${MCO}/global-pull-secret-copy`, OLD_FILE),
    secret('ci/synced', OLD_FILE, { metadata: { ownerReferences } }),
    dockercfg('ci/legacy', { 'elsewhere.example.com': OLD }),
    opaque('ci/twice', { anything: base64(OLD_FILE) }),
    opaque('ci/basic', { username: 'robot', password: OLD.split(':')[1] }),
    secret('ci/unrelated', { 'quay.io': 'robot:a-token-of-its-own-account' }),
    release('deployed'),
    release('superseded'),
  );
  const found = await trace();
  expect(statesOf(found)).toEqual({
    'openshift-config/pull-secret': 'the source',
    [`${MCO}/global-pull-secret-copy`]: 'operator',
    'ci/synced': 'operator',
    'ci/legacy': 'hand-made',
    'ci/twice': 'hand-made',
    'ci/basic': 'hand-made',
    'ci/release-deployed': 'Helm',
  });
  expect(found).toMatchObject({ code: 1, notes: [{ name: 'ci/release-superseded' }] });
});

test('the ServiceAccounts and pods that use a secret are named', async () => {
  const pod = (name, spec, container) =>
    object('v1', 'Pod', `ci/${name}`, {
      spec: { containers: [{ name: 'app', image: 'app', ...container }], ...spec },
    });
  await given(
    secret('ci/by-hand', { 'quay.io': OLD }),
    object('v1', 'ServiceAccount', 'ci/builder', { imagePullSecrets: [{ name: 'by-hand' }] }),
    pod('env', {}, { envFrom: [{ secretRef: { name: 'by-hand' } }] }),
    pod('mounts', { volumes: [{ name: 'auth', secret: { secretName: 'by-hand' } }] }),
    pod('other'),
    pod('pulls', { imagePullSecrets: [{ name: 'by-hand' }] }),
  );
  expect((await trace()).holders).toMatchObject([
    { serviceAccounts: ['builder'], pods: ['env', 'mounts', 'pulls'] },
  ]);
});

test('the merge for layered images holds it up', async () => {
  await given(
    object(MCO_API, 'ControllerConfig', 'machine-config-controller', {
      spec: { internalRegistryPullSecret: base64(OLD_FILE) },
    }),
  );
  expect(await trace()).toMatchObject({ code: 1, holders: [{ kind: 'ControllerConfig' }] });
});

test('the image service and a host in the middle of a boot hold it up', async () => {
  const copy = (content) => opaque(`${MACHINE_API}/pull-secret`, { [KEY]: base64(content) });
  await cluster.admin.apply(copy(OLD_FILE));
  await given(
    PROVISIONING,
    imageServicePod('service', Date.now() - 3_600_000),
    host('booting', {}, { status: hostIn('inspecting') }),
  );
  expect(statesOf(await trace())).toEqual({
    [`${MACHINE_API}/pull-secret`]: 'operator',
    'the image service': 'stale',
    [`host ${MACHINE_API}/booting`]: 'booting',
  });
  await cluster.admin.apply(copy(await cluster.source()));
  expect(Object.keys(statesOf(await trace()))).toEqual(['the image service', `host ${MACHINE_API}/booting`]);
});

test.each([
  [{ secrets: ['pull-secret'] }],
  [{ except: 'machineconfigpools' }],
  [{ except: 'controllerconfigs' }],
])('it cannot tell for a user with the rights %j', async (rights) => {
  expect(await trace(OLD_FILE, await readerKubeconfig(cluster, rights))).toMatchObject({
    code: 2,
    safeToRevoke: false,
    reason: expect.stringContaining('403'),
  });
});

test('the entry that it offers for a hand-made secret adopts it', async () => {
  await given(secret('ci/by-hand', { 'https://quay.io': OLD }));
  const dependents = (await trace()).holders.map(({ adopt }) => adopt);
  expect(parseValues(JSON.stringify({ dependents }), 'values').dependents).toHaveLength(1);
  await cluster.lab.install({ drainSeconds: 0, dependents });
  await eventually(async () => expect(await trace()).toMatchObject({ code: 0 }));
  expect(await cluster.content('ci/by-hand')).toBe(authFile({ 'quay.io': SAMPLE_LOGINS['quay.io'] }));
  await cluster.lab.helm('uninstall', 'pullguard');
  await eventually(() => expect(cluster.replicas).toHaveLength(0), 15_000);
});
