import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Api } from '../../src/kubernetes/api.ts';
import { Connection } from '../../src/kubernetes/connection.ts';
import { WatchedCluster } from '../../src/kubernetes/watched-cluster.ts';
import { secrets } from '../../src/runtime/resources.ts';
import { FaultyProxy } from '../support/faulty-proxy.js';
import { base64, globalSecret, KEY, secret } from '../support/fixtures.js';
import { eventually, must, steadily, useLab } from '../support/lab.js';
import { folderWith } from '../support/programs.js';

const WATCH_SECONDS = 10;
const COPY = secret('openshift-machine-api/pull-secret');

const cluster = useLab({ values: { watchSeconds: WATCH_SECONDS } });
const copyIsFresh = async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source());
const editCopy = async (annotations) =>
  must(await cluster.admin.patch(COPY, { metadata: { annotations }, data: { [KEY]: base64('edited') } }));

test('replicas that resume their watches after etcd is restored follow what is stored', async () => {
  const restore = await cluster.lab.plane.backUp();
  for (let count = 0; count < 100; count++) {
    must(await cluster.admin.create(secret(`default/filler-${count}`)));
  }
  must(await cluster.rotate());
  const latest = await cluster.read(globalSecret());
  await cluster.lab.caughtUpWith([latest]);

  // Frozen, they never find the API server down, just as behind a load balancer.
  await cluster.whileFrozen(restore);
  const { metadata } = await editCopy();
  expect(Number(metadata.resourceVersion)).toBeLessThan(Number(latest.metadata.resourceVersion));
  await eventually(copyIsFresh, WATCH_SECONDS * 1000 + 5000);
  await cluster.lab.ready();
}, 120_000);

test.each([
  ['behind', -3_600_000],
  ['ahead', 3_600_000],
])(
  'the fan-out of a replica whose clock is an hour %s is left alone, and undone if it is never stored',
  async (_, skew) => {
    const { resourceVersion } = (await cluster.read(globalSecret())).metadata;
    await editCopy({
      'pullguard.dev/pending-write': `${resourceVersion} ${new Date(Date.now() + skew).toISOString()}`,
    });
    await steadily(
      async () => expect(await cluster.content('openshift-machine-api/pull-secret')).toBe('edited'),
      2500,
    );
    await eventually(copyIsFresh, 3000);
  },
);

/** Runs the work with a cache of its own, and what that cache reports. */
async function withWatches(work, { kubeconfig = cluster.lab.plane.kubeconfig, seconds = 60 } = {}) {
  const connection = await Connection.open({ kubeconfig });
  const reports = [];
  const watched = new WatchedCluster(new Api(connection), seconds, {
    health: (_, failure) => reports.push(failure),
    listenerFailed: (_, error) => reports.push(error.message),
  });
  try {
    await work(watched, reports);
  } finally {
    for (const watch of watched.watches) watch.stop();
  }
}

test('an exception in a listener is reported as one, and costs no listener its event', () =>
  withWatches(async (watched, reports) => {
    const heard = [];
    let mistakes = 2;
    const listeners = {
      faulty() {
        if (mistakes-- > 0) throw new TypeError('a mistake');
        heard.push('faulty');
      },
      sound: () => heard.push('sound'),
    };
    for (const onChange of Object.values(listeners)) {
      watched.watch({ resource: secrets, namespace: 'default', name: 'watched' }, { onChange });
    }
    await watched.start();
    must(await cluster.admin.create(secret('default/watched')));
    await eventually(() => expect(heard).toEqual(['sound', 'faulty']));
    expect(reports).toEqual(['a mistake', 'a mistake']);
  }));

test.each([
  ['resumed', 60_000, (resume) => resume()],
  ['out of time', 2000, () => undefined],
])('a paused watch holds up a list, and hears what it missed once it is %s', (_, ms, end) =>
  withWatches(async (watched, reports) => {
    const [scope, heard] = [{ resource: secrets, name: `paused-${ms}` }, []];
    const copy = secret(`default/${scope.name}`);
    watched.watch(scope, { onChange: (_, gone) => heard.push(gone ? 'gone' : 'there') });
    await watched.start();
    must(await cluster.admin.create(copy));
    await eventually(() => expect(heard).toEqual(['there']));

    const resume = watched.pause(scope, ms);
    let isListed = false;
    void watched
      .cached()
      .list(scope)
      .then(() => (isListed = true));
    must(await cluster.admin.delete(copy));
    await steadily(() => expect([heard, isListed]).toEqual([['there'], false]), 300);
    end(resume);
    await eventually(() => expect([heard, isListed]).toEqual([['there', 'gone'], true]));
    expect([await watched.cached().list(scope), reports]).toEqual([[], []]);
  }),
);

test('a watch that is resumed for the last second of its period gets as long to reply as any other', async () => {
  const { plane } = cluster.lab;
  const proxy = new FaultyProxy();
  proxy.fault = (url) => url.includes('watch=true') && 'hang';
  const config = readFileSync(plane.kubeconfig, 'utf8').replace(plane.server, await proxy.start(plane));
  const scope = { resource: secrets, name: 'slow' };
  await withWatches(
    async (watched, reports) => {
      watched.watch(scope);
      await watched.start();
      await eventually(() => expect(proxy.struck.hang).toBe(1));
      // The period lasts 4.5 to 6 s.
      watched.pause(scope, 4400);
      await eventually(() => expect(proxy.struck.hang).toBe(2), 10_000);
      await steadily(() => expect(reports).toEqual([]), 4500);
    },
    { kubeconfig: join(folderWith({ config }), 'config'), seconds: 6 },
  );
});
