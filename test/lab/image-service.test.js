/** The image service beside its node's mirrors, its boot images and the hosts that it waits for. */
import { readFileSync } from 'node:fs';
import { nextSecond, settlePool } from '../../lab/machines.ts';
import { applyAll } from '../../lab/manifests.ts';
import {
  authFile,
  globalSecret,
  host,
  hostIn,
  imageServicePod,
  MACHINE_API,
  mirrorSet,
  OVERRIDE,
  SAMPLE_LOGINS,
} from '../support/fixtures.js';
import { crdsWithMachines, eventually, must, steadily, useLab } from '../support/lab.js';
import { adminShell } from '../support/programs.js';

const cluster = useLab({ crds: crdsWithMachines() });

const SOURCE = 'quay.io/openshift-release-dev';
const MIRRORS = [{ source: SOURCE, mirror: 'mirror.example.com/ocp' }];
const MIRROR_SET = mirrorSet('release', SOURCE, [MIRRORS[0].mirror]);
const LOGINS = { ...SAMPLE_LOGINS, 'mirror.example.com': 'mirror:sample' };

function recorded(name) {
  const { metadata, ...rest } = JSON.parse(
    readFileSync(new URL(`../fixtures/bare-metal/${name}.json`, import.meta.url)),
  );
  return { ...rest, metadata: { namespace: metadata.namespace, name: metadata.name } };
}

let made = [];
let pods = 0;
const given = async (...objects) => {
  made.push(...objects);
  await cluster.given(...objects);
};
const command = async (line) => {
  const { code, stdout } = await adminShell(cluster, { 'old.json': authFile(LOGINS) }).sh(
    `pullguard ${line} -o json`,
  );
  return { code, ...JSON.parse(stdout) };
};
const status = () => command('status');
const history = async () =>
  JSON.parse(await cluster.content('pullguard/pullguard-state', 'image-service.json'));
// No kubelet ends a pod on that node.
const isDeleted = async (pod) => (await cluster.read(pod)).metadata.deletionTimestamp !== undefined;
const isGone = (pod) => eventually(async () => expect(await isDeleted(pod)).toBe(true));
const stays = (pod) => steadily(async () => expect(await isDeleted(pod)).toBe(false));
const settle = async (name, options) => settlePool(cluster, name, await cluster.source(), options);

async function write(logins) {
  const metadata = { annotations: { [OVERRIDE]: `test ${Math.random()}` } };
  must(await cluster.admin.patch(globalSecret(), { metadata, data: globalSecret(logins).data }));
}

async function start() {
  await nextSecond();
  const pod = imageServicePod(`service-${++pods}`, Date.now(), 'master-0');
  await given(pod);
  const { uid } = (await cluster.read(pod)).metadata;
  await eventually(async () => expect(Object.keys((await history()).containers).join()).toContain(uid));
  return pod;
}

beforeEach(async () => {
  for (const each of made.splice(0)) await cluster.admin.delete(each);
  await write(LOGINS);
  for (const name of ['master', 'worker']) await settle(name);
});

describe('moving to a mirror', () => {
  test('is not safe, and the old credential stays, until every pool and the service have the mirror sets', async () => {
    const first = await start();
    expect(await status()).toMatchObject({ code: 0 });
    await given(MIRROR_SET);
    await stays(first);
    expect(await status()).toMatchObject({
      code: 1,
      machineConfigPools: [{ lacksMirrors: true }, { lacksMirrors: true }],
      imageService: { state: 'stale', restart: 'when the masters have the current mirror sets' },
    });

    await settle('master', { mirrors: MIRRORS, agoMs: 0 });
    await isGone(first);
    const second = await start();
    await stays(second);
    const remove = (key) => command(`rotate --remove ${key} --dry-run`);
    expect(await remove('quay.io')).toMatchObject({
      code: 1,
      findings: expect.arrayContaining([
        expect.objectContaining({ code: 'mirrors-pending', message: expect.stringMatching(/: worker$/) }),
      ]),
    });
    expect(await remove('registry.redhat.io')).toMatchObject({ code: 0 });

    await settle('worker', { mirrors: MIRRORS });
    expect([await status(), await remove('quay.io')]).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(cluster.log({ action: 'image-service-restarted', name: first.metadata.name })).toHaveLength(1);
  });

  test('in the wrong order restarts the service only once its node has the mirror sets', async () => {
    const pod = await start();
    await given(MIRROR_SET);
    await write({ 'mirror.example.com': LOGINS['mirror.example.com'] });
    await stays(pod);
    await settle('master', { mirrors: MIRRORS, agoMs: 0 });
    await isGone(pod);
  });

  test('does not hold back a restart for a new password', async () => {
    const pod = await start();
    await given(MIRROR_SET);
    await write({ ...LOGINS, 'quay.io': 'release:new' });
    await isGone(pod);
  });

  test('restarts a service that started too early while pullguard was down', async () => {
    await cluster.scale(0);
    await nextSecond();
    const pod = imageServicePod('unseen', Date.now(), 'master-0');
    await applyAll(cluster.admin, (made = [pod, MIRROR_SET]));
    for (const name of ['master', 'worker']) {
      await settle(name, {
        mirrors: [...MIRRORS, { source: 'a.example.com', mirror: 'b.example.com' }],
        agoMs: 0,
      });
    }
    expect((await status()).imageService).toMatchObject({ state: 'unknown' });
    await cluster.scale(2);
    await isGone(pod);
  });
});

