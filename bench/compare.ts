/** pullguard, Pepr and the floor, taking turns in one lab. */
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { must, type Admin, type Manifest } from '../lab/admin.ts';
import { Lab } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import { globalSecret, KEY, machineOSConfig, MCO, namespace, secret } from '../lab/objects.ts';
import { end, until } from '../lab/processes.ts';
import {
  cpuOf,
  median,
  memoryOf,
  nextLogins,
  printHeader,
  printRow,
  reviewsPerSecond,
  show,
  timed,
  type Target,
} from './measure.ts';
import { floorClient, startBareFastify, startPepr } from './rivals.ts';

const ROUNDS = new Map([
  [1, 101],
  [10, 61],
  [100, 31],
  [1000, 31],
]);
const IDLE_SECONDS = 30;
const VALUES = {
  dependents: [{ name: 'regcred', namespaceSelector: { matchLabels: { team: 'yes' } }, registries: ['*'] }],
};

const indexes = (count: number) => [...Array(count).keys()];
const dataOf = (manifest: Manifest) => manifest.data as Record<string, string>;

/** The Machine API's copy is one of pullguard's dependents, so it has one namespace fewer. */
async function growTo(count: number, { admin }: Lab): Promise<void> {
  await applyAll(
    admin,
    indexes(count).flatMap((index) => [
      namespace(`team-${index}`, index > 0 ? { team: 'yes' } : {}),
      ...['peer', 'floor'].map((name) => secret(`team-${index}/${name}`, nextLogins())),
    ]),
  );
  await until('the copies', async () => (await copiesNamed('regcred', admin)).length === count - 1);
}

const copiesNamed = async (name: string, admin: Admin) =>
  must(await admin.send<{ items: Manifest[] }>('GET', `/api/v1/secrets?fieldSelector=metadata.name=${name}`))
    .items;

const floorCopy = (index: number) => `/api/v1/namespaces/team-${index}/secrets/floor`;

/** With the same savings as pullguard's own writes. */
async function patchFloorCopy(floor: Admin, index: number, data: unknown): Promise<void> {
  const accept = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';
  must(await floor.send('PATCH', `${floorCopy(index)}?fieldValidation=Ignore`, { data }, { accept }));
}

async function rotations(count: number, rounds: number, { admin }: Lab, floor: Admin): Promise<number[]> {
  const contestants: [copies: string, rotate: (data: object) => Promise<unknown>][] = [
    [
      'regcred',
      async (data) => {
        const reply = await admin.patch(globalSecret(), { data });
        if (!reply.ok || reply.warnings.length > 0) {
          throw new Error(`pullguard fell short: ${reply.message} ${reply.warnings.join()}`);
        }
      },
    ],
    [
      'peer',
      async (data) =>
        must(
          await admin.patch(secret('peer/pull-secret'), {
            metadata: { annotations: { dependents: `${count}` } },
            data,
          }),
        ),
    ],
    [
      'floor',
      async (data) => {
        await pLimit(32).map(indexes(count), (index) => patchFloorCopy(floor, index, data));
        must(await admin.patch(secret('floor/pull-secret'), { data }));
      },
    ],
  ];
  const times = contestants.map((): number[] => []);
  // The first rounds warm up connections and compilers, for all three alike.
  for (let round = -Math.ceil(rounds / 3); round < rounds; round++) {
    // In a new order each round, or the API server's garbage collection falls into step with one of them.
    const turns = [...contestants.entries()]
      .map((turn) => ({ turn, rank: Math.random() }))
      .sort((a, b) => a.rank - b.rank);
    for (const [index, [copies, rotate]] of turns.map(({ turn }) => turn)) {
      const data = dataOf(globalSecret(nextLogins()));
      const ms = await timed(() => rotate(data));
      if (round >= 0) times[index]?.push(ms);
      if (
        round === -1 &&
        (await copiesNamed(copies, admin)).some((copy) => dataOf(copy)[KEY] !== data[KEY])
      ) {
        throw new Error(`a ${copies} secret is stale`);
      }
      // Nobody is timed during someone else's aftermath.
      await sleep(150 + ms / 2);
    }
  }
  return times.map(median);
}

