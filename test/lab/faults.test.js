import * as fc from 'fast-check';
import { FaultyProxy } from '../support/faulty-proxy.js';
import {
  authFile,
  awsMachinePool,
  base64,
  bootstrapSecret,
  cloudConfig,
  encodingsOf,
  globalSecret,
  imageServicePod,
  KEY,
  machinePool,
  namespace,
  object,
  OVERRIDE,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, sleep, steadily, useLab } from '../support/lab.js';
import { REFUSE, refusingWebhook } from '../support/other-webhook.js';
import { SEED } from '../support/seeded.js';

const ROUNDS = Number(process.env.FAULT_ROUNDS ?? 16);
// Enough for a fan-out to pause their watch.
const TEAMS = Array.from({ length: 24 }, (_, index) => `team-${index}`);
const PASSWORD = 'a-password-that-faults-must-not-spill';
const BUILDER = workload('Deployment', 'ci/builder');
const ACCOUNT = object('v1', 'ServiceAccount', 'ci/builder');
const EXTRA = { 'extra.example.com': 'extra:pw' };
const AWS_POOL = awsMachinePool('ci/pool');
// The promise, and the time to notice a silent watch: twice watchSeconds here, and 70 s by default.
const CONVERGE_MS = 5000 + 4000;

const proxy = new FaultyProxy();
const bootstrap = (round, content) =>
  bootstrapSecret('ci/pool', cloudConfig(`abcdef.${String(round).padStart(16, '0')}`, content));
const cluster = useLab({
  interpose: (plane) => proxy.start(plane),
  prepare: refusingWebhook,
  seed: [
    ...sampleCluster(),
    namespace('ci'),
    ...TEAMS.map((name) => namespace(name, { team: 'yes' })),
    BUILDER,
    ACCOUNT,
    secret('ci/extra', EXTRA),
    bootstrap(0, 'first'),
    AWS_POOL,
    machinePool('ci/pool'),
  ],
  values: {
    watchSeconds: 2,
    machinePools: { namespaces: ['ci'], settleSeconds: 0 },
    dependents: [
      {
        name: 'narrow',
        namespaces: ['ci'],
        registries: ['quay.io/acme'],
        serviceAccounts: ['builder'],
        restart: [{ kind: 'Deployment', name: 'builder' }],
      },
      {
        name: 'merged',
        namespaces: ['ci'],
        registries: ['quay.io'],
        mergeWith: [{ namespace: 'ci', name: 'extra' }],
      },
      { name: 'team', namespaceSelector: { matchLabels: { team: 'yes' } }, registries: ['*'] },
    ],
  },
});

let serial = 0;
const nextSecret = (more) =>
  globalSecret({ ...SAMPLE_LOGINS, 'quay.io': `release:${PASSWORD}${++serial}` }, more);
const stored = (replies) => replies.filter(({ ok }) => ok).length;
const patchSource = (next, metadata) => cluster.admin.patch(next, { metadata, data: next.data });

/** Each returns how many changes it stored. */
const WRITES = {
  rotation: async () => stored([await patchSource(nextSecret())]),
  'racing patches': async () => stored(await Promise.all([1, 2, 3].map(() => patchSource(nextSecret())))),
  'racing replacements': async () => {
    const { metadata } = await cluster.read(globalSecret());
    return stored(await Promise.all([1, 2, 3].map(() => cluster.admin.replace(nextSecret({ metadata })))));
  },
  'refused write': async () => stored([await patchSource(nextSecret(), REFUSE)]),
  'edited copies': async (dice) => {
    for (const ref of ['openshift-machine-api/pull-secret', 'ci/narrow']) {
      await cluster.admin.patch(secret(ref), { data: { [KEY]: base64('{}') } });
    }
    await cluster.admin.delete(secret(`${TEAMS[dice % TEAMS.length]}/team`));
    await cluster.admin.patch(ACCOUNT, { imagePullSecrets: [] });
    return 0;
  },
  'garbage, and its repair': async () => {
    const [good, narrow] = [await cluster.source(), await cluster.content('ci/narrow')];
    const override = { annotations: { [OVERRIDE]: `garbage ${++serial}` } };
    must(await patchSource(globalSecret('{"auths":[]}'), override));
    await steadily(
      async () =>
        expect([await cluster.machineApiCopy(), await cluster.content('ci/narrow')]).toEqual([good, narrow]),
      500,
    );
    must(await patchSource(globalSecret(good)));
    return 0;
  },
  'lost write by a skewed clock': async (dice) => {
    const { resourceVersion } = (await cluster.read(globalSecret())).metadata;
    const stamp = `${resourceVersion} ${new Date(Date.now() + dice - 500_000).toISOString()}`;
    const lost = secret('ci/narrow', { 'quay.io/acme': `release:${PASSWORD}lost` });
    await cluster.admin.patch(lost, {
      metadata: { annotations: { 'pullguard.dev/pending-write': stamp } },
      data: lost.data,
    });
    return 0;
  },
};

