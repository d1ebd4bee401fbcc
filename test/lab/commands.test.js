import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { kubeconfigFor } from '../../lab/control-plane.ts';
import { startImageService } from '../../lab/machines.ts';
import { freePort } from '../../lab/processes.ts';
import {
  authFile,
  globalSecret,
  host,
  hostIn,
  imageServicePod,
  machineOSConfig,
  MCO,
  namespace,
  NODE_PULL,
  object,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, useLab } from '../support/lab.js';
import { folderWith, pullguard } from '../support/programs.js';

const values = {
  drainSeconds: 0,
  dependents: [
    {
      name: 'regcred',
      namespaces: ['ci'],
      registries: ['quay.io'],
      restart: [{ kind: 'Deployment', name: 'builder' }],
    },
    { name: 'content', namespaces: ['ci'], registries: ['registry.redhat.io'] },
  ],
};
const seed = [...sampleCluster(), namespace('ci'), workload('Deployment', 'ci/builder')];

function commandsOn(cluster) {
  const cli = (args, options) => pullguard([...args, '--kubeconfig', cluster.lab.plane.kubeconfig], options);
  const list = async (kind) => must(await cluster.admin.send('GET', `/api/v1/${kind}`)).items;
  return {
    cli,
    json: async (args, options) => JSON.parse((await cli([...args, '-o', 'json'], options)).stdout),
    everything: async () => JSON.stringify(await Promise.all(['secrets', 'events', 'pods'].map(list))),
  };
}

describe('before pullguard is installed', () => {
  const cluster = useLab({ values: null, seed });
  const { cli, json, everything } = commandsOn(cluster);
  beforeAll(() => startImageService(cluster.lab, 'service'));

  test('status finds a sound cluster safe', async () => {
    expect(await cli(['status'])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/not installed[^]*Safe to scale/),
    });
  });

  test('status finds every fault, says what installing would change, and writes nothing', async () => {
    must(await cluster.rotate({ 'quay.io': 'release:rotated' }));
    await cluster.given(
      host('booting', {}, { status: hostIn('inspecting') }),
      machineOSConfig('worker', 'quay.io/acme/os:1', 'absent'),
    );
    const before = await everything();
    const file = join(folderWith({ values: JSON.stringify(values) }), 'values');
    expect(await json(['status', '--values', file])).toMatchObject({
      safe: false,
      dependents: [
        { name: 'openshift-machine-api/pull-secret', state: 'stale' },
        { name: 'ci/regcred', state: 'missing' },
        { state: 'missing' },
      ],
      imageService: { state: 'stale', hostsAtRisk: [{ name: 'openshift-machine-api/booting' }] },
      machineOSConfigs: [{ name: 'worker', roles: { push: 'failing', base: 'ok', node: 'ok' } }],
      webhook: { installed: false },
      wouldChange: expect.arrayContaining(['create secret ci/regcred', 'restart the image service at once']),
    });
    expect(await cli(['status'])).toMatchObject({ code: 1, stdout: expect.stringContaining('Not safe') });
    expect(await everything()).toBe(before);
  });

  test('status does not take node credentials for delivered because they are asked for', async () => {
    const config = machineOSConfig(
      'asking',
      'registry.example.com/os:1',
      'both',
      {},
      { [NODE_PULL]: 'both' },
    );
    await cluster.given(secret(`${MCO}/both`, { 'registry.example.com': 'a:b' }), config);
    expect((await json(['status'])).dependents.at(-1)).toMatchObject({
      name: `${MCO}/pullguard-node-pull`,
      state: 'missing',
    });
    must(await cluster.admin.delete(config));
  });

  test('of several kubeconfigs, the first names the context', async () => {
    const other = readFileSync(cluster.lab.plane.kubeconfig, 'utf8')
      .replaceAll('"lab"', '"other"')
      .replace(/"token":"\w+"/, '"token":"wrong"');
    const files = [cluster.lab.plane.kubeconfig, join(folderWith({ other }), 'other')];
    expect((await pullguard(['status'], { env: { KUBECONFIG: files.join(':') } })).stdout).toContain(
      'Dependents',
    );
    expect(
      (await pullguard(['status'], { env: { KUBECONFIG: files.reverse().join(':') } })).stderr,
    ).toContain('not logged in');
  });

  test('a cluster that cannot be reached, or a context that is not there, exits 2', async () => {
    const kubeconfig = readFileSync(cluster.lab.plane.kubeconfig, 'utf8').replace(
      cluster.lab.plane.server,
      `https://127.0.0.1:${await freePort('127.0.0.1')}`,
    );
    const env = { KUBECONFIG: join(folderWith({ kubeconfig }), 'kubeconfig') };
    expect(await pullguard(['status'], { env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('ECONNREFUSED'),
    });
    expect(await cli(['status', '--context', 'other'])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('no context "other"'),
    });
  });
});

