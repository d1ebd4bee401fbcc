/** pullguard, Pepr and the floor, taking turns in one lab. */
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { must } from '../lab/admin.ts';
import { Lab } from '../lab/lab.ts';
import { globalSecret, machineOSConfig, MCO, secret } from '../lab/objects.ts';
import { end } from '../lab/processes.ts';
import {
  assertFresh,
  dataOf,
  floor,
  growTo,
  pepr,
  pullguard,
  VALUES,
  type Contestant,
} from './contestants.ts';
import {
  cpuOf,
  median,
  memoryOf,
  nextLogins,
  printHeader,
  printRow,
  reviewsPerSecond,
  show,
  type Target,
} from './measure.ts';
import { startBareFastify, type Rival } from './rivals.ts';

/** One size is drawn anew for each run, so that no tuning has seen it. */
const SIZES = process.env.BENCH_SIZES?.split(',').map(Number) ?? [1, 10, 100, randomInt(130, 270), 300, 1000];
const IDLE_SIZE = 300;
/** The API server closes an idle connection after 90 s, in either direction. */
const IDLE_SECONDS = Number(process.env.BENCH_IDLE_SECONDS ?? 92);
/** A small rotation is over in milliseconds, and needs more rounds to repeat. */
const roundsFor = (count: number) => (count <= 10 ? 15 : count <= 300 ? 9 : 5);

/** In a new order each time, or the API server's garbage collection falls into step with one of them. */
async function takeTurns(contestants: readonly Contestant[], count: number, lab?: Lab): Promise<number[]> {
  const results = contestants.map(() => NaN);
  const turns = [...contestants.entries()]
    .map((turn) => ({ turn, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank);
  for (const [index, contestant] of turns.map(({ turn }) => turn)) {
    const data = dataOf(globalSecret(nextLogins()));
    const ms = await contestant.rotate(data, count);
    results[index] = ms;
    if (lab) await assertFresh(contestant, data, lab);
    // Nobody is timed during someone else's aftermath.
    await sleep(Math.min(150 + ms / 2, 700));
  }
  return results;
}

type Round = readonly number[];

async function repeat(count: number, round: (index: number) => Promise<Round>): Promise<Round[]> {
  const rounds: Round[] = [];
  for (let index = 0; index < count; index++) rounds.push(await round(index));
  return rounds;
}

/** A machine's speed drifts, so each ratio is taken within a round. */
function printTimes(what: string, count: number, rounds: readonly Round[]): void {
  const over = (measure: (ours: number, least: number, theirs: number) => number) =>
    median(rounds.map(([ours = NaN, least = NaN, theirs = NaN]) => measure(ours, least, theirs)));
  const hasPepr = rounds[0]?.length === 3;
  printRow(
    `${what}, ${show(count)} dependent${count > 1 ? 's' : ''}, ms`,
    show(over((ours) => ours)),
    hasPepr ? show(over((_ours, _least, theirs) => theirs)) : '',
    show(over((_ours, least) => least)),
    hasPepr ? `${show(over((ours, _least, theirs) => theirs / ours))}x as fast` : '',
    `${over((ours, least) => ours / least).toFixed(2)}x the time`,
  );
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
      rates[index]?.push(await reviewsPerSecond(target, review, 800));
    }
  }
  // The first two rounds are the warm-up.
  return rates.map((each) => median(each.slice(2)));
}

async function printReviewRates(lab: Lab, peer: Rival): Promise<void> {
  await lab.admin.apply(secret(`${MCO}/push`, { ...nextLogins(), 'quay.io/acme': 'push:pw' }));
  const bare = await startBareFastify(lab);
  const own = {
    host: lab.kubelet.replicas[0]?.ip ?? '',
    port: 9443,
    path: '/validate',
    servername: 'pullguard.pullguard.svc',
    ca: atob(dataOf(must(await lab.admin.get(secret('pullguard/pullguard-tls'))))['ca.crt'] ?? ''),
  };
  const [ours = NaN, theirs = NaN, most = NaN] = await reviewRates([own, peer, bare]);
  printRow(
    'credential reviews a second, 16 connections',
    ...[ours, theirs, most].map(show),
    `${show(ours / theirs)}x as fast`,
    `${(most / ours).toFixed(2)}x the time`,
  );
  await end(bare.process);
}

export async function compare(dir: string): Promise<void> {
  const lab = await Lab.start({ dir });
  await lab.install(VALUES);
  const [ours, least, peer] = [pullguard(lab), await floor(lab), await pepr(lab)];
  const all = [ours, least, peer];
  const largest = (read: (pid: number | undefined) => number) =>
    [ours, peer].map((each) => Math.max(...each.pids().map(read)));
  const restartAll = () => Promise.all(all.map((each) => each.restart())).then(() => sleep(300));
  const footprint: [string, number[]][] = [];

  printHeader('measure', 'pullguard', 'Pepr', 'floor', 'against Pepr', 'of the floor');
  for (const [index, count] of SIZES.entries()) {
    await growTo(count, lab, SIZES[index - 1]);
    const first = await repeat(roundsFor(count), (round) =>
      restartAll().then(() => takeTurns(all, count, round === 0 ? lab : undefined)),
    );
    printTimes('first rotation after a start', count, first);
    if (index === 0) {
      footprint.push(['memory of a replica after a start, MiB', largest((pid) => memoryOf(pid))]);
    }

    if (count === IDLE_SIZE) {
      const before = largest(cpuOf);
      await sleep(IDLE_SECONDS * 1000);
      const millicores = largest(cpuOf).map((ms, column) => (ms - (before[column] ?? 0)) / IDLE_SECONDS);
      footprint.push(
        [`memory of a replica, idle with ${count} dependents, MiB`, largest((pid) => memoryOf(pid))],
        ['processor, the same, millicores', millicores],
      );
      printTimes(`first rotation after ${IDLE_SECONDS} s idle`, count, [await takeTurns(all, count)]);
    }
    // Pepr's warm rounds would take most of the run at the largest sizes.
    const warm = count <= 100 ? all : [ours, least];
    await takeTurns(warm, count);
    printTimes('warm rotation', count, await repeat(2 * roundsFor(count) - 1, () => takeTurns(warm, count)));
  }
  footprint.push([
    `peak memory, ${show(SIZES.at(-1) ?? 0)} dependents, MiB`,
    largest((pid) => memoryOf(pid, 'VmHWM')),
  ]);
  await printReviewRates(lab, peer.running());
  for (const [what, values] of footprint) printRow(what, ...values.map(show), '', '', '');
  await Promise.all([...all.map((each) => each.stop()), lab.stop()]);
}