/** Which of two registries the entry `merged` allows. */
let allowed = 'quay.io';

const failSome = (fault) => async (dice) => {
  let count = dice;
  proxy.fault = () => (count++ % 3 === 0 ? undefined : fault);
  await sleep(200 + (dice % 600));
  proxy.fault = () => undefined;
};

/** Each strikes within milliseconds of the write, and returns once it is over. */
const FAULTS = {
  killed: async (dice) => process.kill(cluster.replicas[dice % 2].pid, 'SIGKILL'),
  'both killed': async () => cluster.replicas.forEach(({ pid }) => process.kill(pid, 'SIGKILL')),
  frozen: async (dice) => {
    const { pid } = cluster.replicas[dice % 2];
    process.kill(pid, 'SIGSTOP');
    // Now and then for longer than the API server waits for a webhook.
    await sleep(dice % 8 === 0 ? 5500 : dice % 1000);
    process.kill(pid, 'SIGCONT');
  },
  429: failSome(429),
  500: failSome(500),
  503: failSome(503),
  'lost replies': failSome('lost reply'),
  410: async () => proxy.expireWatches(),
  silence: async () => proxy.silenceWatches(),
  goaway: async () => proxy.shedConnections(),
  'changed values': async () => {
    allowed = allowed === 'quay.io' ? 'registry.redhat.io' : 'quay.io';
    await cluster.editValues((values) => {
      values.dependents.find(({ name }) => name === 'merged').registries = [allowed];
      return values;
    });
  },
  'broken merged secret': async (dice) => {
    await cluster.admin.apply(secret('ci/extra', '{"auths":[]}'));
    await sleep(dice % 600);
    await cluster.admin.apply(secret('ci/extra', EXTRA));
  },
};

const generation = async (manifest) => (await cluster.read(manifest)).metadata.generation;

async function everyDependentIsFresh() {
  const source = await cluster.source();
  expect(await cluster.machineApiCopy()).toBe(source);
  expect(await cluster.content('ci/narrow')).toBe(
    authFile({ 'quay.io/acme': JSON.parse(source).auths['quay.io'] }),
  );
  expect(await cluster.content('ci/merged')).toBe(
    authFile({ ...EXTRA, [allowed]: JSON.parse(source).auths[allowed] }),
  );
  expect((await cluster.read(ACCOUNT)).imagePullSecrets).toEqual([{ name: 'narrow' }]);
  for (const team of TEAMS) expect(await cluster.content(`${team}/team`)).toBe(source);
}

/** To the same content, at resourceVersions well below those that the replicas have seen. */
async function restoreEtcd() {
  const restore = await cluster.lab.plane.backUp();
  for (let count = 0; count < 50; count++) {
    must(await cluster.admin.patch(globalSecret(), { metadata: { labels: { edit: `${++serial}` } } }));
  }
  await cluster.whileFrozen(restore);
  await cluster.lab.ready();
}

/** Stands in for the Deployment controller. Returns once the pod is in the ledger, as any real one would long be. */
async function startImageService(name) {
  const startedAt = Math.ceil(Date.now() / 1000) * 1000;
  await sleep(startedAt - Date.now());
  const { metadata } = await cluster.admin.apply(imageServicePod(name, startedAt));
  await eventually(
    async () =>
      expect(await cluster.content('pullguard/pullguard-state', 'image-service.json')).toContain(
        metadata.uid,
      ),
    CONVERGE_MS,
  );
  return imageServicePod(name);
}

