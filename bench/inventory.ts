/** `inventory` beside kubectl's listing of the secrets, and `--copies-in` beside bare patches of as many. */
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Lab } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import * as make from '../lab/objects.ts';
import { BUNDLE } from '../lab/replica.ts';
import { tool } from '../lab/tools.ts';
import { NAMESPACES, someSecret } from './commands.ts';
import { dataOf, floor } from './contestants.ts';
import { measureProgram, median, printHeader, printRow, show, timed, times } from './measure.ts';

const COPIES = 1000;
const ROUNDS = 5;

const pullguard = (lab: Lab, ...args: string[]) => [BUNDLE, ...args, '--kubeconfig', lab.plane.kubeconfig];

async function listing(dir: string): Promise<void> {
  printHeader('secrets', '`inventory`', 'kubectl', 'as fast');
  const lab = await Lab.start({
    dir,
    crds: [],
    seed: times(NAMESPACES, (index) => make.namespace(`team-${index}`)),
  });
  let made = 0;
  for (const count of [5000, 50_000]) {
    await applyAll(
      lab.admin,
      times(count - made, (index) => someSecret(made + index)),
    );
    made = count;
    const ours = await measureProgram(process.execPath, pullguard(lab, 'inventory'));
    const theirs = await measureProgram(tool('kubectl'), [
      'get',
      'secrets',
      '-A',
      '-o',
      'json',
      `--cache-dir=${dir}/cache`,
      '--kubeconfig',
      lab.plane.kubeconfig,
    ]);
    printRow(
      show(count),
      ...[ours, theirs].map(({ ms, mib }) => `${show(ms)} ms, ${show(mib)} MiB`),
      `${show(theirs.ms / ours.ms)}x`,
    );
  }
  await lab.stop();
}

async function copies(dir: string): Promise<void> {
  printHeader('copies', '`rotate --copies-in`', 'bare patches', 'of their time');
  const content = (round: number) =>
    make.authFile({ 'quay.io': `acme+ci:${`${round}`.padStart(64, 'T')}`, 'own.example.com': 'team:own' });
  const seed = [
    make.namespace('floor'),
    make.secret('floor/source', content(0)),
    ...times(COPIES, (index) => [
      make.namespace(`team-${index}`),
      make.secret(`team-${index}/regcred`, content(0)),
    ]),
    ...times(COPIES, (index) => make.secret(`team-${index}/floor`)),
  ];
  const lab = await Lab.start({ dir, crds: [], seed });
  const bare = await floor(lab);
  const rounds: [ours: number, floor: number][] = [];
  for (let round = 1; round <= ROUNDS; round++) {
    writeFileSync(join(dir, 'new.json'), content(round));
    const flags = [
      '--secret=floor/source',
      '--copies-in=team-*',
      `--backup=${dir}/old-${round}.json`,
      '--no-verify',
      '--yes',
    ];
    const ms = await timed(() =>
      promisify(execFile)(process.execPath, pullguard(lab, 'rotate', join(dir, 'new.json'), ...flags)),
    );
    // Another credential, or the next round would swap it in the floor's secrets too.
    const other = dataOf(make.secret('any', content(ROUNDS + round)));
    rounds.push([ms, await bare.rotate(other, COPIES)]);
  }
  await bare.stop();
  const medians = [0, 1].map((index) => `${show(median(rounds.map((each) => each[index] ?? 0)))} ms`);
  printRow(show(COPIES), ...medians, `${show(median(rounds.map(([a, b]) => a / b)))}x`);
  await lab.stop();
}

export async function inventory(dir: string): Promise<void> {
  await listing(dir);
  await copies(dir);
}