/** The three round trips that a rotation makes one after another, each with no work of ours around it. */
async function roundTrips({ admin }: Lab, floor: Admin): Promise<string> {
  const trips = {
    'the write and its webhook call': () =>
      admin.patch(globalSecret(), { metadata: { labels: { turn: `${Date.now()}` } } }),
    'the proof': () => floor.send('GET', floorCopy(0)),
    'one patch': () => patchFloorCopy(floor, 0, globalSecret(nextLogins()).data),
  };
  const parts = [];
  for (const [name, trip] of Object.entries(trips)) {
    const times = [];
    for (let round = 0; round < 41; round++) times.push(await sleep(150).then(() => timed(trip)));
    parts.push(`${name} ${show(median(times))} ms`);
  }
  return parts.join(', ');
}

async function reviewRates(targets: readonly Target[]): Promise<number[]> {
  const config = machineOSConfig('worker', 'quay.io/acme/os:latest', 'push');
  const kind = { group: 'machineconfiguration.openshift.io', version: 'v1', kind: config.kind };
  const request = {
    uid: '0b2ac3f1-5d3e-4a57-9f0e-6c1d2e3f4a5b',
    kind,
    name: 'worker',
    operation: 'CREATE',
    userInfo: { username: 'admin' },
    object: config,
  };
  const review = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
  const rates = targets.map((): number[] => []);
  for (let round = 0; round < 5; round++) {
    for (const [index, target] of targets.entries()) {
      rates[index]?.push(await reviewsPerSecond(target, review, 2000));
    }
  }
  return rates.map(median);
}

export async function compare(dir: string): Promise<void> {
  const lab = await Lab.start({ dir });
  await lab.install(VALUES);
  const [floor, peer, bare] = [await floorClient(lab), await startPepr(lab), await startBareFastify(lab)];
  await applyAll(lab.admin, [
    secret('peer/pull-secret'),
    secret('floor/pull-secret'),
    secret(`${MCO}/push`, { ...nextLogins(), 'quay.io/acme': 'push:pw' }),
  ]);
  const { replicas } = lab.kubelet;
  const memory = (field?: 'VmHWM') => [
    Math.max(...replicas.map(({ pid }) => memoryOf(pid, field))),
    memoryOf(peer.process.pid, field),
  ];
  const cpu = () => [replicas[0]?.pid, peer.process.pid].map(cpuOf);
  await sleep(5000);
  const cpuBefore = cpu();
  await sleep(IDLE_SECONDS * 1000);
  const idle = memory();
  const millicores = cpu().map((ms, index) => (ms - (cpuBefore[index] ?? 0)) / IDLE_SECONDS);

  printHeader('measure', 'pullguard', 'Pepr', 'floor', 'against Pepr', 'of the floor');
  for (const [count, rounds] of ROUNDS) {
    await growTo(count, lab);
    const [ours = NaN, theirs = NaN, least = NaN] = await rotations(count, rounds, lab, floor);
    printRow(
      `rotation with ${show(count)} dependent${count > 1 ? 's' : ''}, ms`,
      ...[ours, theirs, least].map(show),
      `${show(theirs / ours)}x as fast`,
      `${(ours / least).toFixed(2)}x the time`,
    );
  }
  const peak = memory('VmHWM');

  const ca = must(await lab.admin.get(secret('pullguard/pullguard-tls')));
  const own = {
    host: replicas[0]?.ip ?? '',
    port: 9443,
    path: '/validate',
    servername: 'pullguard.pullguard.svc',
    ca: atob(dataOf(ca)['ca.crt'] ?? ''),
  };
  const [ours = NaN, theirs = NaN, most = NaN] = await reviewRates([own, peer, bare]);
  printRow(
    'credential reviews a second, 16 connections',
    ...[ours, theirs, most].map(show),
    `${show(ours / theirs)}x as fast`,
    `${(most / ours).toFixed(2)}x the time`,
  );
  printRow('memory of a replica, idle, MiB', ...idle.map(show), '', '', '');
  printRow('processor of a replica, idle, millicores', ...millicores.map(show), '', '', '');
  printRow('peak memory, up to 1,000 dependents, MiB', ...peak.map(show), '', '', '');
  console.log(`\nRound trips of a rotation: ${await roundTrips(lab, floor)}.`);
  await Promise.all([end(peer.process), end(bare.process), floor.close(), lab.stop()]);
}