test('the service is not fresh while a boot image has a URL from before its start', async () => {
  const image = recorded('preprovisioningimage');
  await given(image);
  await start();
  expect(await status()).toMatchObject({
    code: 1,
    imageService: { state: 'rebuilding', reason: expect.stringContaining('h1') },
  });
  await given({ ...image, status: { ...image.status, imageUrl: 'http://images.example.com/new' } });
  expect(await status()).toMatchObject({ code: 0, imageService: { state: 'fresh' } });
});

describe('a restart', () => {
  const rotateOther = () => write({ ...LOGINS, 'registry.redhat.io': 'content:new' });
  const inspecting = (name, startedAgoMs) =>
    host(
      name,
      {},
      {
        status: {
          ...hostIn('inspecting'),
          operationHistory: { inspect: { start: new Date(Date.now() - startedAgoMs).toISOString() } },
        },
      },
    );

  test('does not wait for a host whose inspection failed, nor for one that began hours ago', async () => {
    const pod = await start();
    const failed = recorded('host-inspection-error');
    failed.status.lastUpdated = new Date().toISOString();
    await given(failed, inspecting('stuck', 2 * 3_600_000));
    await rotateOther();
    await isGone(pod);
  });

  test('names the hosts that it waits for', async () => {
    const pod = await start();
    await given(inspecting('busy', 60_000));
    await rotateOther();
    await eventually(async () =>
      expect(await cluster.events(pod.metadata.name, 'ImageServiceWaiting')).toMatchObject([
        { message: expect.stringContaining(`${MACHINE_API}/busy`) },
      ]),
    );
    expect((await status()).imageService.waitsFor).toEqual([`${MACHINE_API}/busy`]);
    expect((await command('trace old.json')).holders).toContainEqual(
      expect.objectContaining({ kind: 'ImageService', fix: expect.stringContaining(`${MACHINE_API}/busy`) }),
    );
  });
});

describe('a host', () => {
  const now = () => new Date().toISOString();
  const servicing = (name) =>
    host(
      name,
      {},
      { status: { ...hostIn('provisioned'), operationalStatus: 'servicing', lastUpdated: now() } },
    );
  const inState = (state) => host(state, {}, { status: { ...hostIn(state), lastUpdated: now() } });
  const atRisk = async () =>
    Object.fromEntries(
      (await status()).imageService.hostsAtRisk.map(({ name, advice }) => [name.split('/')[1], advice]),
    );

  test('at risk is given advice that suits its state, and is no longer at risk after the retry', async () => {
    const pod = await start();
    await given(inState('inspecting'), inState('deprovisioning'), servicing('serviced'));
    await write({ ...LOGINS, 'mirror.example.com': 'mirror:new', 'quay.io': 'release:new' });
    await isGone(pod);
    await start();
    const advice = await atRisk();
    expect(advice).toEqual({
      inspecting: expect.stringContaining('oc -n'),
      deprovisioning: expect.not.stringContaining('oc -n'),
      serviced: expect.not.stringContaining('oc -n'),
    });
    expect((await adminShell(cluster).sh(/oc -n.*/.exec(advice.inspecting)[0])).code).toBe(0);
    await eventually(async () => expect((await history()).hostsAtRisk).toHaveLength(2));
    expect(Object.keys(await atRisk())).toEqual(['deprovisioning', 'serviced']);
  });

  test('that began to prepare or be serviced after the restart does not hold up a revocation', async () => {
    await write({ ...LOGINS, 'quay.io': 'release:new' });
    for (const name of ['master', 'worker']) await settle(name);
    await start();
    await nextSecond();
    await given(inState('preparing'), servicing('worker-0'));
    expect(await command('trace old.json')).toMatchObject({ code: 0, holders: [] });
  });

  test('that is about to boot draws a warning if the service is down, or its pool would serve it the old credential', async () => {
    const warnings = async () => (await cluster.admin.create(host('new'), { dryRun: true })).warnings;
    expect(await warnings()).toEqual([expect.stringContaining('[image-service-down]')]);
    await settle('worker', { paused: true });
    await write({ ...LOGINS, 'quay.io': 'release:new' });
    await start();
    expect(await warnings()).toEqual([expect.stringContaining('[pool-serves-old] pool worker is paused')]);
    await settle('worker');
    await eventually(async () => expect(await warnings()).toEqual([]));
  });
});
