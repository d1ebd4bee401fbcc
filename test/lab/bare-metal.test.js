import { nextSecond } from '../../lab/machines.ts';
import {
  base64,
  globalSecret,
  host,
  hostIn,
  imageServicePod,
  KEY,
  MACHINE_API,
  namespace,
  object,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';
import { REFUSE, refusingWebhook } from '../support/other-webhook.js';

const STAMP = 'pullguard.dev/pull-secret-revision';
const COPY = secret(`${MACHINE_API}/pull-secret`);
const HOUR = 3_600_000;

const cluster = useLab({
  seed: [
    ...sampleCluster(),
    namespace('elsewhere'),
    imageServicePod('at-install', Date.now() - HOUR),
    host('busy', {}, { status: hostIn('inspecting') }),
  ],
  prepare: refusingWebhook,
});

let agentLogin = SAMPLE_LOGINS['quay.io'];
const rotateOther = async () =>
  must(await cluster.rotate({ 'quay.io': agentLogin, 'other.example.com': `user:${Math.random()}` }));
const rotateAgent = async () =>
  must(await cluster.rotate({ 'quay.io': (agentLogin = `release:${Math.random()}`) }));
const setState = (state) => cluster.admin.apply(host('busy', {}, { status: hostIn(state) }));
const isGone = (name) =>
  eventually(async () => expect(await cluster.read(imageServicePod(name))).toBeUndefined());
const stays = (name, ms) =>
  steadily(async () => expect(await cluster.read(imageServicePod(name))).toBeDefined(), ms);
const history = async () =>
  JSON.parse(await cluster.content('pullguard/pullguard-state', 'image-service.json'));
const status = async () =>
  JSON.parse((await pullguard(['status', '-o', 'json', '--kubeconfig', cluster.lab.plane.kubeconfig])).stdout)
    .imageService;
const copyFollows = () =>
  eventually(async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source()), 7000);

async function start(name, at) {
  const { metadata } = await cluster.admin.apply(imageServicePod(name, at));
  await eventually(async () =>
    expect(Object.keys((await history()).containers).join()).toContain(metadata.uid),
  );
}

async function withoutService() {
  for (const { metadata } of await cluster.admin.list(imageServicePod('any'))) {
    await cluster.admin.delete(imageServicePod(metadata.name));
  }
  await copyFollows();
}

async function givenFreshService(name, hostState = 'available') {
  await withoutService();
  await setState('available');
  await eventually(async () => expect((await history()).hostsAtRisk).toEqual([]));
  await setState(hostState);
  await nextSecond();
  await start(name);
}

const waits = (name) =>
  eventually(async () => expect(await cluster.events(name, 'ImageServiceWaiting')).toHaveLength(1));
const restarts = (name) => cluster.log({ action: 'image-service-restarted', name });

async function loseAWrite() {
  const lost = globalSecret({ ...SAMPLE_LOGINS, 'quay.io': 'release:lost' });
  expect((await cluster.admin.patch(lost, { metadata: REFUSE, data: lost.data })).ok).toBe(false);
}