describe('once it is installed', () => {
  const cluster = useLab({
    values,
    seed: [
      ...seed,
      secret(`${MCO}/absent`, { 'quay.io': 'push:pw' }),
      machineOSConfig('worker', 'quay.io/acme/os:1', 'absent'),
    ],
  });
  const { cli, json, everything } = commandsOn(cluster);
  beforeAll(async () => {
    await startImageService(cluster.lab, 'service');
    await eventually(async () =>
      expect(await cluster.content('pullguard/pullguard-state', 'image-service.json')).toContain(
        (await cluster.read(imageServicePod('service'))).metadata.uid,
      ),
    );
  });

  test('status reads its values, its health and its certificate', async () => {
    expect(await json(['status'])).toMatchObject({
      safe: true,
      dependents: [{ state: 'fresh' }, { state: 'fresh' }, { state: 'fresh' }],
      imageService: { state: 'fresh', hostsAtRisk: [] },
      webhook: { installed: true, readyReplicas: 2, certificateExpires: expect.any(String), problems: [] },
      notChecked: [],
    });
  });

  test('check --cluster reads what the files lack, and shows what would change and restart', async () => {
    const before = await everything();
    const proposed = authFile({ ...SAMPLE_LOGINS, 'quay.io': 'release:next' });
    expect((await json(['check', '--cluster', '-'], { input: proposed })).impact).toEqual({
      installed: true,
      registries: { added: [], changed: ['quay.io'], removed: [] },
      dependents: ['openshift-machine-api/pull-secret', 'ci/regcred'],
      stuck: [],
      restarts: [
        { workload: expect.stringContaining('image service'), when: expect.stringContaining('at once') },
        { workload: 'Deployment ci/builder', when: 'at once' },
      ],
    });
    expect(await everything()).toBe(before);
  });

  test('check --cluster promises no change to a foreign secret, and shows what the nodes would be given', async () => {
    const manifests = [
      globalSecret({ ...SAMPLE_LOGINS, 'registry.redhat.io': 'content:next' }),
      secret('ci/content', { 'mine.example.com': 'a:b' }),
      secret(`${MCO}/pull`, { 'quay.io': 'pull:pw' }),
      machineOSConfig('worker', 'quay.io/acme/os:1', 'absent', {}, { [NODE_PULL]: 'pull' }),
    ];
    const input = manifests.map((each) => JSON.stringify(each)).join('\n');
    expect((await json(['check', '--cluster', '-'], { input })).impact).toMatchObject({
      dependents: ['openshift-machine-api/pull-secret'],
      stuck: [{ name: 'ci/content', reason: expect.stringContaining('not created by pullguard') }],
      nodeCredentials: { added: ['quay.io/acme/os'] },
    });
  });

  test.each([
    ['the global secret', globalSecret({ 'other.example.com': 'a:b' })],
    ['a referenced secret', secret(`${MCO}/absent`, { 'other.example.com': 'a:b' })],
    ['a MachineOSConfig', machineOSConfig('worker', 'other.example.com/os:1', 'absent')],
  ])('check --cluster and the webhook say the same of %s', async (_, manifest) => {
    const { results } = await json(['check', '--cluster', '-'], { input: JSON.stringify(manifest) });
    const { message } = await cluster.admin.patch(manifest, manifest, { as: 'careless' });
    const denials = results[0].findings.filter(({ severity }) => severity === 'deny');
    expect(message).toContain(`request: ${denials.length} problem`);
    for (const denial of denials) expect(message).toContain(denial.message);
  });

  test('check --cluster says what its user may not read, and goes on', async () => {
    const { server, identity } = cluster.lab.plane;
    await cluster.admin.apply(object('v1', 'ServiceAccount', 'ci/pipeline'));
    const { status } = must(
      await cluster.admin.send('POST', '/api/v1/namespaces/ci/serviceaccounts/pipeline/token', {}),
    );
    const kubeconfig = kubeconfigFor(server, identity.cert, { token: status.token });
    const env = { KUBECONFIG: join(folderWith({ kubeconfig }), 'kubeconfig') };
    const check = (input) => pullguard(['check', '--cluster', '-'], { env, input });

    const { code, stdout } = await check(authFile(SAMPLE_LOGINS));
    expect(code).toBe(0);
    for (const what of ['what it would replace', 'the installed values', 'what would change and restart']) {
      expect(stdout).toMatch(new RegExp(`not.checked.* ${what}.*: 403 Forbidden`));
    }
    expect(stdout).not.toContain('No dependent would change');
    expect((await check(JSON.stringify(secret(`${MCO}/absent`, {})))).stdout).toContain('[not-checked]');
    expect((await check('{"auths":[]}')).code).toBe(1);
  });

  test("audit reads every replica's pod, and tells each stored change once", async () => {
    for (let count = 0; count < 3; count++) await cluster.rotate('{}', { as: 'stubborn' });
    const { resourceVersion } = must(
      await cluster.rotate({ 'quay.io': 'release:audited' }, { as: 'rotator' }),
    ).metadata;
    await eventually(() => {
      expect(cluster.log({ action: 'source-stored', revision: resourceVersion })).toHaveLength(2);
      expect(cluster.log({ action: 'workload-restarted' })).not.toEqual([]);
    });
    const { entries } = await json(['audit']);
    expect(
      entries.filter(({ action, revision }) => action === 'source-stored' && revision === resourceVersion),
    ).toHaveLength(1);
    expect(entries.filter(({ user }) => user === 'stubborn')).toHaveLength(3);
    expect((await cli(['audit'])).stdout).toMatch(
      /rotator update Secret openshift-config\/pull-secret.*changed quay.io[^]*workload-restarted/,
    );
  });

  test('metrics count decisions and time them, with no name in any label', async () => {
    await cluster.admin.create(machineOSConfig('counted', 'quay.io/acme/os:1', 'none'));
    const text = (await Promise.all(cluster.replicas.map((replica) => cluster.probe('/metrics', replica))))
      .map((reply) => reply.text)
      .join('');
    const counts = [
      ...text.matchAll(/pullguard_decisions_total\{kind="MachineOSConfig",verdict="denied"\} (\d+)/g),
    ];
    expect(counts.reduce((sum, [, count]) => sum + Number(count), 0)).toBe(
      cluster.log({ verdict: 'denied' }).filter((line) => line.object.kind === 'MachineOSConfig').length,
    );
    expect(text).toMatch(
      /decision_duration_seconds_count\{kind="Secret"\} [1-9][^]*certificate_expiry_timestamp_seconds \d{10}[^]*watch_age_seconds\{resource="secrets"\}/,
    );
    expect(new Set(text.match(/\w+(?==")/g))).toEqual(new Set(['kind', 'verdict', 'le', 'resource']));
  });

  test('status lists a copy whose entry was removed, and fails when no replica is ready', async () => {
    await cluster.lab.install({ ...values, dependents: values.dependents.slice(0, 1) }, 'upgrade');
    await cluster.scale(0);
    await eventually(async () =>
      expect(
        (await cluster.read(object('apps/v1', 'Deployment', 'pullguard/pullguard'))).status.readyReplicas,
      ).toBeUndefined(),
    );
    expect(await json(['status'])).toMatchObject({
      safe: false,
      leftBehind: ['ci/content'],
      webhook: { problems: ['no replica is ready'] },
    });
  });
});
