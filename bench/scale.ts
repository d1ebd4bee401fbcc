/** Every feature through the interface that people use, small and large. */
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { dump } from 'js-yaml';
import { must } from '../lab/admin.ts';
import { Lab, sampleCluster } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import * as make from '../lab/objects.ts';
import { until } from '../lab/processes.ts';
import { BUNDLE } from '../lab/replica.ts';
import { allHold, dataOf } from './contestants.ts';
import {
  measureProgram,
  median,
  memoryOf,
  nextLogins,
  printHeader,
  printRow,
  show,
  timed,
  times,
} from './measure.ts';

const report = (what: string, ms: number, note = '') => printRow(what, `${show(ms)} ms`, note);

async function repeated(count: number, work: (index: number) => Promise<unknown>): Promise<number> {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await timed(() => work(index)));
  return median(results);
}

const command = async (...args: string[]) => (await measureProgram(process.execPath, [BUNDLE, ...args])).ms;

async function files(dir: string): Promise<void> {
  for (const count of [1, 500, 5000]) {
    const folder = join(dir, `manifests-${count}`);
    mkdirSync(folder, { recursive: true });
    const manifests = times(count, (index) => {
      const config = make.machineOSConfig(
        `pool-${index}`,
        `quay.io/acme/os-${index}:latest`,
        `push-${index + 1}`,
      );
      return (
        [config, make.secret(`${make.MCO}/push-${index}`, nextLogins()), make.host(`host-${index}`)][
          index % 3
        ] ?? []
      );
    });
    for (const [index, manifest] of manifests.entries()) {
      writeFileSync(join(folder, `${index}.yaml`), dump(manifest, { skipInvalid: true }));
    }
    report(`\`check\`, ${show(count)} file${count > 1 ? 's' : ''}`, await command('check', folder));
  }
  for (const count of [1000, 100_000, 1_000_000]) {
    const file = join(dir, 'audit.log');
    const object = { kind: 'Secret', namespace: 'openshift-config', name: 'pull-secret' };
    const line = (index: number) => {
      const decision = {
        type: 'decision',
        uid: crypto.randomUUID(),
        user: `user-${index % 50}`,
        operation: 'UPDATE',
        object,
        dryRun: false,
        verdict: 'allowed',
        codes: [],
      };
      const details = {
        registries: { added: [], removed: [], changed: ['quay.io'] },
        dependents: { patched: ['ci/regcred'], failed: [], pending: [] },
        durationMs: 4.2,
      };
      return `${JSON.stringify({ level: 'info', time: new Date(1.8e12 + index * 1000), replica: 'pullguard-1', ...decision, ...details })}\n`;
    };
    writeFileSync(file, '');
    for (let start = 0; start < count; start += 1000) {
      appendFileSync(file, times(1000, (index) => line(start + index)).join(''));
    }
    report(`\`audit\`, ${show(count)} lines`, await command('audit', file));
  }
}

const logged = (lab: Lab, action: string) =>
  readFileSync(lab.logFile, 'utf8').split(`"action":"${action}"`).length - 1;
const memory = (lab: Lab, field?: 'VmHWM') =>
  Math.max(...lab.kubelet.replicas.map(({ pid }) => memoryOf(pid, field)));

async function restart(lab: Lab): Promise<number> {
  const [replica] = lab.kubelet.replicas;
  const { pid } = replica ?? {};
  if (!replica || !pid) throw new Error('no replica is running');
  process.kill(pid, 'SIGKILL');
  await until('a new process', () => replica.pid !== undefined && replica.pid !== pid);
  return timed(() => until('the replica', () => replica.probe().then(() => replica.ready)));
}

async function rotation(lab: Lab, count: number): Promise<void> {
  const next = make.globalSecret(nextLogins());
  const repairs = logged(lab, 'dependent-repaired');
  const started = Date.now();
  const ms = await timed(async () => must(await lab.admin.patch(next, { data: next.data })));
  const decision =
    readFileSync(lab.logFile, 'utf8')
      .split('\n')
      .findLast((line) => line.includes('"pending":')) ?? '';
  const left = (JSON.parse(decision) as { dependents: { pending: string[] } }).dependents.pending.length;
  // Those in flight at the deadline need no repair.
  await until(
    'the reconciler',
    async () => (await sleep(200), logged(lab, 'dependent-repaired') - repairs >= left - 64),
    120_000,
  );
  const doneAt = Date.now();
  await until('every copy', () => allHold('regcred', dataOf(next), lab.admin));
  report(
    `rotation, ${show(count)} dependents`,
    ms,
    left > 0
      ? `${show(left)} follow, within ${show((doneAt - started) / 1000)} s of the write`
      : 'all inside the write',
  );
}

