import { readFileSync } from 'node:fs';
import { CHART } from '../../lab/lab.ts';
import { applyAll } from '../../lab/manifests.ts';
import { tool } from '../../lab/tools.ts';
import { machineOSConfig, MCO, namespace, NODE_PULL, object, puller, secret } from '../support/fixtures.js';
import { crdsFor, eventually, isOldest, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { run } from '../support/programs.js';
import { underLoad } from '../support/traffic.js';

// As OpenShift 4.12: no MachineOSConfig, until a test adds it.
const isConfigCrd = ({ spec }) => spec.names.kind === 'MachineOSConfig';
const cluster = useLab({
  values: { drainSeconds: 1 },
  seed: [...sampleCluster(), namespace('ci')],
  crds: crdsFor().filter((crd) => !isConfigCrd(crd)),
});

async function rotationReachesTheCopy() {
  must(await cluster.rotate());
  expect(await cluster.machineApiCopy()).toBe(await cluster.source());
}

test('the ServiceAccount may do this much and no more', async () => {
  const as = 'system:serviceaccount:pullguard:pullguard';
  const rulesIn = async (name, user) => {
    const request = { spec: { namespace: name } };
    const { status } = must(
      await cluster.admin.send('POST', '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews', request, {
        'impersonate-user': user,
      }),
    );
    return status.resourceRules.flatMap(({ resources, verbs, resourceNames = ['*'] }) =>
      resources.map((resource) => `${resource} ${resourceNames}: ${verbs.join(' ')}`),
    );
  };
  const anyone = await rulesIn('ci', 'system:serviceaccount:pullguard:other');
  const everywhere = (await rulesIn('ci', as)).filter((rule) => !anyone.includes(rule));
  const found = { everywhere: everywhere.sort() };
  for (const { metadata } of await cluster.admin.list(namespace(''))) {
    const [own, common] = [
      await rulesIn(metadata.name, as),
      await rulesIn(metadata.name, 'system:serviceaccount:pullguard:other'),
    ];
    const rules = own.filter((rule) => !everywhere.includes(rule) && !common.includes(rule));
    if (rules.length > 0) found[metadata.name] = rules.sort();
  }
  expect(found).toEqual({
    everywhere: [
      'baremetalhosts *: get list watch',
      'clusteroperators image-registry: get list watch',
      'clusterversions version: get list watch',
      'events *: create',
      'imagecontentsourcepolicies *: get list watch',
      'imagedigestmirrorsets *: get list watch',
      'images cluster: get list watch',
      'imagetagmirrorsets *: get list watch',
      'infrastructures cluster: get list watch',
      'machineconfigpools *: get list watch',
      'machineconfigs *: get list watch',
      'machineosconfigs *: get list watch',
      'mutatingwebhookconfigurations pullguard: get list watch patch',
      'nodes *: get list watch',
      'provisionings *: get list watch',
      'validatingwebhookconfigurations pullguard: get list watch patch',
    ],
    'openshift-config': ['secrets pull-secret: get list watch'],
    'openshift-machine-api': [
      'deployments metal3-image-customization: get list watch',
      'pods *: list watch delete',
      'secrets *: get',
      'secrets pull-secret: get list watch create patch',
    ],
    [MCO]: [
      'configmaps machine-config-osimageurl: get list watch',
      'secrets *: get list watch',
      'secrets pullguard-node-pull: create patch',
      'serviceaccounts machine-os-puller: get list watch patch',
    ],
    pullguard: [
      'configmaps pullguard-history: get list watch create patch',
      'configmaps pullguard: get list watch',
      'secrets pullguard-state: get list watch create patch',
      'secrets pullguard-tls: get list watch create patch',
    ],
  });
});

async function deliverACredentialToTheNodes() {
  await applyAll(cluster.admin, [
    ...crdsFor().filter(isConfigCrd),
    ...['push', 'pull'].map((name) => secret(`${MCO}/${name}`, { 'registry.example.com': `${name}:pw` })),
    machineOSConfig('worker', 'registry.example.com/os:1', 'push', {}, { [NODE_PULL]: 'pull' }),
  ]);
  await eventually(async () =>
    expect((await cluster.read(puller())).imagePullSecrets).toEqual([{ name: 'pullguard-node-pull' }]),
  );
}

test('it works without the MachineOSConfig CRD, and picks it up without a restart', async () => {
  await rotationReachesTheCopy();
  expect(cluster.log({ level: 'warn' })).toEqual([]);
  const pids = cluster.replicas.map(({ pid }) => pid);
  await deliverACredentialToTheNodes();
  expect(cluster.replicas.map(({ pid }) => pid)).toEqual(pids);
});

test('an idle pullguard writes nothing, and unrelated secrets are never sent to it', async () => {
  const requests = async (verbs, resources) => {
    const { body } = await cluster.admin.send('GET', '/metrics');
    const lines = body
      .split('\n')
      .filter((line) =>
        new RegExp(`^apiserver_request_total.*resource="(${resources})".*verb="(${verbs})"`).test(line),
      );
    return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
  const writes = () =>
    requests(
      'POST|PUT|PATCH|APPLY|DELETE',
      'secrets|configmaps|events|pods|serviceaccounts|[a-z]+webhookconfigurations',
    );
  // Earlier work may still be finishing, so the three quiet seconds may start late.
  await eventually(async () => {
    const before = await writes();
    expect(before).toBeGreaterThan(0);
    await steadily(async () => expect(await writes()).toBe(before), 3000);
  }, 2000);

  const memory = () =>
    Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${cluster.replicas[0].pid}/status`, 'utf8'))[1]) / 1024;
  const idle = memory();
  const bulk = { type: 'Opaque', stringData: { bulk: 'x'.repeat(500_000) } };
  await applyAll(
    cluster.admin,
    ['ci', MCO, 'openshift-config']
      .flatMap((name) =>
        Array.from({ length: 30 }, (_, index) => object('v1', 'Secret', `${name}/bulk-${index}`, bulk)),
      )
      .filter(({ metadata }) => !isOldest || metadata.namespace !== 'openshift-config'),
  );
  expect(memory() - idle).toBeLessThan(10);
});

test('restarting the replicas one by one under load fails no request', async () => {
  await deliverACredentialToTheNodes();
  const finish = underLoad(cluster);
  for (const replica of [...cluster.replicas, ...cluster.replicas]) {
    const { pid } = replica;
    process.kill(pid, 'SIGTERM');
    await eventually(() => expect([replica.pid === pid, replica.ready]).toEqual([false, true]), 20_000);
  }
  expect(await finish()).toEqual([]);
});

test('an upgrade with changed values, and its rollback, keep the caBundle and fail no request', async () => {
  await deliverACredentialToTheNodes();
  const [bundle, finish] = [await cluster.caBundle(), underLoad(cluster, 1)];
  await cluster.lab.install(
    {
      drainSeconds: 1,
      watchSeconds: 50,
      dependents: [{ name: 'regcred', namespaces: ['ci'], registries: ['*'] }],
    },
    'upgrade',
  );
  expect(await cluster.content('ci/regcred')).toBe(await cluster.source());
  await cluster.lab.helm('rollback', 'pullguard');
  await cluster.lab.ready();
  expect([await finish(), await cluster.caBundle()]).toEqual([[], bundle]);
  await rotationReachesTheCopy();
  expect(await cluster.content('ci/regcred')).not.toBe(await cluster.source());
});

test('an upgrade can remove a webhook whose caBundle the replicas wrote, and a rollback can bring it back', async () => {
  const names = async () => {
    const configuration = object(
      'admissionregistration.k8s.io/v1',
      'ValidatingWebhookConfiguration',
      'pullguard',
    );
    return (await cluster.read(configuration)).webhooks.map(({ name }) => name);
  };
  await cluster.lab.install({ drainSeconds: 1, bareMetal: { enabled: false } }, 'upgrade');
  expect(await names()).not.toContain('hosts.pullguard.dev');
  await cluster.lab.helm('rollback', 'pullguard');
  await cluster.lab.ready();
  expect(await names()).toContain('hosts.pullguard.dev');
  await rotationReachesTheCopy();
});

test.each([[[]], [['--server-side', '--force-conflicts', '--field-manager=argocd']]])(
  'applying the rendered chart again keeps the caBundle: %j',
  async (flags) => {
    const published = cluster.log({ action: 'ca-bundle-published' }).length;
    const input = await cluster.lab.helm(
      'template',
      'pullguard',
      CHART,
      '--skip-tests',
      '--set',
      'drainSeconds=1',
      '--kube-version',
      isOldest ? '1.25.3' : '1.34.3',
    );
    for (let round = 0; round < 2; round++) {
      const applied = await run(tool('kubectl'), ['apply', '-f', '-', ...flags], {
        input,
        env: { KUBECONFIG: cluster.lab.plane.kubeconfig, HOME: cluster.lab.dir },
      });
      expect(applied).toMatchObject({ code: 0 });
    }
    await rotationReachesTheCopy();
    expect(cluster.log({ action: 'ca-bundle-published' })).toHaveLength(published);
  },
);

test('an uninstall leaves what nodes depend on and blocks nothing, and a reinstall takes over', async () => {
  await deliverACredentialToTheNodes();
  await cluster.lab.helm('uninstall', 'pullguard');
  await eventually(() => expect(cluster.replicas.length).toBe(0), 15_000);
  expect(await cluster.content(`${MCO}/pullguard-node-pull`, '.dockercfg')).toContain(
    'registry.example.com/os',
  );
  expect((await cluster.read(puller())).imagePullSecrets).toEqual([{ name: 'pullguard-node-pull' }]);
  must(
    await cluster.admin.create(machineOSConfig('unguarded', 'registry.example.com/os:1', 'absent'), {
      dryRun: true,
    }),
  );
  must(await cluster.rotate());

  await cluster.lab.install({ drainSeconds: 0 });
  expect(await cluster.machineApiCopy()).toBe(await cluster.source());
  expect(cluster.log({ action: 'certificate-changed' })).toHaveLength(1);
});
