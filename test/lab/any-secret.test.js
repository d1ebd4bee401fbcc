/** inventory, and rotations beyond the source, on plain Kubernetes where pullguard is not installed. */
import { dump } from 'js-yaml';
import { applyAll } from '../../lab/manifests.ts';
import { authFile, base64, encodingsOf, namespace, object, secret } from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';
import { otherWebhook } from '../support/other-webhook.js';
import { adminShell } from '../support/programs.js';
import { startRegistry } from '../support/registry.js';
import { readerKubeconfig } from '../support/users.js';

const [OLD, NEW] = ['invented-old-password-01', 'invented-new-password-02'];
const [oldFile, newFile] = [OLD, NEW].map((password) =>
  authFile({ 'harbor.example.com': `robot$ci:${password}` }),
);
const MAIN = secret('infra/registry', oldFile);
const jwt = (exp) => `eyJhbGciOiJub25lIn0.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.c2ln`;
const ecr = (expiration) =>
  base64(
    JSON.stringify({ payload: 'invented', datakey: 'invented', version: '2', type: 'DATA_KEY', expiration }),
  );

const cluster = useLab({
  values: null,
  crds: [],
  seed: ['infra', 'team-a', 'team-b', 'other'].map((name) => namespace(name)),
});
const made = [];
function given(...objects) {
  made.push(...objects);
  return applyAll(cluster.admin, objects);
}
beforeEach(() => given(MAIN));
afterEach(async () => {
  for (const each of made.splice(0)) await cluster.admin.delete(each);
});

function admin(files) {
  const values = JSON.stringify({ openshift: false, pullSecret: { source: MAIN.metadata } });
  const shell = adminShell(cluster, {
    'old.json': oldFile,
    'new.json': newFile,
    'values.json': values,
    ...files,
  });
  return async (command, options) => {
    const result = await shell.sh(command, options);
    for (const form of [OLD, NEW].flatMap((each) => encodingsOf(each))) {
      expect(result.stdout + result.stderr).not.toContain(form);
    }
    return command.endsWith('-o json') ? { ...result, ...JSON.parse(result.stdout) } : result;
  };
}
const ROTATE = 'pullguard rotate --secret infra/registry --no-verify --yes';
const says = (code, text) => ({ code, stdout: expect.stringMatching(text) });
const pod = (ref, image, spec) =>
  object('v1', 'Pod', ref, { spec: { containers: [{ name: 'app', image }], ...spec } });

