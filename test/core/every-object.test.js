import { setImmediate as nextTurn } from 'node:timers/promises';
import { visitEveryObject } from '../../src/features/search/every-object.ts';

test('only a few kinds are listed at once, and the progress is told', async () => {
  const resources = Array.from({ length: 20 }, (_, index) => ({
    plural: `kind${index}s`,
    group: 'example.com',
  }));
  const told = [];
  let running = 0;
  let most = 0;
  const api = {
    discover: async () => ({
      resources: [...resources, { plural: 'pods', group: 'metrics.k8s.io' }],
      failures: [],
    }),
    async scan(_, visit) {
      most = Math.max(most, ++running);
      await nextTurn();
      for (let count = 0; count < 50; count++) visit({});
      running--;
    },
  };
  const searched = await visitEveryObject(api, {
    visit() {},
    skips: () => false,
    onProgress: (text) => told.push(text),
  });
  expect([most, told.at(-1)]).toEqual([
    6,
    expect.stringMatching(/^Searched 901 objects, and \d+ of 20 kinds$/),
  ]);
  expect(searched).toMatchObject({ objects: 1000, kinds: 20, passedOver: [{ kind: 'pods.metrics.k8s.io' }] });
});