describe('the image service', () => {
  test('that may be stale at install is restarted only once no host is running the agent', async () => {
    await stays('at-install');
    expect(await cluster.events('at-install', 'ImageServiceWaiting')).toHaveLength(1);
    await setState('available');
    await isGone('at-install');
  });

  test('is not restarted in a loop, even if its node says that it started long ago', async () => {
    await givenFreshService('before-skewed');
    await rotateAgent();
    await isGone('before-skewed');
    await start('skewed', Date.now() - HOUR);
    await stays('skewed');
  });

  test('is not restarted by a label, a dry run or a restart of pullguard', async () => {
    await givenFreshService('labelled');
    must(await cluster.admin.patch(globalSecret(), { metadata: { labels: { a: 'b' } } }));
    must(await cluster.rotate({ 'quay.io': 'release:dry' }, { dryRun: true }));
    await cluster.restartReplicas();
    await stays('labelled');
  });

  test('waits for booting hosts after a change to another registry, but not when the agent credential changes', async () => {
    await givenFreshService('waiting', 'provisioning');
    await rotateOther();
    await waits('waiting');
    await stays('waiting');
    expect((await cluster.admin.create(host('warned'))).warnings).toEqual([
      expect.stringContaining('[image-service-stale]'),
    ]);
    expect(await cluster.events('busy')).toEqual([]);
    expect(await status()).toMatchObject({ state: 'stale', restart: 'after 1 host running the agent' });

    const before = await cluster.read(host('busy'));
    await rotateAgent();
    await isGone('waiting');
    await start('second');
    await stays('second');
    expect(restarts('waiting')).toHaveLength(1);
    expect(await cluster.events('busy')).toMatchObject([
      { type: 'Warning', reason: 'HostAtRisk', message: expect.stringContaining('reboot.metal3.io') },
    ]);
    expect(await cluster.events('warned')).toEqual([]);
    expect(await cluster.read(host('busy'))).toEqual(before);
  });

  test('needs no restart after a change that was undone while it waited', async () => {
    await givenFreshService('undone', 'provisioning');
    const [before, { stored }] = [await cluster.source(), await history()];
    await rotateOther();
    await waits('undone');
    must(await cluster.rotate(before));
    await eventually(async () => expect((await history()).stored).toEqual(stored));
    await setState('provisioned');
    await stays('undone');
  });

  test('that started before a lost write is left alone, and one that started during it is restarted', async () => {
    await givenFreshService('before-loss');
    await loseAWrite();
    await nextSecond();
    await cluster.admin.apply(imageServicePod('during'));
    await copyFollows();
    await isGone('during');
    await stays('before-loss');
  });

  test('is restarted for a change that was made while pullguard was down', async () => {
    await givenFreshService('outage');
    await cluster.scale(0);
    await rotateAgent();
    await cluster.scale(2);
    await isGone('outage');
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
  });

  test('is restarted, once, if its pod was created before a change and its container started after it', async () => {
    await withoutService();
    await cluster.admin.apply({ ...imageServicePod('pulling'), status: { phase: 'Pending' } });
    await rotateAgent();
    await nextSecond();
    await cluster.admin.apply(imageServicePod('pulling'));
    await isGone('pulling');
    await start('after-pulling');
    await stays('after-pulling');
  });

  test('is left alone when garbage is stored, and when the old content is back', async () => {
    await givenFreshService('spared');
    const good = await cluster.source();
    await cluster.scale(0);
    must(await cluster.rotate('{"auths":[]}'));
    await cluster.scale(2);
    await stays('spared');
    expect(await status()).toMatchObject({
      state: 'unknown',
      reason: expect.stringContaining('keeps what it has'),
    });
    must(await cluster.rotate(good));
    await copyFollows();
    await stays('spared');
    expect(await status()).toMatchObject({ state: 'fresh' });
  });

  test('is called fresh only while its pod is running and ready', async () => {
    await givenFreshService('ailing');
    const pod = imageServicePod('ailing');
    const stateWith = async (podStatus) => {
      must(await cluster.admin.patch(pod, { status: podStatus }, { subresource: 'status' }));
      return (await status()).state;
    };
    const [container] = (await cluster.read(pod)).status.containerStatuses;
    expect(await stateWith({})).toBe('fresh');
    expect(await stateWith({ containerStatuses: [{ ...container, ready: false }] })).toBe('not ready');
    const crashing = { ...container, ready: false, state: { waiting: { reason: 'CrashLoopBackOff' } } };
    expect(await stateWith({ containerStatuses: [crashing] })).toBe('not running');
  });
});

