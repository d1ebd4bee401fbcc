import {
  authFile,
  clusterVersion,
  DIGEST,
  dockercfg,
  globalSecret,
  machineOSConfig,
  MCO,
  mirrorSet,
  NODE_PULL,
  puller,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { sampleCluster, useLab } from '../support/lab.js';
import { runFix, pullguard } from '../support/programs.js';
import { startRegistry } from '../support/registry.js';
import { readerKubeconfig } from '../support/users.js';

const LOGINS = {
  ...SAMPLE_LOGINS,
  'quay.io/acme': 'acme:pw',
  'first.example.com/': 'a:b',
  'second.example.com': 'a:b',
};
const cluster = useLab({
  values: null,
  seed: [
    ...sampleCluster().filter(({ kind }) => !['Provisioning', 'ServiceAccount'].includes(kind)),
    mirrorSet('acme', 'quay.io/acme', ['first.example.com/acme', 'second.example.com/acme']),
    secret(`${MCO}/push`, { 'os.example.com': 'push:pw' }),
    secret(`${MCO}/pull`, { 'os.example.com': 'pull:pw' }),
    dockercfg(`${MCO}/pullguard-node-pull`, { 'os.example.com/worker': 'pull:pw' }),
    puller('pullguard-node-pull'),
    machineOSConfig('worker', 'os.example.com/worker:latest', 'push', {}, { [NODE_PULL]: 'pull' }),
  ],
});
beforeEach(() => cluster.given(globalSecret(LOGINS), clusterVersion('4.20.0')));

async function json(args, kubeconfig = cluster.lab.plane.kubeconfig) {
  const { code, stdout } = await pullguard([...args, '-o', 'json', '--kubeconfig', kubeconfig]);
  return { code, ...JSON.parse(stdout || '{}') };
}
const inGlobal = (key) => ({ key, secret: 'openshift-config/pull-secret' });

describe('explain', () => {
  test('gives the mirrors in order, with the key that wins, those that it shadows, and near misses', async () => {
    expect(await json(['explain', `quay.io/acme/app@${DIGEST}`])).toMatchObject({
      code: 0,
      reason: expect.stringContaining('from second.example.com/acme/app'),
      endpoints: [
        {
          repository: 'first.example.com/acme/app',
          state: 'none',
          nearMisses: [expect.stringContaining('trailing slash')],
        },
        { repository: 'second.example.com/acme/app', winner: inGlobal('second.example.com') },
        { isMirror: false, winner: inGlobal('quay.io/acme'), shadowed: [inGlobal('quay.io')] },
      ],
    });
  });

  test('says that a tag passes digest mirrors by', async () => {
    expect(await json(['explain', 'quay.io/acme/app:1'])).toMatchObject({
      endpoints: [{ isMirror: false }],
      notes: [expect.stringContaining('only by digest')],
    });
  });

  test("takes a pool's merge with --pool, on the releases that use it", async () => {
    const explain = (...flags) => json(['explain', 'os.example.com/worker:latest', ...flags]);
    expect(await explain()).toMatchObject({ code: 1 });
    expect(await explain('--pool', 'worker')).toMatchObject({
      code: 0,
      endpoints: [{ winner: { secret: `${MCO}/pullguard-node-pull` } }],
    });
    expect(await explain('--pool', 'absent')).toEqual({
      code: 2,
      answer: 'cannot tell',
      reason: 'there is no MachineConfigPool absent',
    });
    await cluster.given(clusterVersion('4.21.0'));
    expect(await explain('--pool', 'worker')).toMatchObject({
      code: 1,
      notes: [expect.stringContaining('from 4.21')],
    });
  });

  test('cannot tell without the mirror sets', async () => {
    expect(
      await json(
        ['explain', 'quay.io/a/b'],
        await readerKubeconfig(cluster, { except: 'imagetagmirrorsets' }),
      ),
    ).toEqual({
      code: 2,
      answer: 'cannot tell',
      reason: 'cannot read the mirror sets or the Image cluster: 403 Forbidden',
    });
  });

  test("gives skopeo's verdict with --verify", async () => {
    const registry = await startRegistry('Bearer', ['pusher', 'reader', 'stranger']);
    try {
      expect(await registry.push('team/app:1', authFile({ [registry.host]: 'pusher:right' }))).toBe(true);
      for (const [login, path] of [
        ['reader:right', 'team/app:1'],
        ['reader:right', 'team/app:2'],
        ['stranger:right', 'team/app:1'],
      ]) {
        await cluster.given(globalSecret({ [registry.host]: login }));
        const { code } = await json([
          'explain',
          `${registry.host}/${path}`,
          '--verify',
          '--registry-ca',
          registry.caFile,
        ]);
        expect(code).toBe((await registry.pull(path, await cluster.source())) ? 0 : 1);
      }
    } finally {
      await registry.stop();
    }
  });
});

describe('status --upgrade-to', () => {
  const breaks = (code) => ({ code: 1, upgrade: { findings: [{ code }] } });

  test('fails a cluster whose new nodes would not join on 4.21, and its fix mends that', async () => {
    expect(await json(['status'])).toMatchObject({ code: 0 });
    const report = await json(['status', '--upgrade-to', '4.21']);
    expect(report).toMatchObject(breaks('node-credential-missing'));
    await runFix(cluster, report.upgrade.findings[0].fixes[0]);
    expect(await json(['status', '--upgrade-to', '4.21'])).toMatchObject({
      code: 0,
      upgrade: { findings: [] },
    });
  });

  test('fails a field that 4.20 would refuse', async () => {
    await cluster.given(
      clusterVersion('4.19.0'),
      globalSecret({ ...LOGINS, 'docker.io': { auth: 'YTpi', identitytoken: 't' } }),
    );
    expect(await json(['status'])).toMatchObject({ code: 0 });
    expect(await json(['status', '--upgrade-to', '4.20.1'])).toMatchObject(breaks('field-refused'));
  });

  test('is the default once an update is asked for', async () => {
    const ask = (desiredUpdate) => cluster.admin.patch(clusterVersion(), { spec: { desiredUpdate } });
    await ask({ version: '4.21.2' });
    expect(await json(['status'])).toMatchObject({
      ...breaks('node-credential-missing'),
      reason: expect.stringContaining('4.21.2'),
    });
    await ask(null);
  });
});
