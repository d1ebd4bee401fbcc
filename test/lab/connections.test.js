import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Connection } from '../../src/kubernetes/connection.ts';
import { FaultyProxy } from '../support/faulty-proxy.js';
import { base64, KEY, namespace, secret } from '../support/fixtures.js';
import { eventually, must, sampleCluster, sleep, useLab } from '../support/lab.js';
import { folderWith } from '../support/programs.js';

// More watches than one HTTP/2 connection carries.
const TEAMS = Array.from({ length: 100 }, (_, index) => `team-${index}`);

function labBehind(proxy, options) {
  const cluster = useLab({
    interpose: (plane) => proxy.start(plane, options),
    seed: [...sampleCluster(), ...TEAMS.map((name) => namespace(name))],
    values: { dependents: [{ name: 'regcred', namespaces: TEAMS, registries: ['*'] }] },
  });
  async function everyCopyIsWatched() {
    const copies = TEAMS.map((team) => `${team}/regcred`);
    for (const copy of copies) {
      must(await cluster.admin.patch(secret(copy), { data: { [KEY]: base64('{}') } }));
    }
    for (const copy of copies) await cluster.follows(copy);
  }
  return { cluster, everyCopyIsWatched };
}

describe('over HTTP/2', () => {
  const proxy = new FaultyProxy();
  const { cluster, everyCopyIsWatched } = labBehind(proxy);
  const failingWatches = () =>
    cluster.log({ msg: 'A watch is failing' }).filter(({ watch }) => !watch.includes('late/'));

  test.each(['shed', 'cut'])(
    'the watches on a connection that is %s go on, without listing again',
    async (how) => {
      await everyCopyIsWatched();
      await cluster.given();
      const requests = [];
      proxy.fault = (url) => void requests.push(url);
      if (how === 'shed') proxy.shedConnections(1);
      else proxy.cutConnections();
      await everyCopyIsWatched();
      expect(requests.filter((url) => /secrets.*limit=/.test(url))).toEqual([]);
      expect(failingWatches()).toEqual([]);
    },
  );

  test('a new namespace whose first requests get no reply raises no Event', async () => {
    await cluster.admin.apply(namespace('late'));
    // As when its Role is still to come, and the API server is busy refusing.
    proxy.fault = (url) => url.includes('/namespaces/late/') && (url.includes('?') ? 403 : 'hang');
    const dependents = [{ name: 'regcred', namespaces: [...TEAMS, 'late'], registries: ['*'] }];
    const upgrade = cluster.lab.install({ drainSeconds: 0, dependents }, 'upgrade');
    await eventually(() => expect(proxy.struck.hang).toBeGreaterThanOrEqual(12), 30_000);
    proxy.fault = () => undefined;
    await upgrade;
    await cluster.follows('late/regcred');
    expect(cluster.log({ action: 'dependent-failing', namespace: 'late' })).toEqual([]);
  });

  test('a watch that is cut before its reply has begun goes on too', async () => {
    await everyCopyIsWatched();
    const hung = proxy.struck.hang ?? 0;
    proxy.fault = (url) => url.includes('watch=true') && 'hang';
    proxy.cutConnections();
    await eventually(() => expect(proxy.struck.hang).toBeGreaterThan(hung + TEAMS.length));
    proxy.fault = () => undefined;
    proxy.cutConnections();
    await everyCopyIsWatched();
    expect(failingWatches()).toEqual([]);
  });

  test('a quiet watch outlasts any number of cuts', async () => {
    for (let cuts = 0; cuts < 6; cuts++) {
      proxy.cutConnections();
      await sleep(2000);
    }
    expect(failingWatches()).toEqual([]);
  });
});

test('requests that time out one after another do not each replace the connections that work', async () => {
  let connections = 0;
  const server = createServer((request, reply) => request.url === '/quick' && reply.end('{}'));
  await once(server.on('connection', () => connections++).listen(0, '127.0.0.1'), 'listening');
  const config = {
    'current-context': 'a',
    contexts: [{ name: 'a', context: { cluster: 'a' } }],
    clusters: [{ name: 'a', cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
  };
  const connection = await Connection.open({
    kubeconfig: join(folderWith({ config: JSON.stringify(config) }), 'config'),
  });
  const get = (path, timeoutMs) => connection.text({ method: 'GET', path, timeoutMs });
  for (let round = 0; round < 5; round++) {
    await Promise.all(Array.from({ length: 10 }, () => get('/quick', 5000)));
    await expect(get('/slow', 50)).rejects.toThrow('no reply');
  }
  server.close().closeAllConnections();
  expect(connections).toBeLessThan(25);
});

describe('behind a proxy that speaks only HTTP/1.1', () => {
  const { everyCopyIsWatched } = labBehind(new FaultyProxy(), { onlyHttp1: true });

  test('no watch waits behind another', everyCopyIsWatched);
});
