/** The whole job, with a real registry. Every user's password there is `right`. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { freePort } from '../../lab/processes.ts';
import { BUNDLE } from '../../lab/replica.ts';
import { ROOT } from '../../lab/tools.ts';
import {
  authEntries,
  authFile,
  clusterVersion,
  encodingsOf,
  globalSecret,
  mirrorSet,
  namespace,
  object,
  OVERRIDE,
  secret,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, useLab } from '../support/lab.js';
import { settlePool } from '../../lab/machines.ts';
import { adminShell } from '../support/programs.js';
import { startRegistry } from '../support/registry.js';

const cluster = useLab({
  // Without bare metal and the base images, so that the registries here serve all that is in use.
  seed: [
    ...sampleCluster().filter(
      ({ kind, type }) => !['Provisioning', 'Deployment', 'ConfigMap'].includes(kind) && type !== 'Opaque',
    ),
    namespace('ci'),
    workload('Deployment', 'ci/builder'),
  ],
  values: {
    dependents: [
      {
        name: 'regcred',
        namespaces: ['ci'],
        registries: ['*'],
        restart: [{ kind: 'Deployment', name: 'builder' }],
      },
    ],
  },
});
const HAND_MADE = secret('ci/by-hand');
const POD = object('v1', 'Pod', 'ci/app');
let registry;
let mirror;
let original;

beforeAll(async () => {
  [registry, mirror] = await Promise.all(
    [0, 1].map(() => startRegistry('Bearer', ['pusher', 'leaked', 'fresh', 'stranger'])),
  );
  for (const each of [registry, mirror]) {
    expect(await each.push('ocp/release:1', authFile({ [each.host]: 'pusher:right' }))).toBe(true);
  }
  original = `${JSON.stringify({ auths: authEntries({ [registry.host]: 'leaked:right', 'kept.example.com': 'kept:kept' }) }, null, '\t')}\n`;
});
afterAll(() => Promise.all([registry?.stop(), mirror?.stop()]));

beforeEach(async () => {
  for (const each of [HAND_MADE, POD, mirrorSet('release', '', [], undefined, 'Tag')]) {
    await cluster.admin.delete(each);
  }
  await cluster.given(clusterVersion('4.20.0', `${registry.host}/ocp/release:1`));
  const metadata = { annotations: { [OVERRIDE]: `test ${Math.random()}` } };
  must(await cluster.admin.patch(globalSecret(), { metadata, data: globalSecret(original).data }));
  await settlePool(cluster, 'worker', original);
});

function admin(files) {
  const ca = [registry, mirror].map(({ caFile }) => readFileSync(caFile, 'utf8')).join('');
  const shell = adminShell(cluster, {
    'new.json': authFile({ [registry.host]: 'fresh:right' }),
    'ca.crt': ca,
    ...files,
  });
  const sh = (command, options) =>
    shell.sh(command, { ...options, env: { NODE_EXTRA_CA_CERTS: 'ca.crt', ...options?.env } });
  const json = async (command) => {
    const { code, stdout } = await sh(`${command} -o json`);
    return { code, ...JSON.parse(stdout) };
  };
  return { ...shell, sh, json, backups: join(shell.home, '.local/state/pullguard') };
}

const isUnwritten = async () => expect(await cluster.source()).toBe(original);

test('a leaked credential is rotated, and is safe to revoke only when nothing holds it', async () => {
  const { sh, json, backups } = admin({ 'typo.json': authFile({ [registry.host]: 'fresh:rigth' }) });
  await cluster.given(secret('ci/by-hand', { [registry.host]: 'leaked:right' }));
  await settlePool(cluster, 'worker', original, { paused: true });

  expect(await sh('pullguard rotate typo.json --yes')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('[credential-refused]'),
  });
  await isUnwritten();
  expect(existsSync(backups)).toBe(false);

  const { code, stdout } = await sh('pullguard rotate new.json --reason leaked', { input: 'y\n' });
  expect(code).toBe(0);
  for (const line of [
    `keys changed ${registry.host}`,
    'would change: secret ci/regcred',
    'would restart: Deployment ci/builder',
    '[pools-paused]',
    `accepted     a pull of ${registry.host}/ocp/release`,
  ]) {
    expect(stdout).toContain(line);
  }
  const rotated = authFile({ [registry.host]: 'fresh:right', 'kept.example.com': 'kept:kept' });
  expect([await cluster.source(), await cluster.content('ci/regcred')]).toEqual([rotated, rotated]);
  const backup = join(backups, ...readdirSync(backups));
  expect([readFileSync(backup, 'utf8'), statSync(backup).mode & 0o777]).toEqual([original, 0o600]);

  const holders = async () => {
    const trace = await json(`pullguard trace ${backup}`);
    return [trace.code, trace.holders.map(({ name, state }) => `${name}: ${state}`)];
  };
  expect(await holders()).toEqual([1, ['ci/by-hand: hand-made', 'pool worker: paused']]);
  must(await cluster.admin.delete(HAND_MADE));
  expect(await holders()).toEqual([1, ['pool worker: paused']]);
  await settlePool(cluster, 'worker', rotated, { agoMs: 240_000 });
  expect(await holders()).toEqual([1, ['the kubelets of pool worker: cached']]);
  await settlePool(cluster, 'worker', rotated, { agoMs: 297_000 });
  const traced = await sh(/revoke: (.*)/.exec(stdout)[1]);
  expect([traced.code, traced.stdout]).toEqual([
    0,
    expect.stringMatching(/current +kept.example.com[^]*only this cluster[^]*safe to revoke/),
  ]);

  expect((await sh(/to go back: +(.*)/.exec(stdout)[1], { input: 'y\n' })).code).toBe(0);
  await isUnwritten();
  for (const form of ['leaked:right', 'fresh:right'].flatMap((login) => encodingsOf(login, 1))) {
    expect(stdout + traced.stdout).not.toContain(form);
  }
});

test.each([
  ['a dry run', 'new.json --dry-run', '', 0, 'would go through'],
  ['the answer no', 'new.json', 'n\n', 1, 'Nothing was written'],
  ['nobody to ask', 'new.json', '', 2, 'pass --yes'],
  ['a credential that logs in, and may not pull', 'stranger.json --yes', '', 1, 'for a pull of'],
  ['a registry that gives no verdict', 'dead.json --yes', '', 2, 'no verdict'],
  ['a denial', '--remove REGISTRY --yes', '', 1, '[coverage-lost]'],
  ['a key that is not there', '--remove quay.oi --yes', '', 2, 'no key "quay.oi"'],
  ['a backup that would replace a file', 'new.json --backup ca.crt --yes', '', 2, 'never overwritten'],
  ['no change', 'same.json --yes', '', 0, 'Nothing to change'],
])('%s writes nothing', async (_, args, input, code, words) => {
  const { sh, backups, read } = admin({
    'stranger.json': authFile({ [registry.host]: 'stranger:right' }),
    'dead.json': authFile({ [`127.0.0.1:${await freePort('127.0.0.1')}`]: 'a:b' }),
    'same.json': authFile({ [registry.host]: 'leaked:right' }),
  });
  const before = await cluster.read(globalSecret());
  const result = await sh(`pullguard rotate ${args.replace('REGISTRY', registry.host)}`, { input });
  expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringContaining(words)]);
  expect([await cluster.read(globalSecret()), existsSync(backups), read('ca.crt')]).toEqual([
    before,
    false,
    expect.stringContaining('CERTIFICATE'),
  ]);
});

test('a change made while it asks is not lost', async () => {
  const { cwd } = admin();
  const args = [
    'rotate',
    'new.json',
    '--no-verify',
    '--backup',
    'old.json',
    '--kubeconfig',
    cluster.lab.plane.kubeconfig,
  ];
  const child = spawn(process.execPath, [BUNDLE, ...args], { cwd, stdio: ['pipe', 'ignore', 'pipe'] });
  await once(child.stderr, 'data');
  const theirs = authFile({ ...JSON.parse(original).auths, 'theirs.example.com': 'a:b' });
  must(await cluster.rotate(theirs));
  child.stdin.end('y\n');
  expect([(await once(child, 'exit'))[0], await cluster.source(), existsSync(join(cwd, 'old.json'))]).toEqual(
    [2, theirs, false],
  );
});

test('standard input is merged, and --no-verify asks no registry', async () => {
  const seen = registry.log();
  const { sh, read } = admin();
  const { stdout } = await sh('pullguard rotate --no-verify --yes -o json', { input: read('new.json') });
  expect(JSON.parse(stdout)).toMatchObject({
    written: true,
    registries: { changed: [registry.host] },
    goBack: expect.stringContaining('--replace'),
  });
  expect(registry.log()).toBe(seen);
});

test('removing a key names the running pods that have no other credential for it', async () => {
  const running = (spec) => ({
    ...POD,
    spec: { containers: [{ name: 'app', image: 'kept.example.com/app:1' }], ...spec },
  });
  const codes = async () =>
    (await admin().json('pullguard rotate --remove kept.example.com --dry-run')).findings.map(
      ({ code, message }) => `${code} ${message}`,
    );
  // Our own copy loses the key too.
  await cluster.given(running({ imagePullSecrets: [{ name: 'regcred' }, { name: 'by-hand' }] }));
  expect(await codes()).toContainEqual(expect.stringMatching(/^pods-lose-credential.*ci\/app$/));
  await cluster.given(secret('ci/by-hand', { '*.example.com': { username: 'a', password: 'b' } }));
  expect(await codes()).toEqual([expect.stringMatching(/^credential-removed/)]);
});

test('--wait prints plain lines until it is safe, and interrupting it loses nothing', async () => {
  const { sh, read } = admin();
  const rotating = sh('echo $$ > pid; exec pullguard rotate new.json --yes --wait --backup old.json > first');
  await eventually(() => expect(read('first')).toMatch(/to go back:[^]*pool worker/), 15_000);
  process.kill(Number(read('pid')), 'SIGINT');
  await rotating;
  expect(read('old.json')).toBe(original);

  const waiting = sh('pullguard trace old.json --wait | tee out');
  await eventually(() => expect(read('out')).toContain('Do not revoke yet'), 15_000);
  await settlePool(cluster, 'worker', await cluster.source());
  const { stdout } = await waiting;
  expect(stdout).toMatch(/\d\d:\d\d:\d\d {2}clear +pool worker\n[^]*safe to revoke/);
  expect(stdout).not.toMatch(/\r/);
});

describe('rotate --wait', () => {
  const ROTATE = 'pullguard rotate new.json --yes --wait --backup old.json';

  test('exits 1, and names who did it, if the old content is put back meanwhile', async () => {
    const { sh, read } = admin();
    const waiting = sh(`${ROTATE} > out`);
    await eventually(() => expect(read('out')).toContain('Do not revoke yet'), 15_000);
    const path = '/api/v1/namespaces/openshift-config/secrets/pull-secret?fieldManager=external-secrets';
    must(await cluster.admin.send('PATCH', path, { data: globalSecret(original).data }));
    expect([(await waiting).code, read('out')]).toEqual([
      1,
      expect.stringMatching(/Do not revoke .* external-secrets\)? has put it back.*\n$/),
    ]);
  });

  test('traces the backup when it is run again, and cannot tell without one', async () => {
    const { sh } = admin();
    const hurried = `${ROTATE} --wait-timeout 1s`;
    expect(await sh(hurried)).toMatchObject({ code: 1, stdout: expect.stringContaining('Written.') });
    expect(await sh(hurried)).toMatchObject({ code: 1, stdout: expect.stringContaining('pool worker') });
    await settlePool(cluster, 'worker', await cluster.source());
    expect(await sh(ROTATE)).toMatchObject({ code: 0, stdout: expect.stringContaining('safe to revoke') });
    expect((await sh('pullguard rotate new.json --yes --wait')).code).toBe(2);
  });

  test('can be run again after a removal, and does not trace a backup of long ago', async () => {
    const { sh } = admin();
    const remove = 'pullguard rotate --remove kept.example.com --yes --backup old.json --wait-timeout 1s';
    expect((await sh(remove)).code).toBe(1);
    await settlePool(cluster, 'worker', await cluster.source());
    expect((await sh(remove)).code).toBe(0);
    expect((await sh(`touch -d '30 days ago' old.json; ${remove}`)).code).toBe(2);
  });

  test('does not take the backup of the rotation before for that of this one', async () => {
    const { sh } = admin({ 'next.json': authFile({ [registry.host]: 'pusher:right' }) });
    await sh('pullguard rotate new.json --yes --backup old.json && pullguard rotate next.json --yes');
    await settlePool(cluster, 'worker', await cluster.source());
    expect((await sh('pullguard rotate next.json --yes --backup old.json --wait')).code).toBe(2);
  });

  test('works again after a failed write, with the backup that was saved for it', async () => {
    const { sh, read } = admin({ 'old.json': original });
    expect((await sh(`${ROTATE} --wait-timeout 1s`)).stdout).toContain('Written.');
    expect(read('old.json')).toBe(original);
  });

  test.each([
    ['only adds a key', 'added.json --no-verify', 1],
    ['is a dry run', 'new.json --dry-run', 2],
  ])('does not exit 0 for what %s', async (_, args, code) => {
    const { sh } = admin({ 'added.json': authFile({ 'added.example.com': 'a:b' }) });
    expect((await sh(`pullguard rotate ${args} --yes --wait`)).code).toBe(code);
    await isUnwritten();
  });
});

test('a new key that a narrower stored one wins over stops the rotation, and each way on works', async () => {
  const narrower = `${registry.host}/ocp`;
  const stored = authFile({ [narrower]: 'leaked:right' });
  const { sh } = admin();
  must(await cluster.rotate(stored));
  const { code, stdout } = await sh('pullguard rotate new.json --yes');
  expect([code, stdout, await cluster.source()]).toEqual([
    1,
    expect.stringMatching(`key-shadowed.* the stored key ${narrower} wins`),
    stored,
  ]);
  const tries = [...stdout.matchAll(/or: .* add (--.*)/g)].map(([, flags]) =>
    sh(`pullguard rotate new.json --dry-run ${flags}`),
  );
  expect(await Promise.all(tries)).toMatchObject([{ code: 0 }, { code: 0 }]);
});

test('trace --verify says whether the registry still accepts the old credential', async () => {
  const { json } = admin({
    'old.json': original,
    'dead.json': authFile({ [registry.host]: 'leaked:revoked' }),
  });
  must(await cluster.rotate(authFile({ [registry.host]: 'fresh:right', 'kept.example.com': 'kept:kept' })));
  await settlePool(cluster, 'worker', await cluster.source());
  await eventually(async () =>
    expect(await json('pullguard trace old.json --verify')).toMatchObject({
      code: 1,
      safeToRevoke: true,
      verified: [{ verdict: 'still accepted' }],
    }),
  );
  expect(await json('pullguard trace dead.json --verify')).toMatchObject({
    code: 0,
    verified: [{ verdict: 'revoked' }],
  });
});

test('the fix for a credential that the registry refuses works as it is printed', async () => {
  must(await cluster.rotate(authFile({ [registry.host]: 'leaked:wrong' })));
  const { sh, json } = admin();
  const [fix] = (await json('pullguard status --verify')).pullSecret.findings[0].fixes;
  expect(await sh(fix, { input: 'y\n', env: { PODMAN_LOGIN: 'fresh:right' } })).toMatchObject({ code: 0 });
  expect(await cluster.source()).toBe(authFile({ [registry.host]: 'fresh:right' }));
});

test("the README's commands print what it shows, as they are typed there", async () => {
  const [, session] = /```console\n([^`]*)```/.exec(readFileSync(join(ROOT, 'README.md'), 'utf8'));
  const steps = session.split(/^\$ /m).slice(1);
  const { sh } = admin();
  await cluster.given(secret('ci/by-hand', { [registry.host]: 'leaked:right' }));
  expect(steps).toHaveLength(3);
  for (const [command, ...shown] of steps.map((step) => step.trim().split('\n'))) {
    const { stdout } = await sh(command, { input: 'y\n' });
    for (const line of shown.filter((each) => each !== '…')) {
      expect(stdout.replaceAll(registry.host, 'quay.io')).toContain(line.replace(/ ?…$/, ''));
    }
  }
});

describe('the runbook', () => {
  /** Runs its commands one by one, with the nodes catching up after each. */
  async function follow(title, files) {
    const text = readFileSync(join(ROOT, 'docs/rotation.md'), 'utf8')
      .split(`## Runbook: ${title}`)[1]
      .split('\n## ')[0];
    const commands = [...text.matchAll(/```sh\n([^`]*)```/g)].flatMap(([, block]) =>
      block.trim().split('\n'),
    );
    const { sh } = admin(files);
    const sources = [];
    for (const line of commands) {
      const command = line
        .replace('registry.example.com', registry.host)
        .replace('mirror.example.com', mirror.host);
      expect({
        line,
        ...(await sh(command, { input: 'y\n', env: { PODMAN_LOGIN: 'fresh:right' } })),
      }).toMatchObject({ code: 0 });
      const isMirrored = await cluster.read(mirrorSet('release', '', [], undefined, 'Tag'));
      const mirrors = isMirrored
        ? [{ source: `${registry.host}/ocp`, mirror: `${mirror.host}/ocp`, by: 'tag' }]
        : [];
      await settlePool(cluster, 'worker', await cluster.source(), { mirrors });
      sources.push(await cluster.source());
    }
    return sources;
  }

  test('for a leaked credential works as it is written', async () => {
    const rotated = authFile({ [registry.host]: 'fresh:right', 'kept.example.com': 'kept:kept' });
    expect(await follow('a credential has leaked')).toEqual([original, rotated, rotated, original]);
  });

  test('for moving to a mirror works as it is written', async () => {
    must(await cluster.rotate(authFile({ [registry.host]: 'leaked:right' })));
    const sets = dump(
      mirrorSet('release', `${registry.host}/ocp`, [`${mirror.host}/ocp`], undefined, 'Tag'),
      { skipInvalid: true },
    );
    expect((await follow('moving to a mirror', { 'mirror-sets.yaml': sets })).at(-1)).toBe(
      authFile({ [mirror.host]: 'fresh:right' }),
    );
  });
});
