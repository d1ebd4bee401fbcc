/** With a token of pullguard's own ServiceAccount, and values that grant it every kind of right. */
import { Admin } from '../../lab/admin.ts';
import {
  awsMachinePool,
  base64,
  bootstrapSecret,
  cloudConfig,
  imageServicePod,
  KEY,
  MACHINE_API,
  machineOSConfig,
  machinePool,
  MCO,
  namespace,
  NODE_PULL,
  object,
  puller,
  secret,
  workload,
} from '../support/fixtures.js';
import { crdsWithMachines, eventually, isOldest, must, sampleCluster, useLab } from '../support/lab.js';

const WORKLOADS = ['Deployment', 'StatefulSet', 'DaemonSet'];
const app = (kind) => workload(kind, 'ci/app');
const account = object('v1', 'ServiceAccount', 'ci/builder');
const webhooks = (kind) =>
  object('admissionregistration.k8s.io/v1', `${kind}WebhookConfiguration`, 'pullguard');
const bootstrap = (registries) =>
  bootstrapSecret('capi/pool', cloudConfig('abcdef.0123456789abcdef', registries));
const deployment = object('cluster.x-k8s.io/v1beta2', 'MachineDeployment', 'capi/deployment', {
  metadata: { annotations: { 'pullguard.dev/refresh-on-bootstrap-change': 'true' } },
  // Of another cluster, so that neither roll waits for the other.
  spec: { ...machinePool('capi/pool').spec, clusterName: 'other', selector: { matchLabels: { a: 'b' } } },
});
const machine = object('cluster.x-k8s.io/v1beta2', 'Machine', 'capi/machine', {
  metadata: { labels: { 'cluster.x-k8s.io/deployment-name': 'deployment' } },
  spec: deployment.spec.template.spec,
});
const otherPod = object('v1', 'Pod', `${MACHINE_API}/metal3`, {
  spec: { containers: [{ name: 'ironic', image: 'ironic' }] },
});
// The selector grants rights to secrets of this name in every namespace.
const unrelated = object('v1', 'Secret', 'other/team-pull', { stringData: { password: 'theirs' } });

const cluster = useLab({
  seed: [
    ...sampleCluster(),
    ...['ci', 'capi', 'other', 'team'].map((name) => namespace(name)),
    ...WORKLOADS.map(app),
    account,
    otherPod,
    unrelated,
    bootstrap('first'),
    machinePool('capi/pool'),
    awsMachinePool('capi/pool'),
    deployment,
    machine,
  ],
  crds: crdsWithMachines(),
  values: {
    machinePools: { namespaces: ['capi'], settleSeconds: 0 },
    dependents: [
      {
        name: 'regcred',
        namespaces: ['ci'],
        registries: ['*'],
        serviceAccounts: ['builder'],
        restart: WORKLOADS.map((kind) => ({ kind, name: 'app' })),
      },
      {
        name: 'team-pull',
        namespaceSelector: { matchLabels: { team: 'yes' } },
        registries: ['*'],
        format: 'dockercfg',
      },
    ],
  },
});

let thief;
const dryRun = { dryRun: true };
const patch = (target, change) => thief.patch(target, change, dryRun);
/** RBAC limits creation to a name only for server-side apply. */
const create = (manifest) =>
  thief.send(
    'PATCH',
    `/api/v1/namespaces/${manifest.metadata.namespace}/secrets/${manifest.metadata.name}?fieldManager=thief&dryRun=All`,
    manifest,
    { 'content-type': 'application/apply-patch+yaml' },
  );
const editWebhooks = async (kind, edit) =>
  patch(webhooks(kind), { webhooks: edit((await cluster.read(webhooks(kind))).webhooks) });
const mintToken = (ref) =>
  create(
    object('v1', 'Secret', ref, {
      metadata: { annotations: { 'kubernetes.io/service-account.name': 'default' } },
      type: 'kubernetes.io/service-account-token',
    }),
  );

/** Kubernetes 1.25 has no such policy. There the same writes show what RBAC alone lets through. */
const refusal = (reason) =>
  isOldest ? { ok: true } : { status: 403, message: expect.stringContaining(reason) };

beforeAll(async () => {
  const { server, identity } = cluster.lab.plane;
  const { status } = must(
    await cluster.admin.send('POST', '/api/v1/namespaces/pullguard/serviceaccounts/pullguard/token', {
      spec: {},
    }),
  );
  thief = new Admin(server, identity.cert, status.token);
  await eventually(async () =>
    expect(await mintToken('default/team-pull')).toMatchObject(refusal('pullguard may')),
  );
});
afterAll(() => thief?.close());