test(
  `${ROUNDS} rounds of faults: every dependent follows the stored source, and nothing is restarted or rolled twice`,
  async () => {
    const dice = await fc.sample(fc.noBias(fc.nat(1_000_000)), { seed: SEED, numRuns: ROUNDS * 3 });
    const [writes, faults] = [Object.keys(WRITES), Object.keys(FAULTS)];
    const expected = { restarts: await generation(BUILDER), rolls: await generation(AWS_POOL) };
    let [pod, content, slowest] = [await startImageService('service-0'), 'first', 0];

    for (let round = 1; round <= ROUNDS; round++) {
      const [which, how, luck] = dice.splice(0, 3);
      // In turn at first, so that a short run has every write and every fault.
      const write = writes[(round <= writes.length ? round : which) % writes.length];
      const fault = faults[(round <= faults.length ? round : how) % faults.length];
      const restartsApiServer = round % 50 === 10;
      if (round % 50 === 14) await restoreEtcd();
      const changesPool = luck % 3 === 0;
      if (changesPool) content = `changed in ${round}`;
      await cluster.admin.apply(bootstrap(round, content));

      const [changes] = await Promise.all([
        WRITES[write](luck),
        sleep(luck % 15).then(() => FAULTS[fault](luck)),
      ]);
      if (restartsApiServer) await cluster.lab.plane.restartApiServer();
      const calmAt = Date.now();
      try {
        await eventually(async () => {
          await everyDependentIsFresh();
          expect(await generation(AWS_POOL)).toBe(expected.rolls + Number(changesPool));
          if (changes > 0) {
            expect(await cluster.read(pod)).toBeUndefined();
            expect(await generation(BUILDER)).toBeGreaterThan(expected.restarts);
          }
        }, CONVERGE_MS);
        slowest = Math.max(slowest, Date.now() - calmAt);
        await eventually(
          () => expect(cluster.replicas.map(({ ready }) => ready)).toEqual([true, true]),
          20_000,
        );
        if (changes > 0) pod = await startImageService(`service-${round}`);

        // A late second restart or roll would fail here, or in the next round.
        await sleep(200);
        expect(await cluster.read(pod)).toBeDefined();
        const restarts = await generation(BUILDER);
        expect(restarts - expected.restarts).toBeLessThanOrEqual(changes);
        Object.assign(expected, { restarts, rolls: expected.rolls + Number(changesPool) });
      } catch (error) {
        error.message = `round ${round} of seed ${SEED} (${write}; ${fault}; ${changes} stored): ${error.message}`;
        throw error;
      }
    }
    expect(Object.keys(proxy.struck).sort()).toEqual([
      '410',
      '429',
      '500',
      '503',
      'goaway',
      'lost reply',
      'silence',
    ]);
    expect(cluster.log({ level: 'error' })).toEqual([]);
    for (const form of encodingsOf(PASSWORD)) expect(cluster.logText.includes(form)).toBe(false);
    process.stderr.write(
      `${ROUNDS} rounds; the slowest converged in ${slowest} ms; faults: ${JSON.stringify(proxy.struck)}\n`,
    );
  },
  60_000 + ROUNDS * 20_000,
);

test('a roll whose reply is lost still has its one Event and audit line', async () => {
  const data = (content) => bootstrapSecret('ci/unheard', cloudConfig('abcdef.0123456789abcdef', content));
  const told = async () => [
    (await cluster.events('unheard', 'PoolRolled')).length,
    cluster.log({ action: 'pool-rolled', name: 'unheard' }).length,
  ];
  await cluster.given(
    data('first'),
    awsMachinePool('ci/unheard'),
    machinePool('ci/unheard', undefined, undefined, 'another-cluster'),
  );
  await eventually(async () => expect(await cluster.events('unheard', 'BootstrapRecorded')).toHaveLength(1));
  proxy.fault = (url) => (url.includes('awsmachinepools/unheard?fieldManager') ? 'lost reply' : undefined);
  await cluster.admin.apply(data('changed'));
  await eventually(async () => expect(await told()).toEqual([1, 1]), CONVERGE_MS);
  await steadily(async () => expect(await told()).toEqual([1, 1]));
});
