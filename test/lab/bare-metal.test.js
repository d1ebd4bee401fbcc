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
import { eventually, must, sampleCluster, sleep, steadily, useLab } from '../support/lab.js';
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
const start = (name, at) => cluster.given(imageServicePod(name, at));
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
    await start('skewed', Date.now() - HOUR);
    await stays('skewed');
  });

  test('is not restarted by a label, a dry run or a restart of pullguard', async () => {
    must(await cluster.admin.patch(globalSecret(), { metadata: { labels: { a: 'b' } } }));
    must(await cluster.rotate({ 'quay.io': 'release:dry' }, { dryRun: true }));
    await cluster.restartReplicas();
    await stays('skewed');
  });

  test('waits for booting hosts after a change to another registry, and hosts are warned meanwhile', async () => {
    await setState('provisioning');
    await rotateOther();
    await stays('skewed');
    expect((await cluster.admin.create(host('warned'))).warnings).toEqual([
      expect.stringContaining('[image-service-stale]'),
    ]);
    expect(await cluster.events('busy')).toEqual([]);
  });

  test("is restarted at once, and once, when the agent's credential changes, and the booting host is told", async () => {
    const before = await cluster.read(host('busy'));
    await rotateAgent();
    await isGone('skewed');
    await start('second');
    await stays('second');
    expect(restarts('skewed')).toHaveLength(1);
    expect(await cluster.events('busy')).toMatchObject([
      { type: 'Warning', reason: 'HostAtRisk', message: expect.stringContaining('reboot.metal3.io') },
    ]);
    expect(await cluster.events('warned')).toEqual([]);
    expect(await cluster.read(host('busy'))).toEqual(before);
  });

  test('needs no restart after a change that was undone while it waited', async () => {
    const before = await cluster.source();
    await rotateOther();
    await sleep(400);
    must(await cluster.rotate(before));
    await sleep(400);
    await setState('provisioned');
    await stays('second');
  });

  test('that started before a lost write is left alone, and one that started during it is restarted', async () => {
    await loseAWrite();
    await sleep(1100);
    await start('during');
    await eventually(async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source()));
    await isGone('during');
    await stays('second');
  });

  test('is restarted for a change that was made while pullguard was down', async () => {
    await cluster.scale(0);
    await rotateAgent();
    await cluster.scale(2);
    await isGone('second');
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
  });
});

describe('the host webhook', () => {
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
      { verdict: 'allowed', boots: 'inspection', revision: resourceVersion },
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
    await cluster.given(
      object('metal3.io/v1alpha1', 'Provisioning', 'provisioning-configuration', {
        spec: { watchAllNamespaces: true },
      }),
    );
    const reply = await cluster.admin.create(host('elsewhere/two', oci('unreadable')));
    expect(reply.body.metadata.annotations).toHaveProperty([STAMP]);
    expect(reply.warnings).toEqual([expect.stringContaining('[not-checked]')]);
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
    await cluster.admin.apply(host('oci', oci('disk'), { status: hostIn('provisioned') }));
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
    await sleep(500);
    const settled = await cluster.read(COPY);
    await steadily(async () => expect(await cluster.read(COPY)).toEqual(settled));
    running = false;
    await operator;
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
    expect(writes + cluster.log({ action: 'dependent-repaired' }).length - repairs).toBeLessThanOrEqual(30);
  },
);