describe('inventory', () => {
  const inventory = (flags = '') => admin()(`pullguard inventory ${flags} -o json`);

  test('has one row for each credential, with its holders, their keepers and its pods', async () => {
    const imagePullSecrets = [{ name: 'both' }];
    await given(
      secret(
        'team-a/both',
        { 'https://harbor.example.com/v1/': `robot$ci:${OLD}`, 'ghcr.io': 'octo:not-pulled-with' },
        { metadata: { annotations: { 'meta.helm.sh/release-name': 'shop' } } },
      ),
      object('v1', 'Secret', 'team-b/bare', { stringData: { GHCR_PAT: OLD } }),
      object('v1', 'Secret', 'team-b/database', {
        stringData: { 'app.json': '{"db":{"username":"app","password":"no-registry"}}' },
      }),
      pod('team-a/pulls', 'harbor.example.com/shop/web:1', { imagePullSecrets }),
      pod('team-a/public', 'docker.io/library/busybox:1', { imagePullSecrets }),
    );
    const { code, credentials, reason } = await inventory();
    expect([code, reason]).toEqual([0, 'Found 2 registry credentials among 4 secrets: 1 unused.']);
    expect(credentials).toMatchObject([
      {
        username: 'robot$ci',
        secrets: [
          { name: 'infra/registry' },
          { name: 'team-a/both', keeper: 'Helm' },
          { name: 'team-b/bare' },
        ],
        pods: 1,
        unchangedSince: expect.stringMatching(/^2/),
        flags: [],
      },
      { username: 'octo', registries: ['ghcr.io'], pods: 0, flags: ['unused'] },
    ]);
    expect((await inventory('-n team-b')).credentials).toEqual([]);
  });

  test('calls nothing unused that a CronJob pulls with, and names a Docker secret that it cannot read', async () => {
    const spec = {
      restartPolicy: 'Never',
      containers: [{ name: 'a', image: 'a' }],
      imagePullSecrets: [{ name: 'registry' }],
    };
    await given(
      object('batch/v1', 'CronJob', 'infra/nightly', {
        spec: { schedule: '@daily', jobTemplate: { spec: { template: { spec } } } },
      }),
      secret('other/odd', JSON.stringify({ auths: [NEW] })),
    );
    expect(await inventory()).toMatchObject({
      code: 2,
      credentials: [{ flags: [] }],
      notChecked: [expect.stringContaining('other/odd')],
    });
  });

  test('says which have expired, first, and exits 1', async () => {
    await given(
      secret('other/old', {
        'acr.example.com': `0:${jwt(1_600_000_000)}`,
        'ecr.example.com': `AWS:${ecr(4_000_000_000)}`,
      }),
    );
    expect(await admin()('pullguard inventory')).toMatchObject(
      says(1, /^Credentials +expired +0 at acr.*expired at 2020-09-13[^]*AWS at ecr.*expires at 2096/),
    );
  });

  test('shows no password that stands where a name should', async () => {
    const token = 'ghp_0123456789abcdefghijABCDEFGHIJ';
    await given(
      secret('other/odd', {
        'a.test': `${token}:x-oauth-basic`,
        'b.test': 'hunter2:hunter2',
        'c.test': `${OLD}:x`,
        'd.test': 'glpat-ab3def6h-jk9mnp2qrs5:x',
        [OLD]: 'me:mine',
      }),
    );
    const { stdout } = await inventory();
    expect([token.slice(4, 12), 'hunter2', 'ab3def6h'].filter((each) => stdout.includes(each))).toEqual([]);
  });

  test('cannot tell without the pods, and calls nothing unused', async () => {
    const { code, credentials } = await inventory(
      `--kubeconfig ${await readerKubeconfig(cluster, { except: 'pods' })}`,
    );
    expect([code, credentials[0].flags]).toEqual([2, []]);
  });

  test('with --verify names the hosts, and sends each only its own credentials', async () => {
    const [ours, theirs] = await Promise.all([
      startRegistry('Basic', ['alive']),
      startRegistry('Basic', ['tenant']),
    ]);
    try {
      await given(
        secret('other/ours', { [ours.host]: 'alive:right', [`${ours.host}/old`]: 'gone:wrong' }),
        secret('other/theirs', { [theirs.host]: 'tenant:right' }),
      );
      const bundle = [ours, theirs].map(({ caFile }) => caFile).join(' ');
      const { code, stderr, credentials } = await admin()(
        `cat ${bundle} > ca.crt; pullguard inventory -n other --verify --registry-ca ca.crt -o json`,
      );
      expect(stderr).toContain([ours.host, theirs.host].sort().join(', '));
      expect([code, ...credentials.map(({ flags }) => flags.includes('dead'))]).toEqual([
        1,
        false,
        true,
        false,
      ]);
      expect([
        theirs.log().match(/alive|gone/),
        ours.log().includes('tenant'),
        ours.log().includes('gone'),
      ]).toEqual([null, false, true]);
    } finally {
      await Promise.all([ours.stop(), theirs.stop()]);
    }
  });
});

