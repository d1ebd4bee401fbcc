import { FaultyProxy } from '../support/faulty-proxy.js';
import { base64, KEY, namespace, secret } from '../support/fixtures.js';
import { must, sampleCluster, useLab } from '../support/lab.js';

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
      expect(cluster.log({ msg: 'A watch is failing' })).toEqual([]);
    },
  );
});

describe('behind a proxy that speaks only HTTP/1.1', () => {
  const { everyCopyIsWatched } = labBehind(new FaultyProxy(), { onlyHttp1: true });

  test('no watch waits behind another', everyCopyIsWatched);
});