const annotated = (annotations) => ({ metadata: { annotations } });
const podTemplate = (template) => ({ spec: { template } });
const SECRET_TYPES = 'only registry secrets and its own';
const METADATA = "only its own annotations in an object's metadata";
const POD_TEMPLATE = "only its own annotations in a workload's spec";
const CA_BUNDLE = 'only the caBundle';

// prettier-ignore
test.each([
  ['mint a token in any namespace', SECRET_TYPES, () => mintToken('kube-system/team-pull')],
  ["mint a token in the operator's namespace", SECRET_TYPES, () => mintToken(`${MCO}/team-pull`)],
  ["ask OpenShift for a registry token", "the platform's annotations", () => patch(secret('ci/regcred'), annotated({ 'openshift.io/internal-registry-auth-token.service-account': 'builder' }))],
  ['create an Opaque secret', SECRET_TYPES, () => create(object('v1', 'Secret', 'default/team-pull'))],
  ['change a secret of another type', SECRET_TYPES, () => patch(unrelated, { stringData: { [KEY]: '{}' } })],
  ['delete a secret of another type', SECRET_TYPES, () => thief.delete(unrelated, dryRun)],
  ['add a key to a copy', 'only the credentials', () => patch(secret('ci/regcred'), { data: { extra: base64('x') } })],
  ['make a copy immutable', 'only the credentials', () => patch(secret('ci/regcred'), { immutable: true })],
  ['put a finalizer on a copy', 'owners or finalizers', () => patch(secret('ci/regcred'), { metadata: { finalizers: ['example.com/hold'] } })],
  ['give a ServiceAccount a cloud role', METADATA, () => patch(account, annotated({ 'eks.amazonaws.com/role-arn': 'admin' }))],
  ["change a ServiceAccount's secrets", 'only the imagePullSecrets', () => patch(account, { secrets: [{ name: 'token' }] })],
  ...WORKLOADS.map((kind) => [`change a ${kind}'s image`, POD_TEMPLATE, () => patch(app(kind), podTemplate({ spec: { containers: [{ name: 'app', image: 'other' }] } }))]),
  ["change a workload's ServiceAccount", POD_TEMPLATE, () => patch(app('Deployment'), podTemplate({ spec: { serviceAccountName: 'builder' } }))],
  ['ask for a sidecar by annotation', POD_TEMPLATE, () => patch(app('Deployment'), podTemplate(annotated({ 'sidecar.istio.io/proxyImage': 'other' })))],
  ["label a workload's pods", POD_TEMPLATE, () => patch(app('Deployment'), podTemplate({ metadata: { labels: { trusted: 'yes' } } }))],
  ['scale a workload', POD_TEMPLATE, () => patch(app('Deployment'), { spec: { replicas: 0 } })],
  ['label a workload', METADATA, () => patch(app('Deployment'), { metadata: { labels: { a: 'b' } } })],
  ['scale a MachinePool', 'the spec of a MachinePool', () => patch(machinePool('capi/pool'), { spec: { replicas: 9 } })],
  ['scale a MachineDeployment', 'only the time of the rollout', () => patch(deployment, { spec: { replicas: 9 } })],
  ['change how a MachineDeployment rolls', 'only the time of the rollout', () => patch(deployment, { spec: { rollout: { strategy: { type: 'OnDelete' } } } })],
  ["change a pool's machine image", 'only its own tag', () => patch(awsMachinePool('capi/pool'), { spec: { awsLaunchTemplate: { ami: { id: 'ami-0' } } } })],
  ['set another tag on a pool', 'only its own tag', () => patch(awsMachinePool('capi/pool'), { spec: { additionalTags: { owner: 'x' } } })],
  ['delete another pod', "only the image service's pods", () => thief.delete(otherPod, dryRun)],
  ...['Validating', 'Mutating'].flatMap((kind) => [
    [`point a ${kind} webhook at another Service`, CA_BUNDLE, () => editWebhooks(kind, (all) => all.map((each) => ({ ...each, clientConfig: { service: { namespace: 'ci', name: 'other' } } })))],
    [`send every secret to a ${kind} webhook`, CA_BUNDLE, () => editWebhooks(kind, (all) => all.map((each) => ({ ...each, namespaceSelector: {}, rules: [{ ...each.rules[0], apiGroups: [''], resources: ['secrets'] }] })))],
    [`add a ${kind} webhook`, CA_BUNDLE, () => editWebhooks(kind, (all) => [...all, { ...all[0], name: 'more.example.com' }])],
    [`remove a ${kind} webhook`, CA_BUNDLE, () => editWebhooks(kind, (all) => all.slice(1))],
  ]),
  ["create an Event in the kubelet's name", 'only in its own name', () => thief.create(object('v1', 'Event', 'ci/forged', { involvedObject: { namespace: 'ci' }, source: { component: 'kubelet' } }), dryRun)],
])('the policy does not let the token %s', async (_, reason, attempt) => {
  expect(await attempt()).toMatchObject(refusal(reason));
});