describe('trace', () => {
  const namesIn = ({ holders }) => holders.map(({ name }) => name);
  const script = (password) =>
    object('v1', 'ConfigMap', 'other/script', { data: { run: `login -p ${password}` } });

  test.each([
    'old.json --secret infra/registry',
    'old.json --values values.json',
    "--user 'robot$ci'",
    '--password-stdin',
  ])('%s lists the holders of a credential that is still current', async (how) => {
    await given(script(OLD), secret('team-a/copy', oldFile));
    const result = await admin()(`pullguard trace ${how} -o json`, { input: `${OLD}\n` });
    expect([result.code, namesIn(result)]).toEqual([
      1,
      ['infra/registry', 'team-a/copy', 'ConfigMap other/script'],
    ]);
  });

  test('finds a short password without its user, and is safe only when nothing has it', async () => {
    await given(secret('team-a/copy', { 'a.test': 'me:hunter2' }));
    const trace = (input) => admin()('pullguard trace --password-stdin -o json', { input });
    expect([
      namesIn(await trace('hunter2')),
      (await trace('hunter3')).code,
      (await trace('\n')).code,
    ]).toEqual([['team-a/copy'], 0, 2]);
  });

  test.each([`robot$ci:${NEW}`, base64(`robot$ci:${NEW}`), base64(NEW), `TOKEN=${NEW}`, `Bearer ${NEW}`])(
    '--password-stdin finds the token in %s',
    async (input) => {
      await given(script(NEW));
      const result = await admin()('pullguard trace --password-stdin -o json', { input });
      expect([result.code, namesIn(result)]).toEqual([1, ['ConfigMap other/script']]);
    },
  );

  test.each([
    newFile,
    base64(newFile),
    dump(object('v1', 'Secret', 'a', { data: { a: base64(NEW) } }), { skipInvalid: true }),
  ])('--password-stdin does not take a file for a password', async (input) => {
    expect(await admin()('pullguard trace --password-stdin', { input })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('pullguard trace -'),
    });
  });

  test('cannot tell of a user whose password it does not learn', async () => {
    expect(await admin()('pullguard trace --user nobody')).toMatchObject(says(2, /--password-stdin/));
  });

  test('with --wait lasts until the secret has been changed at its origin', async () => {
    await given(
      secret('infra/registry', {
        'harbor.example.com': `robot$ci:${OLD}`,
        'kept.example.com': 'kept:a-password-that-stays',
      }),
    );
    const sh = admin({ 'old.json': await cluster.content('infra/registry') });
    await given(secret('team-a/copy', oldFile));
    const waiting = sh('pullguard trace old.json --secret infra/registry --wait-timeout 60s > out');
    await eventually(
      async () => expect((await sh('cat out')).stdout).toContain('Nothing to revoke yet'),
      20_000,
    );
    await cluster.admin.apply(
      secret('infra/registry', {
        'harbor.example.com': `robot$ci:${NEW}`,
        'kept.example.com': 'kept:a-password-that-stays',
      }),
    );
    await eventually(
      async () => expect((await sh('cat out')).stdout).toContain('--copies-in team-a'),
      20_000,
    );
    await sh(`${/pullguard rotate .*/.exec((await sh('cat out')).stdout)[0]} --no-verify --yes`);
    expect((await waiting).code).toBe(0);
  });
});

