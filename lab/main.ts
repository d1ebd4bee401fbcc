import { execFileSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { Lab } from './lab.ts';
import { loadManifests } from './manifests.ts';
import { ROOT } from './tools.ts';

const options = new Command('npm run lab --')
  .description('Runs the chart on a real etcd and kube-apiserver, on loopback, until it is interrupted.')
  .requiredOption('--dir <folder>', 'where kubeconfig, pullguard.log and pids are written')
  .option('--values <file>', 'Helm values')
  .option(
    '--crds <path>',
    'a file or folder of CRDs; may be repeated (default: minimal ones)',
    (path, all: string[] | undefined) => [...(all ?? []), path],
  )
  .option('--seed <file>', 'the objects to start with, status included (default: lab/sample-cluster.yaml)')
  .parse()
  .opts<{ dir: string; values?: string; crds?: string[]; seed?: string }>();

// npm runs scripts in the package's folder.
const fromCaller = (path: string) => resolve(process.env.INIT_CWD ?? '.', path);

let lab: Lab | undefined;
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  // Exiting ends every process that the lab started, even half way through starting.
  process.on(signal, () => void Promise.resolve(lab?.stop()).finally(() => process.exit(0)));
}

try {
  execFileSync(process.execPath, [join(ROOT, 'build.mjs')], { stdio: 'inherit' });
  lab = await Lab.start({
    dir: fromCaller(options.dir),
    crds: options.crds?.map(fromCaller).flatMap(loadManifests),
    seed: options.seed === undefined ? undefined : loadManifests(fromCaller(options.seed)),
  });
  await lab.install(options.values && fromCaller(options.values));
  console.error(`export KUBECONFIG=${lab.plane.kubeconfig}`);
  console.log('ready');
} catch (error) {
  for (let cause = error; cause instanceof Error; cause = cause.cause) console.error(`lab: ${cause.message}`);
  await lab?.stop();
  process.exit(1);
}