test("the policy does not apply to anyone else's writes", async () => {
  expect(await cluster.admin.patch(app('Deployment'), { spec: { replicas: 0 } }, dryRun)).toMatchObject({
    ok: true,
  });
  expect(await cluster.admin.delete(otherPod, dryRun)).toMatchObject({ ok: true });
});

test('a label or an annotation that a mutating webhook might add does not stop a copy', async () => {
  const metadata = { labels: { 'example.com/owner': 'ci' }, annotations: { 'example.com/creator': 'x' } };
  expect(await create(secret('default/team-pull', {}, { metadata }))).toMatchObject({ ok: true });
});

test('a copy of the largest size, with many annotations, stays within the cost limit', async () => {
  const large = (letter) =>
    secret('default/team-pull', JSON.stringify({ padding: letter.repeat(1_000_000) }));
  const annotations = Object.fromEntries(
    Array.from({ length: 2000 }, (_, index) => [`example.com/a${index}`, 'x']),
  );
  const ref = 'capi/team-pull';
  await cluster.admin.apply(secret(ref, {}, { data: large('a').data, metadata: { annotations } }));
  expect(await patch(secret(ref), { data: large('b').data })).toMatchObject({ ok: true });
});

describe("pullguard's own writes pass", () => {
  const isGone = (manifest) =>
    eventually(async () => expect(await cluster.read(manifest)).toBeUndefined(), 15_000);

  test('it updates copies, restarts workloads and the image service, and reports that', async () => {
    const pod = imageServicePod('service');
    await cluster.admin.apply(pod);
    must(await cluster.rotate({ 'quay.io': 'release:rotated' }));
    expect(await cluster.content('ci/regcred')).toBe(await cluster.source());
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
    await isGone(pod);
    await eventually(async () =>
      expect(await cluster.events('app', 'WorkloadRestarted')).toHaveLength(WORKLOADS.length),
    );
  });

  test.each([
    'ci/regcred',
    `${MACHINE_API}/pull-secret`,
    'pullguard/pullguard-state',
    'pullguard/pullguard-tls',
  ])('it recreates %s', async (ref) => {
    must(await cluster.admin.delete(secret(ref)));
    await eventually(async () => expect(await cluster.read(secret(ref))).toBeDefined());
  });

  test.each(['Validating', 'Mutating'])("it restores a %s webhook's caBundle", async (kind) => {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind.toLowerCase()}webhookconfigurations/pullguard`;
    const removal = [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }];
    must(await cluster.admin.send('PATCH', path, removal, { 'content-type': 'application/json-patch+json' }));
    await eventually(async () =>
      expect((await cluster.read(webhooks(kind))).webhooks[0].clientConfig.caBundle).toBeDefined(),
    );
    await cluster.lab.ready();
  });

  test('it links a ServiceAccount', async () => {
    must(await cluster.admin.replace({ ...account, imagePullSecrets: [{ name: 'theirs' }] }));
    await eventually(async () =>
      expect((await cluster.read(account)).imagePullSecrets).toEqual([
        { name: 'theirs' },
        { name: 'regcred' },
      ]),
    );
  });

  test('it makes and removes the copy of a selected namespace', async () => {
    must(await cluster.admin.patch(namespace('team'), { metadata: { labels: { team: 'yes' } } }));
    await eventually(async () =>
      expect(await cluster.content('team/team-pull', '.dockercfg')).toContain('quay.io'),
    );
    must(await cluster.admin.patch(namespace('team'), { metadata: { labels: null } }));
    await isGone(secret('team/team-pull'));
  });

  test('it delivers a credential to the nodes', async () => {
    await cluster.admin.apply(secret(`${MCO}/os`, { 'registry.example.com': 'os:pw' }));
    must(
      await cluster.admin.create(
        machineOSConfig('worker', 'registry.example.com/os:1', 'os', {}, { [NODE_PULL]: 'os' }),
      ),
    );
    await eventually(async () =>
      expect((await cluster.read(puller())).imagePullSecrets).toEqual([{ name: 'pullguard-node-pull' }]),
    );
  });

  test('it rolls a pool and a MachineDeployment', async () => {
    await eventually(() => expect(cluster.log({ action: 'bootstrap-recorded' })).toHaveLength(2));
    await cluster.admin.apply(bootstrap('second'));
    await eventually(
      async () =>
        expect((await cluster.read(awsMachinePool('capi/pool'))).spec.additionalTags).toHaveProperty([
          'pullguard.dev/bootstrap-revision',
        ]),
      15_000,
    );
    await eventually(async () =>
      expect((await cluster.read(deployment)).spec.rollout).toHaveProperty('after'),
    );
  });
});