describe('--copies-in', () => {
  const contents = (...refs) => Promise.all(refs.map((ref) => cluster.content(ref)));

  test('leaves what it cannot swap or another keeps, with what to do, and never strays from its namespaces', async () => {
    await given(
      secret('team-a/copy', oldFile),
      secret('team-a/fixed', oldFile, { immutable: true }),
      secret('team-a/reflected', oldFile, {
        metadata: { annotations: { 'reflector.v1.k8s.emberstack.com/reflects': 'infra/registry' } },
      }),
      object('v1', 'Secret', 'team-b/env', { stringData: { '.env': `TOKEN=${OLD}\n`, token: OLD } }),
      secret('other/copy', oldFile),
    );
    const sh = admin();
    expect(await sh(`${ROTATE} new.json --copies-in 'team-*' --dry-run`)).toMatchObject(
      says(0, /would swap: secret team-a\/copy/),
    );
    expect(await contents('infra/registry', 'team-a/copy')).toEqual([oldFile, oldFile]);
    const { code, copies } = await sh(`${ROTATE} new.json --copies-in 'team-*' -o json`);
    expect([code, copies.changes.map(({ name }) => name)]).toEqual([0, ['team-a/copy', 'team-b/env']]);
    expect(copies.left.map(({ state }) => state)).toEqual(['immutable', 'Reflector', 'by hand']);
    expect(await contents('team-a/copy', 'team-a/reflected', 'other/copy')).toEqual([
      newFile,
      oldFile,
      oldFile,
    ]);
  });

  test('trace prints the command that finishes the job, with the namespaces spelt out', async () => {
    await given(
      secret('team-a/copy', oldFile),
      secret('team-b/copy', oldFile),
      secret('other/fixed', oldFile, { immutable: true }),
      secret('infra/registry', newFile),
    );
    const sh = admin();
    const { replaceCopies } = await sh('pullguard trace old.json --secret infra/registry -o json');
    expect(replaceCopies).toBe(
      'pullguard rotate --secret infra/registry --replacing old.json --copies-in team-a --copies-in team-b',
    );
    expect(await sh(`${replaceCopies} --no-verify`, { input: 'n\n' })).toMatchObject({ code: 1 });
    expect(await contents('team-a/copy')).toEqual([oldFile]);
    const { stdout } = await sh(`${replaceCopies} --no-verify`, { input: 'y\n' });
    expect(await contents('team-a/copy', 'team-b/copy')).toEqual([newFile, newFile]);
    await sh(`${/to go back: +(.*)/.exec(stdout)[1]} --yes`);
    expect(await contents('infra/registry', 'team-a/copy')).toEqual([newFile, oldFile]);
  });

  test('the way back restores the secrets that were swapped as they were, and no other', async () => {
    const alices = authFile({ 'harbor.example.com': `alice:${OLD}` });
    await given(
      secret('team-a/alice', alices),
      secret('team-a/already', newFile),
      secret('team-b/edited', oldFile),
    );
    const sh = admin();
    const { goBack } = await sh(`${ROTATE} new.json --copies-in 'team-*' -o json`);
    const edited = authFile({ 'harbor.example.com': 'own:since-then' });
    await given(secret('team-b/edited', edited));
    const { copies } = await sh(`${goBack} --yes -o json`);
    expect(copies.left).toMatchObject([{ name: 'team-b/edited' }]);
    expect(await contents('infra/registry', 'team-a/alice', 'team-a/already', 'team-b/edited')).toEqual([
      oldFile,
      alices,
      newFile,
      edited,
    ]);
    expect(await sh(`${ROTATE} --restore-copies old.json`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('not a backup that'),
    });
  });

  test("a team's own credential is not swapped for another user's, unless that one took its place", async () => {
    const own = authFile({ 'harbor.example.com': 'team:a-token-of-its-own' });
    await given(secret('team-a/push', own));
    const sh = admin({ 'own.json': own, 'pretty.json': JSON.stringify(JSON.parse(own), null, 2) });
    const command = `${ROTATE} --replacing pretty.json --copies-in team-a`;
    expect(await sh(command)).toMatchObject(says(1, /\[other-user\].*user team's/));
    expect(await sh(`${command} --force --dry-run`)).toMatchObject(
      says(0, /would swap: secret team-a\/push/),
    );
    for (const file of ['own.json', 'new.json']) await sh(`${ROTATE} ${file}`);
    expect(await sh(command)).toMatchObject({ code: 0 });
    expect(await contents('team-a/push')).toEqual([newFile]);
  });

  test('a write that is denied, or that another beat, stops no other, and the same command finishes the job', async () => {
    await given(...['denied', 'raced', 'written'].map((name) => secret(`team-a/${name}`, oldFile)));
    made.push(object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'other'));
    let isInTheWay = true;
    const stop = await otherWebhook(cluster, async ({ name }) => {
      if (isInTheWay && name === 'registry') {
        must(await cluster.admin.patch(secret('team-a/raced'), { metadata: { labels: { a: 'b' } } }));
      }
      return !isInTheWay || name !== 'denied';
    });
    const sh = admin();
    const command = `${ROTATE} new.json --copies-in team-a --backup backup.json -o json`;
    const { code, copies } = await sh(command);
    expect([code, ...copies.failed.map(({ detail }) => detail)]).toEqual([
      1,
      expect.stringMatching(/other\.example\.com: \{"\.dockerconfigjson":"\(withheld\)"\}/),
      'someone else changed it meanwhile',
    ]);
    expect(await contents('team-a/written', 'team-a/raced')).toEqual([newFile, oldFile]);
    isInTheWay = false;
    expect((await sh(command)).code).toBe(0);
    expect(await contents('team-a/denied', 'team-a/raced')).toEqual([newFile, newFile]);
    stop();
  });

  test('never puts the credential of another secret into the source', async () => {
    await given(secret('team-a/push', oldFile));
    const { copies } = await admin()(
      "pullguard rotate new.json --secret team-a/push --copies-in '*' --values values.json --no-verify --yes -o json",
    );
    expect([copies.left[0].state, await cluster.content('infra/registry')]).toEqual(['the source', oldFile]);
  });

  test.each([
    ['--replacing old.json', 'needs --copies-in'],
    ['new.json --replacing old.json --copies-in team-a', 'leave it out'],
    ["new.json --copies-in 'team-a,team-b'", 'one namespace'],
  ])('%s is refused', async (flags, reason) => {
    expect(await admin()(`${ROTATE} ${flags}`)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(reason),
    });
  });
});

