/** A tour of pullguard with real kubectl. Every step is checked, so the demo fails rather than misleads. */
import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { styleText } from 'node:util';
import { dump } from 'js-yaml';
import type { Manifest } from './admin.ts';
import { Lab, sampleCluster } from './lab.ts';
import { setInstances, settlePool, startImageService } from './machines.ts';
import * as make from './objects.ts';
import { until } from './processes.ts';
import { BUNDLE } from './replica.ts';
import { tool } from './tools.ts';

const dir = mkdtempSync(join(tmpdir(), 'pullguard-demo-'));
process.on('SIGINT', () => process.exit(130)).on('SIGTERM', () => process.exit(143));
const programs = { kubectl: [tool('kubectl')], pullguard: [process.execPath, BUNDLE] };
const env = { ...process.env, KUBECONFIG: join(dir, 'kubeconfig'), KUBECACHEDIR: join(dir, 'cache') };

function run(program: keyof typeof programs, args: string[]): Promise<string> {
  const [file = '', ...first] = programs[program];
  return new Promise((resolve) =>
    execFile(file, [...first, ...args], { cwd: dir, env }, (_, out, err) => resolve((err + out).trimEnd())),
  );
}

async function show(
  program: keyof typeof programs,
  line: string,
  expected: RegExp,
  tidy = (text: string) => text,
): Promise<void> {
  console.log(styleText('cyan', `$ ${program} ${line}`));
  const output = tidy(
    await run(
      program,
      line.split(' ').map((word) => word.replaceAll("'", '')),
    ),
  );
  console.log(output || styleText('dim', '(nothing)'));
  if (!expected.test(output)) throw new Error(`expected ${String(expected)}`);
}

function apply(name: string, manifest: Manifest, expected: RegExp): Promise<void> {
  writeFileSync(join(dir, name), dump(manifest, { skipInvalid: true }));
  return show('kubectl', `apply --server-side --force-conflicts -f ${name}`, expected);
}

const note = (text: string) => console.log(styleText('dim', text));

async function scene(title: string, play: () => Promise<void>): Promise<void> {
  console.log(`\n${styleText('bold', title)}`);
  const since = new Date().toISOString();
  await play();
  const [, ...lines] = (await run('pullguard', ['audit', 'pullguard.log', '--since', since])).split('\n');
  console.log(styleText('dim', ['The audit log:', ...lines].join('\n')));
}

const bootstrap = (token: string, content: string) =>
  make.bootstrapSecret('capi/workers', make.cloudConfig(`${token}.0123456789abcdef`, content));
const pushSecret = (key: string) => make.secret(`${make.MCO}/push`, { [key]: 'builder:sample' });
const config = make.machineOSConfig('worker', 'quay.io/acme/os:latest', 'push');
const TAGS = "-n capi get awsmachinepool workers -o 'jsonpath={.spec.additionalTags}'";

console.log('Starting etcd and kube-apiserver with a sample OpenShift cluster, and installing the chart...');
const pool = [
  make.namespace('capi'),
  bootstrap('first0', 'password = "old"'),
  make.awsMachinePool('capi/workers'),
  make.machinePool('capi/workers'),
];
const lab = await Lab.start({ dir, seed: [...sampleCluster(), ...pool] });
const logged = (action: string) =>
  until(action, () => readFileSync(lab.logFile, 'utf8').includes(`"${action}"`));
const setWorkers = (...ids: string[]) =>
  setInstances(
    lab.admin,
    make.machinePool('capi/workers'),
    ids.map((id) => `aws:///us-east-1a/${id}`),
  );
await setWorkers('i-old1', 'i-old2');
await lab.install({ machinePools: { namespaces: ['capi'], settleSeconds: 1 } });
await lab.admin.apply(make.imageServicePod('metal3-image-customization-old'));

const source = async () => {
  const { body } = await lab.admin.get<{ data: Record<string, string> }>(make.globalSecret());
  return atob(body.data[make.KEY] ?? '');
};
await settlePool(lab, 'worker', await source());
const TEAMS = ['team-a', 'team-b', 'team-c'];
const leaked = { 'quay.io': 'release:sample' };
for (const name of [...TEAMS, 'stranger']) {
  await lab.admin.apply(make.namespace(name));
  await lab.admin.apply(make.secret(`${name}/regcred`, leaked));
}

await scene(
  '1. A leaked credential is found and replaced, and pullguard says when it can be revoked',
  async () => {
    await show('pullguard', 'inventory', /release at quay\.io: in 5 secrets/);
    writeFileSync(join(dir, 'new.json'), make.authFile({ 'quay.io': 'rotated:sample' }));
    note("The sample's registries are never contacted, hence --no-verify.");
    await show(
      'pullguard',
      "rotate new.json --copies-in 'team-*' --backup old.json --no-verify --yes",
      /swapped in 3 other secrets/,
    );
    await logged('image-service-restarted');
    // No Deployment controller runs here.
    await startImageService(lab, 'metal3-image-customization-new');
    await show('pullguard', 'trace old.json', /stranger\/regcred[^]*pool worker[^]*Do not revoke yet/);

    note('The stranger was not given the new credential.');
    await show('kubectl', '-n stranger delete secret regcred', /deleted/);
    note('The demo now plays the Machine Config Operator, and skips the five minutes of the kubelets.');
    await settlePool(lab, 'worker', await source());
    await show('pullguard', 'trace old.json --wait', /safe to revoke/);
  },
);

await scene('2. A MachineOSConfig is denied, and admitted once its secret is fixed', async () => {
  await apply('push-secret.yaml', pushSecret('quay.io/acme/'), /applied/);
  await apply('machineosconfig.yaml', config, /trailing slash/);
  await apply('push-secret-fixed.yaml', pushSecret('quay.io/acme'), /applied/);
  await apply('machineosconfig.yaml', config, /applied/);
});

await scene(
  '3. A host that will boot the agent is stamped with the revision of the pull secret',
  async () => {
    await apply('host.yaml', make.host('worker-3'), /applied/);
    await show(
      'kubectl',
      `-n ${make.MACHINE_API} get baremetalhost worker-3 -o 'jsonpath={.metadata.annotations}'`,
      /pull-secret-revision/,
    );
  },
);

await scene('4. A new join token rolls nothing, and a changed file rolls the machine pool', async () => {
  await apply('new-token.yaml', bootstrap('second', 'password = "old"'), /applied/);
  await sleep(2000);
  await show('kubectl', TAGS, /^$/);
  await apply('new-file.yaml', bootstrap('third0', 'password = "new"'), /applied/);
  await logged('pool-rolled');
  await show('kubectl', TAGS, /bootstrap-revision/);
});

console.log(`\n${styleText('bold', '5. Is it safe to scale?')}`);
await show('pullguard', 'status', /Not safe to scale.*capi\/workers/);
note("The demo now plays the AWS provider, and replaces the pool's instances with ones that join.");
await setWorkers('i-new1', 'i-new2');
await logged('roll-done');
await show('pullguard', 'status', /Safe to scale/);
await lab.stop();
rmSync(dir, { recursive: true });
console.log(
  '\nTo keep a lab running to play in:\n\n  npm run lab -- --dir .lab\n  export KUBECONFIG=$PWD/.lab/kubeconfig   # in another terminal',
);
