/** What the replicas do with a record of theirs that they cannot read. */
import { gunzipSync, gzipSync } from 'node:zlib';
import { setInstances } from '../../lab/machines.ts';
import {
  awsMachinePool,
  base64,
  bootstrapSecret,
  cloudConfig,
  machinePool,
  namespace,
  object,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';

const [POOLS, WORKLOADS] = ['machine-pools.json.gz', 'workloads.json.gz'];
const STATE = object('v1', 'Secret', 'pullguard/pullguard-state');
const data = (content) => bootstrapSecret('capi/workers', cloudConfig('abcdef.0123456789abcdef', content));
const restart = [{ kind: 'Deployment', name: 'builder' }];
const cluster = useLab({
  seed: [
    ...sampleCluster(),
    ...['ci', 'capi'].map((name) => namespace(name)),
    workload('Deployment', 'ci/builder'),
    data('first'),
    awsMachinePool('capi/workers'),
    machinePool('capi/workers'),
  ],
  values: {
    dependents: [{ name: 'regcred', namespaces: ['ci'], registries: ['*'], restart }],
    machinePools: { namespaces: ['capi'], settleSeconds: 0.2 },
  },
});

const stored = async (key) => (await cluster.read(STATE)).data[key];
const store = async (key, value) => must(await cluster.admin.patch(STATE, { data: { [key]: value } }));
const packed = (key, value) =>
  key.endsWith('.gz') ? gzipSync(JSON.stringify(value)).toString('base64') : base64(JSON.stringify(value));
const status = async () =>
  JSON.parse(
    (await pullguard(['status', '-o', 'json', '--kubeconfig', cluster.lab.plane.kubeconfig])).stdout,
  );
const count = (action) => cluster.log({ action }).length;
const linesAbout = (action, key) => cluster.log({ action }).filter(({ msg }) => msg.includes(key));

/** The change, and the action that must follow it exactly once. */
const CHANGES = {
  [POOLS]: [() => cluster.admin.apply(data(`${Math.random()}`)), 'pool-rolled'],
  [WORKLOADS]: [() => cluster.rotate().then(must), 'workload-restarted'],
};

beforeEach(async () => {
  for (const key of [POOLS, WORKLOADS]) await eventually(async () => expect(await stored(key)).toBeDefined());
  await cluster.lab.caughtUpWith([await cluster.read(STATE)]);
});

test.each([POOLS, WORKLOADS, 'image-service.json', 'failing-configs.json'])(
  "a later release's %s is reported, and never overwritten",
  async (key) => {
    const [ours, theirs] = [await stored(key), packed(key, { version: 2, records: { all: 'of them' } })];
    await store(key, theirs);
    await eventually(() => expect(linesAbout('record-unreadable', key)).toHaveLength(1));
    const [change, action] = CHANGES[key] ?? [];
    const before = count(action);
    await change?.();
    await steadily(async () => expect(await stored(key)).toBe(theirs));
    if (key !== 'failing-configs.json') {
      expect((await status()).notChecked).toEqual([
        expect.stringContaining(`${key} was written by a later release`),
      ]);
    }

    await store(key, ours ?? null);
    if (change) await eventually(() => expect(count(action)).toBe(before + 1), 10_000);
  },
);

describe.each([
  ['while the replicas run', (work) => work()],
  [
    'while none runs',
    async (work) => {
      await cluster.scale(0);
      await work();
      await cluster.scale(2);
    },
  ],
])('a table that is damaged %s', (_, during) => {
  test.each([
    [POOLS, base64('garbage')],
    [POOLS, packed(POOLS, { version: 1, records: [['capi/workers', { uid: 7 }]] })],
    [WORKLOADS, base64('garbage')],
  ])('is reported, and %s loses no change (%#)', async (key, damaged) => {
    const [change, action] = CHANGES[key];
    const [before, reported] = [count(action), linesAbout('record-repaired', key).length];
    await during(async () => {
      await store(key, damaged);
      await change();
    });
    await eventually(() => expect(count(action)).toBe(before + 1));
    await steadily(() =>
      expect([count(action), linesAbout('record-repaired', key).length]).toEqual([before + 1, reported + 1]),
    );
  });

  test('rolls nothing by itself', async () => {
    const before = count('pool-rolled');
    await during(() => store(POOLS, base64('garbage')));
    await eventually(async () => expect(await stored(POOLS)).not.toBe(base64('garbage')));
    await steadily(() => expect(count('pool-rolled')).toBe(before));
  });
});

test('a roll that is under way is still followed when its table has been made again', async () => {
  const pool = machinePool('capi/workers');
  must(await cluster.admin.patch(pool, { spec: { providerIDList: ['aws:///i-old'] } }));
  const [change, action] = CHANGES[POOLS];
  const before = count(action);
  await change();
  await eventually(async () =>
    expect(JSON.stringify((await cluster.read(pool)).metadata.annotations)).toContain('i-old'),
  );
  await cluster.scale(0);
  await store(POOLS, base64('discarded'));
  await cluster.scale(2);
  await eventually(async () => expect((await status()).machinePools).toMatchObject([{ state: 'asked for' }]));
  expect(count(action)).toBe(before + 1);
  await setInstances(cluster.admin, pool, ['aws:///i-new']);
  await eventually(async () => expect((await status()).machinePools).toMatchObject([{ state: 'current' }]));
});

test('one damaged record costs no other its content', async () => {
  const { records } = JSON.parse(gunzipSync(Buffer.from(await stored(WORKLOADS), 'base64')));
  const marked = records.map(([key, record]) => [key, { ...record, restartedAt: record.restartedAt + 1 }]);
  await cluster.scale(0);
  await store(WORKLOADS, packed(WORKLOADS, { version: 1, records: [...marked, ['odd', { uid: 7 }]] }));
  await cluster.scale(2);
  await eventually(async () =>
    expect(JSON.parse(gunzipSync(Buffer.from(await stored(WORKLOADS), 'base64'))).records).toEqual(marked),
  );
});

test('a history that cannot be read is kept as evidence, and the log says so', async () => {
  const history = object('v1', 'ConfigMap', 'pullguard/pullguard-history');
  await eventually(async () => expect(await cluster.read(history)).toBeDefined());
  must(await cluster.admin.patch(history, { data: { 'history.json': 'garbage' } }));
  const restarts = count('workload-restarted');
  must(await cluster.rotate());
  await eventually(() =>
    expect(cluster.log({ task: 'history' }).at(-1)?.reason).toContain(
      'history.json is damaged; save it and delete it',
    ),
  );
  expect((await cluster.read(history)).data).toEqual({ 'history.json': 'garbage' });
  must(await cluster.admin.delete(history));
  await eventually(() => expect(count('workload-restarted')).toBe(restarts + 1));
});