describe('a secret that something else keeps', () => {
  const ownedBy = (kind) => ({
    ownerReferences: [{ apiVersion: 'example.com/v1', kind, name: 'registry', uid: '1', controller: true }],
  });

  test.each([
    [ownedBy('ExternalSecret'), 'ExternalSecret registry'],
    [{ annotations: { 'reconcile.external-secrets.io/data-hash': 'a' } }, 'an ExternalSecret'],
    [ownedBy('SealedSecret'), 'SealedSecret registry'],
    [ownedBy('AppliedManifestWork'), 'ACM'],
    [{ annotations: { 'argocd.argoproj.io/tracking-id': 'infra:/Secret:infra/registry' } }, 'Argo CD'],
    [{ labels: { 'kustomize.toolkit.fluxcd.io/name': 'infra' } }, 'Flux'],
    [{ annotations: { 'meta.helm.sh/release-name': 'infra' } }, 'Helm'],
    [{ labels: { 'hive.openshift.io/managed': 'true' } }, 'Hive'],
  ])('is not written without --force: %j', async (metadata, keeper) => {
    must(await cluster.admin.patch(MAIN, { metadata }));
    const sh = admin();
    expect(await sh(`${ROTATE} new.json`)).toMatchObject(
      says(1, `\\[secret-kept\\] ${keeper} keeps secret infra/registry`),
    );
    expect(await cluster.content('infra/registry')).toBe(oldFile);
    expect(await sh(`${ROTATE} new.json --force`)).toMatchObject(says(0, /to go back: .* --force/));
  });
});

test('a key of a secret that a dependent merges with is not put into the source, unless that is named', async () => {
  await given(secret('team-a/extra', { 'extra.example.com/team': 'extra:first' }));
  const dependents = [
    {
      name: 'merged',
      namespaces: ['team-a'],
      registries: ['*'],
      mergeWith: [{ namespace: 'team-a', name: 'extra' }],
    },
  ];
  const sh = admin({
    'extra.json': authFile({ 'extra.example.com': 'extra:second' }),
    'values.json': JSON.stringify({ openshift: false, pullSecret: { source: MAIN.metadata }, dependents }),
  });
  const command = 'pullguard rotate extra.json --values values.json --no-verify --dry-run';
  expect(await sh(command)).toMatchObject(
    says(1, /\[key-of-another-secret\].*team-a\/extra[^]*--secret team-a\/extra/),
  );
  expect(await sh(`${command} --force`)).toMatchObject({ code: 1 });
  expect(await sh(`${command} --secret infra/registry`)).toMatchObject({ code: 0 });
  await given(secret('team-a/extra', oldFile));
  const { copies } = await sh(`${command.replace('extra.json', 'new.json')} --copies-in team-a -o json`);
  expect(copies).toMatchObject({ changes: [], left: [{ name: 'team-a/extra', state: 'merged' }] });
});