async function cluster(dir: string, factor: number): Promise<void> {
  const [dependents, hosts, pools, registries] = [500 * factor, 200 * factor, 20 * factor, 50 * factor];
  const data = (content: string) =>
    times(pools, (index) =>
      make.bootstrapSecret(`capi/pool-${index}`, make.cloudConfig('abcdef.0123456789abcdef', content)),
    );
  const hardware = {
    nics: times(40, (index) => ({ name: `eth${index}`, mac: '00:00:00:00:00:00', model: 'x'.repeat(100) })),
  };
  const seed = [
    ...sampleCluster(),
    make.namespace('capi'),
    ...times(dependents, (index) => make.namespace(`team-${index}`, { team: 'yes' })),
    ...times(hosts, (index) =>
      make.host(`host-${index}`, {}, { status: { provisioning: { state: 'provisioned' }, hardware } }),
    ),
    ...data('first'),
    ...times(pools, (index) => [
      make.awsMachinePool(`capi/pool-${index}`),
      // The pools of one cluster would roll one at a time.
      make.machinePool(`capi/pool-${index}`, undefined, undefined, `cluster-${index}`),
    ]),
  ];
  const lab = await Lab.start({ dir, seed });
  const values = {
    machinePools: { namespaces: ['capi'], settleSeconds: 0 },
    dependents: [{ name: 'regcred', namespaceSelector: { matchLabels: { team: 'yes' } }, registries: ['*'] }],
  };
  const size = `${show(dependents)} dependents, ${show(hosts)} hosts, ${pools} pools`;
  report(`install to ready: ${size}`, await timed(() => lab.install(values)));
  report('start-up to ready, the same', await restart(lab), `${show(memory(lab))} MiB`);
  await rotation(lab, dependents);
  report('`status`, the same', await command('status', '--kubeconfig', lab.plane.kubeconfig));
  report(
    `creating a host among ${show(hosts)}`,
    await repeated(51, async (index) => must(await lab.admin.create(make.host(`new-${index}`)))),
  );
  const rolling = timed(() =>
    applyAll(lab.admin, data('second')).then(() =>
      until('the rolls', () => logged(lab, 'pool-rolled') === pools),
    ),
  );
  report(`changing and rolling ${pools} pools`, await rolling, `peak ${show(memory(lab, 'VmHWM'))} MiB`);

  await lab.install({ drainSeconds: 0 }, 'upgrade');
  const many = () =>
    make.globalSecret({
      ...nextLogins(),
      ...Object.fromEntries(
        times(registries, (index) => [[`r${index}.example.com`, `user:${'p'.repeat(100)}`] as const]),
      ),
    });
  report(
    `rotation, ${registries} registries`,
    await repeated(31, async () => must(await lab.admin.patch(make.globalSecret(), { data: many().data }))),
  );
  await lab.stop();
}

async function bystanders(dir: string): Promise<void> {
  const lab = await Lab.start({ dir });
  await lab.install();
  const fresh = async () => {
    const ms = await restart(lab);
    await sleep(3000);
    return { ms, mib: memoryOf(lab.kubelet.replicas[0]?.pid) };
  };
  const before = await fresh();
  report('start-up to ready, the sample cluster', before.ms, `${show(before.mib)} MiB`);
  report('`status`, the same', await command('status', '--kubeconfig', lab.plane.kubeconfig));
  const places = ['default', 'openshift-config', make.MACHINE_API, make.MCO];
  await applyAll(
    lab.admin,
    times(20_000, (index) =>
      make.secret(`${places[index % 4] ?? ''}/unrelated-${index}`, nextLogins(), { type: 'Opaque' }),
    ),
  );
  const after = await fresh();
  report('start-up to ready, with 20,000 unrelated secrets', after.ms, `${show(after.mib)} MiB`);
  await lab.stop();
}

/** RBAC allows no single watch across named namespaces, so each has its own. */
async function namedNamespaces(dir: string, count: number): Promise<void> {
  const namespaces = times(count, (index) => `team-${index}`);
  const lab = await Lab.start({
    dir,
    seed: [...sampleCluster(), ...namespaces.map((name) => make.namespace(name))],
  });
  const entryFor = (name: string) => ({
    name: 'regcred',
    namespaces: [name],
    registries: ['registry.redhat.io'],
  });
  await lab.install({ dependents: namespaces.map(entryFor) });
  const ms = await repeated(5, async () =>
    must(await lab.admin.patch(make.globalSecret(), { data: make.globalSecret(nextLogins()).data })),
  );
  const size = `${show(count)} named namespaces, an entry each`;
  report(`rotation, ${size}`, ms, `peak ${show(memory(lab, 'VmHWM'))} MiB`);
  report('`status`, the same', await command('status', '--kubeconfig', lab.plane.kubeconfig));
  await lab.stop();
}

export async function scale(dir: string): Promise<void> {
  printHeader('measure', 'time', 'notes');
  await files(dir);
  await bystanders(dir);
  for (const factor of [1, 10]) await cluster(dir, factor);
  for (const count of [100, 1000]) await namedNamespaces(dir, count);
}
