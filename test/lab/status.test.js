import { readFileSync } from 'node:fs';
import { MCO_API, startImageService } from '../../lab/machines.ts';
import { applyAll } from '../../lab/manifests.ts';
import {
  clusterVersion,
  globalSecret,
  imageServicePod,
  mirrorSet,
  object,
  SAMPLE_LOGINS,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';
import { readerKubeconfig } from '../support/users.js';

// As the real machine-config-controller 4.20 left them.
const stage = (name) =>
  JSON.parse(readFileSync(new URL(`../fixtures/rollout/${name}.json`, import.meta.url))).items;

async function statusOf(cluster, kubeconfig = cluster.lab.plane.kubeconfig) {
  const [text, json] = await Promise.all(
    [[], ['-o', 'json']].map((flags) => pullguard(['status', '--kubeconfig', kubeconfig, ...flags])),
  );
  expect(text.code).toBe(json.code);
  return { code: text.code, lastLine: text.stdout.trimEnd().split('\n').at(-1), ...JSON.parse(json.stdout) };
}

describe('without bare metal, and before pullguard is installed', () => {
  const cluster = useLab({
    values: null,
    seed: sampleCluster().filter(({ kind }) => kind !== 'Provisioning'),
  });
  const status = (kubeconfig) => statusOf(cluster, kubeconfig);
  const given = (...objects) => applyAll(cluster.admin, objects.flat());

  beforeEach(async () => {
    const kinds = [
      object(MCO_API, 'MachineConfigPool', ''),
      object(MCO_API, 'MachineConfig', ''),
      object('v1', 'Node', ''),
      mirrorSet(''),
    ];
    for (const kind of kinds) {
      for (const { metadata } of await cluster.admin.list(kind)) {
        must(await cluster.admin.delete({ ...kind, metadata }));
      }
    }
    await given(globalSecret(SAMPLE_LOGINS), clusterVersion('4.20.3'));
  });

  test('a cluster with no pools is safe, and the report names it', async () => {
    expect(await status()).toMatchObject({
      code: 0,
      safe: true,
      cluster: {
        server: cluster.lab.plane.server,
        version: '4.20.3',
        kubernetesVersion: expect.stringMatching(/^v1\./),
      },
      machineConfigPools: [],
      lastLine: expect.stringMatching(/^Safe to scale or roll out\. ./),
    });
  });

  test.each([
    ['1-settled', 0, 'current', 3, 'stored'],
    ['2-stored', 1, 'not rendered', 0, 'old'],
    ['3-updating', 1, 'updating', 1, 'stored'],
    ['4-updated', 0, 'current', 3, 'stored'],
    ['5-paused', 1, 'paused', 0, 'old'],
  ])(
    'at the stage %s it exits %i, and the pool is %s',
    async (name, code, state, nodesCurrent, newMachines) => {
      await given(stage(name));
      expect(await status()).toMatchObject({
        code,
        safe: code === 0,
        machineConfigPools: [{ name: 'worker', state, nodes: 3, nodesCurrent, newMachines }],
        lastLine: expect.stringContaining(
          code === 0 ? 'Safe' : `pool worker (${state}: ${nodesCurrent} of 3 nodes`,
        ),
      });
    },
  );

  test.each(['3-updating', '5-paused'])(
    'a pool at %s for a reason other than the pull secret is fine',
    async (name) => {
      const objects = stage(name);
      const [desired, old] = objects.filter(({ kind }) => kind === 'MachineConfig');
      old.spec = desired.spec;
      await given(objects);
      expect(await status()).toMatchObject({
        code: 0,
        machineConfigPools: [{ state: 'current', nodesCurrent: 3 }],
      });
    },
  );

  test('a node counts for its custom pool alone, and a Windows node for none', async () => {
    const objects = stage('4-updated');
    const [worker, node] = ['MachineConfigPool', 'Node'].map((kind) =>
      objects.find((each) => each.kind === kind),
    );
    const infra = {
      ...worker,
      metadata: { name: 'infra' },
      spec: { ...worker.spec, nodeSelector: { matchLabels: { infra: '' } } },
    };
    const labels = { ...node.metadata.labels, 'kubernetes.io/os': 'windows' };
    node.metadata.labels.infra = '';
    await given(objects, infra, object('v1', 'Node', 'windows', { metadata: { labels } }));
    expect(await status()).toMatchObject({
      code: 0,
      machineConfigPools: [
        { name: 'infra', nodes: 1 },
        { name: 'worker', nodes: 2 },
      ],
    });
  });

  test('it cannot tell while a rendered configuration is missing', async () => {
    await given(stage('4-updated').filter(({ kind }) => kind !== 'MachineConfig'));
    expect(await status()).toMatchObject({
      code: 2,
      safe: false,
      lastLine: expect.stringMatching(/^Cannot tell.*does not exist/),
    });
  });

  test.each([
    'nodes',
    'machineconfigs',
    'machineconfigpools',
    'clusterversions',
    'imagedigestmirrorsets',
    'machineosconfigs',
    'secrets',
  ])('it cannot tell for a user who may not read %s', async (resource) => {
    await given(stage('4-updated'));
    expect(await status(await readerKubeconfig(cluster, { except: resource }))).toMatchObject({
      code: 2,
      safe: false,
      lastLine: expect.stringMatching(/^Cannot tell.*403/),
    });
  });

  test('it is not safe while a platform image has no credential', async () => {
    await given(globalSecret({ 'other.example.com': 'a:b' }));
    expect(await status()).toMatchObject({
      code: 1,
      pullSecret: { findings: [{ code: 'image-may-need-credential' }] },
      lastLine: expect.stringContaining('no usable credential for the release image'),
    });
  });

  test('it is not safe while the operator refuses a field', async () => {
    await given(globalSecret({ 'quay.io': { auth: 'YTpi', identitytoken: 't' } }));
    expect(await status()).toMatchObject({ code: 1, lastLine: expect.stringContaining('identitytoken') });
  });

  test.each([
    ['nothing in use', 'docker.io/vendor', 'NeverContactSource', 0],
    ['the release, beside its source', 'quay.io/openshift-release-dev', undefined, 2],
    ['the release, alone', 'quay.io/openshift-release-dev', 'NeverContactSource', 1],
  ])('a mirror with no credential that serves %s is named', async (_, source, policy, code) => {
    await given(mirrorSet('set', source, ['mirror.example.com/ocp'], policy));
    expect(await status()).toMatchObject({
      code,
      mirrorSets: [{ name: 'set', findings: [{ code: 'mirror-credential-missing' }] }],
    });
  });
});

describe('once it is installed', () => {
  const cluster = useLab();
  const status = (kubeconfig) => statusOf(cluster, kubeconfig);
  const SERVICE = imageServicePod('service');
  const WEBHOOKS = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'pullguard');

  beforeEach(async () => {
    if (!(await cluster.read(SERVICE))) await startImageService(cluster.lab, 'service');
    await eventually(
      async () => expect(await status()).toMatchObject({ code: 0, webhook: { reached: true } }),
      15_000,
    );
  });

  test('a reader is told that admission was not tried', async () => {
    const { code, webhook } = await status(await readerKubeconfig(cluster));
    expect([code, webhook.reached]).toEqual([0, undefined]);
  });

  test('it cannot tell for a user who may not read pullguard-state', async () => {
    const kubeconfig = await readerKubeconfig(cluster, {
      secrets: ['pull-secret', 'pullguard-tls', 'pullguard-node-pull'],
    });
    expect(await status(kubeconfig)).toMatchObject({
      code: 2,
      safe: false,
      notChecked: expect.arrayContaining([expect.stringContaining('pullguard-state: 403')]),
    });
  });

  test('it is not safe while the image service is not running', async () => {
    must(await cluster.admin.delete(SERVICE));
    expect(await status()).toMatchObject({ code: 1, lastLine: expect.stringContaining('not running') });
  });

  test('it is not safe while the API server does not reach healthy replicas', async () => {
    const { webhooks } = await cluster.read(WEBHOOKS);
    const astray = structuredClone(webhooks);
    for (const { clientConfig } of astray) clientConfig.service.name = 'absent';
    must(await cluster.admin.patch(WEBHOOKS, { webhooks: astray }));
    await eventually(async () =>
      expect(await status()).toMatchObject({ code: 1, webhook: { readyReplicas: 2, reached: false } }),
    );
    must(await cluster.admin.patch(WEBHOOKS, { webhooks }));
  });

  test('it is not safe while its own rollout has stalled', async () => {
    const deployment = object('apps/v1', 'Deployment', 'pullguard/pullguard');
    const report = (conditions) =>
      cluster.admin.patch(deployment, { status: { conditions } }, { subresource: 'status' });
    must(await report([{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }]));
    expect(await status()).toMatchObject({
      code: 1,
      lastLine: expect.stringContaining('its rollout has stalled'),
    });
    must(await report(null));
  });

  test('a mirror set draws warnings, and is never denied', async () => {
    const set = mirrorSet(
      'early',
      'quay.io/openshift-release-dev',
      ['mirror.example.com/ocp'],
      'NeverContactSource',
    );
    expect(await cluster.admin.create(set, { dryRun: true })).toMatchObject({
      status: 201,
      warnings: [
        expect.stringContaining('[mirror-credential-missing]'),
        expect.stringContaining('[image-left-uncovered]'),
      ],
    });
  });

  test('a rotation warns of paused pools', async () => {
    const pool = object(MCO_API, 'MachineConfigPool', 'held', { spec: { paused: true } });
    await cluster.given(pool);
    await eventually(async () =>
      expect((await cluster.rotate(undefined, { dryRun: true })).warnings).toEqual([
        expect.stringMatching(/pools-paused.*held/),
      ]),
    );
    must(await cluster.admin.delete(pool));
  });
});