describe('the host webhook', () => {
  beforeEach(withoutService);
  const SERVICE_DOWN = expect.stringContaining('[image-service-down]');

  const oci = (secretName) => ({
    image: { url: 'oci://images.example.com/os/disk:1', ociAuthSecretName: secretName },
  });

  test("stamps a write that boots the agent with the source's resourceVersion, and keeps other annotations", async () => {
    const { resourceVersion } = (await rotateOther()).metadata;
    const created = must(
      await cluster.admin.create(host('new', {}, { metadata: { annotations: { mine: 'kept' } } })),
    );
    expect(created.metadata.annotations).toEqual({ mine: 'kept', [STAMP]: resourceVersion });
    expect(cluster.log({ name: 'new' })).toMatchObject([
      { codes: ['image-service-down'], boots: 'inspection', revision: resourceVersion },
    ]);

    const later = await rotateOther();
    expect(
      must(await cluster.admin.patch(created, { metadata: { labels: { a: 'b' } } })).metadata.annotations[
        STAMP
      ],
    ).toBe(resourceVersion);
    const deployed = must(
      await cluster.admin.patch(created, { spec: { customDeploy: { method: 'install_coreos' } } }),
    );
    expect(deployed.metadata.annotations[STAMP]).toBe(later.metadata.resourceVersion);
  });

  test('stamps a host whose name is generated', async () => {
    const created = must(
      await cluster.admin.create(host('', {}, { metadata: { name: undefined, generateName: 'node-' } })),
    );
    expect(created.metadata.annotations).toHaveProperty([STAMP]);
  });

  test('makes the copy fresh before the write returns', async () => {
    for (let round = 0; round < 3; round++) {
      must(await cluster.admin.patch(COPY, { data: { [KEY]: base64('edited') } }));
      must(await cluster.admin.create(host(`fresh-${round}`)));
      expect(await cluster.machineApiCopy()).toBe(await cluster.source());
    }
  });

  test('warns while the copy holds a write that is not stored', async () => {
    await loseAWrite();
    expect((await cluster.admin.create(host('early'))).warnings).toEqual([
      expect.stringContaining('[copy-stale]'),
      SERVICE_DOWN,
    ]);
    await rotateOther();
  });

  test("skips InfraEnv hosts, and other namespaces' unless the Provisioning watches them", async () => {
    const labels = { 'infraenvs.agent-install.openshift.io': 'env' };
    expect(
      must(await cluster.admin.create(host('infraenv', oci('absent'), { metadata: { labels } }))).metadata
        .annotations,
    ).toBeUndefined();
    expect(must(await cluster.admin.create(host('elsewhere/one'))).metadata.annotations).toBeUndefined();
    await cluster.admin.apply(
      object('metal3.io/v1alpha1', 'Provisioning', 'provisioning-configuration', {
        spec: { watchAllNamespaces: true },
      }),
    );
    await eventually(async () => {
      const reply = await cluster.admin.create(host('elsewhere/two', oci('unreadable')), { dryRun: true });
      expect(reply.body.metadata.annotations).toHaveProperty([STAMP]);
      expect(reply.warnings).toEqual([expect.stringContaining('[not-checked]'), SERVICE_DOWN]);
    });
  });

  test('denies an OCI image without its secret, and never the way back out', async () => {
    expect((await cluster.admin.create(host('oci', oci('disk')))).message).toContain(
      '[secret-missing] spec.image.ociAuthSecretName',
    );
    must(
      await cluster.admin.create(
        secret(`${MACHINE_API}/disk`, { 'images.example.com': { username: 'u', password: 'p' } }),
      ),
    );
    await cluster.admin.apply(host('oci', oci('disk'), { status: hostIn('provisioning') }));
    must(await cluster.admin.delete(secret(`${MACHINE_API}/disk`)));

    must(
      await cluster.admin.patch(host('oci'), {
        metadata: { annotations: { 'reboot.metal3.io': '{"force":true}' } },
      }),
    );
    must(await cluster.admin.patch(host('oci'), { spec: { image: null } }, { dryRun: true }));
    must(await cluster.admin.delete(host('oci')));
    expect(
      cluster
        .log({ name: 'oci' })
        .slice(-3)
        .map(({ boots }) => boots),
    ).toEqual(['reboot', 'deprovisioning', 'deprovisioning']);
  });
});

test.each([true, false])(
  'beside an operator that also writes the copy (watching the source: %s), it ends fresh in few writes',
  async (watchesSource) => {
    let [running, writes, seen] = [true, 0, {}];
    const operator = (async () => {
      while (running) {
        const [copy, source] = [await cluster.read(COPY), await cluster.read(globalSecret())];
        const versions = {
          copy: copy.metadata.resourceVersion,
          source: watchesSource && source.metadata.resourceVersion,
        };
        const woken = versions.copy !== seen.copy || versions.source !== seen.source;
        seen = versions;
        if (woken && copy.data[KEY] !== base64(source.data[KEY])) {
          writes++;
          await cluster.admin.replace({ ...copy, data: { [KEY]: base64(source.data[KEY]) } });
        }
      }
    })();
    const repairs = cluster.log({ action: 'dependent-repaired' }).length;
    for (let round = 0; round < 10; round++) {
      await rotateOther();
      await eventually(async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source()));
    }
    await eventually(async () => {
      const settled = await cluster.read(COPY);
      await steadily(async () => expect(await cluster.read(COPY)).toEqual(settled));
    });
    running = false;
    await operator;
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
    expect(writes + cluster.log({ action: 'dependent-repaired' }).length - repairs).toBeLessThanOrEqual(30);
  },
);
