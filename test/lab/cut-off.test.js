import { FaultyProxy } from '../support/faulty-proxy.js';
import { base64, host, KEY, machineOSConfig, object, secret } from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';

// The promise, and the time to notice a silent watch: twice watchSeconds.
const CONVERGE_MS = 5000 + 4000;

const proxy = new FaultyProxy();
const cluster = useLab({ interpose: (plane) => proxy.start(plane), values: { watchSeconds: 2 } });

const copyIsFresh = async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source());
const codesIn = ({ warnings }) => warnings.map((warning) => /^\[([\w-]+)\]/.exec(warning)[1]);

/** Hangs these requests. Returns once both replicas have lost their cache of mirror sets, which every rule reads. */
async function hang(urls) {
  const since = cluster.log().length;
  proxy.fault = (url) => (urls.test(url) ? 'hang' : undefined);
  await eventually(() => {
    const failing = cluster
      .log()
      .slice(since)
      .filter(({ msg, watch }) => msg === 'A watch is failing' && watch.startsWith('imagedigestmirrorsets'));
    expect(new Set(failing.map(({ replica }) => replica)).size).toBe(2);
  }, 15_000);
}

afterEach(async () => {
  proxy.fault = () => undefined;
  await cluster.restartReplicas();
});

test('a watch that has gone silent is noticed', async () => {
  proxy.silenceWatches();
  must(
    await cluster.admin.patch(secret('openshift-machine-api/pull-secret'), { data: { [KEY]: base64('{}') } }),
  );
  await eventually(copyIsFresh, CONVERGE_MS);
});

test('one API that hangs stops neither the fan-out nor a certain denial', async () => {
  await hang(/imagedigestmirrorsets/);
  expect((await cluster.rotate()).ok).toBe(true);
  await copyIsFresh();
  expect((await cluster.rotate('{"auths":[]}')).message).toContain('[secret-unparseable]');
});

test.each([
  ['a moment ago', async () => (proxy.fault = () => 'hang')],
  // All but the watches that keep it ready, without which the Service would send it nothing.
  ['so long ago that its caches are void', () => hang(/^(?!.*secrets\?.*name%3D(pull-secret|pullguard-))/)],
])('a replica that was cut off %s answers in time, and denies nothing unread', async (_, cutOff) => {
  await cutOff();
  const [rotation, config, booting] = await Promise.all([
    cluster.rotate(),
    cluster.admin.create(machineOSConfig('unread', 'registry.example.com/os:1', 'absent'), { dryRun: true }),
    cluster.admin.create(host('unread'), { dryRun: true }),
  ]);
  expect([rotation.ok, config.ok, booting.ok]).toEqual([true, true, true]);
  // A warning reaches the client only if the answer came before the API server gave up.
  expect(rotation.warnings).toContainEqual(
    expect.stringMatching(/^\[dependent-(pending|failed)\].*openshift-machine-api\/pull-secret/),
  );
  expect(codesIn(config)).toContain('not-checked');
  expect(codesIn(booting)).toContain('copy-stale');
});

test('a replica that is cut off says why it is unready, and catches up afterwards', async () => {
  proxy.fault = () => 'hang';
  must(await cluster.rotate());
  await eventually(
    async () =>
      expect(await cluster.probe('/readyz')).toEqual({
        status: 503,
        text: expect.stringMatching(/cannot watch .*no reply/),
      }),
    15_000,
  );
  expect((await cluster.probe('/healthz')).status).toBe(200);

  proxy.fault = () => undefined;
  await eventually(copyIsFresh, 30_000);
  await cluster.lab.ready();
});

test('the refusals of an API server that is starting do not prolong an outage', async () => {
  /** Answers every request with this status, until the source's watches have tried this often. */
  async function refuse(status, attempts) {
    let count = 0;
    proxy.fault = (url) => {
      if (url.includes('openshift-config/secrets?')) count++;
      return status;
    };
    proxy.expireWatches();
    await eventually(() => expect(count).toBeGreaterThanOrEqual(attempts * cluster.replicas.length), 30_000);
  }
  // The ninth pause is as long as any gets.
  await refuse(503, 9);
  await refuse(403, 1);
  proxy.fault = () => undefined;
  must(await cluster.rotate());
  await eventually(copyIsFresh);
  await eventually(async () => expect((await cluster.probe('/readyz')).status).toBe(200));
});

test('a rotated ServiceAccount token is picked up', async () => {
  const account = object('v1', 'ServiceAccount', 'pullguard/pullguard');
  // A new account of the same name voids the old tokens, once the API server's cache lets go of them.
  must(await cluster.admin.delete(account));
  must(await cluster.admin.create(account));
  await eventually(() => expect(cluster.log({ reason: '401 Unauthorized' })).not.toHaveLength(0), 30_000);
  const pids = cluster.replicas.map(({ pid }) => pid);
  for (const replica of cluster.replicas) await replica.rotateToken();
  must(await cluster.rotate());
  await eventually(copyIsFresh, CONVERGE_MS);
  expect(cluster.replicas.map(({ pid }) => pid)).toEqual(pids);
});