test('a .dockercfg is not given the other layout', async () => {
  await given(
    object('v1', 'Secret', 'team-a/legacy', {
      type: 'kubernetes.io/dockercfg',
      stringData: { '.dockercfg': '{}' },
    }),
  );
  expect(
    await admin()('pullguard rotate --replace new.json --secret team-a/legacy --no-verify --yes'),
  ).toMatchObject(says(1, /\[secret-unparseable\].*"auths"/));
});

test('an expired identity token is not written', async () => {
  const entry = { auth: base64('00000000-0000-0000-0000-000000000000:'), identitytoken: jwt(1_600_000_000) };
  const sh = admin({ 'acr.json': JSON.stringify({ auths: { 'harbor.example.com': entry } }) });
  expect(await sh(`${ROTATE} acr.json`)).toMatchObject(says(1, /\[token-expired\]/));
});

describe.each([
  ['a JWT', jwt],
  ['an ECR token', ecr],
])('%s that has expired', (_, token) => {
  const expired = authFile({ 'harbor.example.com': `robot:${token(1_600_000_000)}` });

  test('is not written, fails status, and is no credential to explain', async () => {
    const sh = admin({ 'expired.json': expired });
    expect(await sh(`${ROTATE} expired.json`)).toMatchObject(
      says(1, /\[token-expired\].*expired at 2020-09-13/),
    );
    await cluster.admin.apply(secret('infra/registry', expired));
    expect(await sh(`${ROTATE} --replacing old.json --copies-in team-a`)).toMatchObject(
      says(1, /token-expired/),
    );
    expect(await sh('pullguard status --values values.json')).toMatchObject(says(1, /token-expired/));
    expect(await sh('pullguard explain harbor.example.com/a:1 --values values.json')).toMatchObject(
      says(1, /has only an expired token/),
    );
    expect(await sh(`${ROTATE} new.json`)).toMatchObject({ code: 0 });
  });
});

describe('in place of an auth file', () => {
  const manifest = (body) => dump(JSON.parse(JSON.stringify(body)));

  test.each([
    'oc -n team-a get secret next -o json',
    'oc -n team-a get secret next -o yaml',
    'oc -n team-a get secrets -o yaml',
    "oc -n team-a get secret next -o 'jsonpath={.data.\\.dockerconfigjson}'",
    'cat string-data.yaml',
  ])('%s is read', async (source) => {
    await given(secret('team-a/next', newFile));
    const sh = admin({
      'string-data.yaml': manifest(
        object('v1', 'Secret', 'next', { stringData: { 'config.json': newFile } }),
      ),
    });
    expect(await sh(`${source} | ${ROTATE} --replace`)).toMatchObject({ code: 0 });
    expect(await cluster.content('infra/registry')).toBe(newFile);
    expect(await sh(`${source} | pullguard trace - --secret infra/registry`)).toMatchObject(
      says(1, /team-a\/next/),
    );
  });

  test.each([
    [manifest(object('v1', 'ConfigMap', 'a')), 'it is a manifest of ConfigMap'],
    [
      manifest(object('v1', 'Secret', 'a', { stringData: { password: OLD } })),
      'no value of it is an auth file',
    ],
    [[MAIN, MAIN].map(manifest).join('---\n'), '2 auth files'],
  ])('anything else is called what it is', async (text, reason) => {
    for (const command of [ROTATE, 'pullguard trace']) {
      expect(await admin({ text })(`${command} text`)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(reason),
      });
    }
  });
});
