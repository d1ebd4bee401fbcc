/** Each kind of fix, pasted into a shell as it is printed. */
import { readdirSync } from 'node:fs';
import {
  authEntries,
  authFile,
  base64,
  clusterVersion,
  dockercfg,
  globalSecret,
  host,
  KEY,
  MACHINE_API,
  machineOSConfig,
  MCO,
  NODE_PULL,
  object,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';
import { adminShell, runFix } from '../support/programs.js';

const cluster = useLab();
const SET_DATA = 'oc -n openshift-config set data secret/pull-secret --from-file=.dockerconfigjson=auth.json';
const LOGGED_IN = authEntries({ entry: 'logged:in' }).entry;
const firstFix = (text) => / fix: (.*)/.exec(text)[1];
const succeeds = async (running) => expect(await running).toMatchObject({ code: 0 });

beforeEach(async () => {
  for (const config of await cluster.admin.list(machineOSConfig('any'))) {
    must(await cluster.admin.delete(config));
  }
  await cluster.given(clusterVersion('4.20.0'));
  must(await cluster.rotate({ 'quay.io': 'release:leaked' }));
});

describe('the fix for a denied rotation mends the file, and the leaked password is gone', () => {
  const others = { 'registry.redhat.io': { auth: base64('content:new'), email: 'ops@example.com' } };
  const NEW = { auth: base64('release:new') };
  const MIRROR = { auth: base64('mirror:new') };

  test.each([
    ['a mistyped key', { auths: { 'quay.oi': NEW, ...others } }, { 'quay.oi': NEW, 'quay.io': LOGGED_IN }],
    [
      'an auth that is not encoded',
      { auths: { 'quay.io': { auth: 'release:new' }, ...others } },
      { 'quay.io': LOGGED_IN },
    ],
    ['no auths', { 'quay.io': NEW, ...others }, { 'quay.io': NEW }],
    ['auth in place of auths', { auth: { 'quay.io': NEW, ...others } }, { 'quay.io': NEW }],
    [
      'an identity token',
      { auths: { 'quay.io': { ...NEW, identitytoken: 't' }, ...others } },
      { 'quay.io': NEW },
    ],
    [
      'a registry outside auths',
      { auths: { 'quay.io': NEW, ...others }, 'm.example.com': MIRROR },
      { 'quay.io': NEW, 'm.example.com': MIRROR },
    ],
    [
      'a registry inside another',
      { auths: { 'quay.io': { ...NEW, 'm.example.com': MIRROR }, ...others } },
      { 'quay.io': NEW, 'm.example.com': MIRROR },
    ],
  ])('%s', async (_, file, mended) => {
    const { sh, cwd } = adminShell(cluster, { 'auth.json': JSON.stringify(file) });
    const stored = await cluster.source();
    const { stderr } = await sh(SET_DATA);
    expect(stderr).toContain('1 problem\n');
    expect(stderr).toMatch(/\n {2}then write it again/);

    await succeeds(sh(firstFix(stderr)));
    expect([await cluster.source(), readdirSync(cwd)]).toEqual([stored, ['auth.json']]);
    await succeeds(sh(SET_DATA));
    expect(JSON.parse(await cluster.source())).toEqual({ auths: { ...mended, ...others } });
  });
});

test('a write that only forgot an entry can be merged in', async () => {
  const files = { 'auth.json': authFile({ 'new.example.com': 'a:b' }) };
  const { stderr } = await adminShell(cluster, files).sh(SET_DATA);
  await runFix(cluster, /merge the file in: (.*)/.exec(stderr)[1], files);
  expect(JSON.parse(await cluster.source()).auths).toEqual(
    authEntries({ ...SAMPLE_LOGINS, 'quay.io': 'release:leaked', 'new.example.com': 'a:b' }),
  );
});

test.each([
  ['a missing credential', { auths: {} }],
  ['a refused field', { auths: { 'quay.io': { ...LOGGED_IN, serveraddress: 'quay.io' } } }],
  ['no auths', { 'quay.io': LOGGED_IN }],
  ['a broken entry under a URL', { auths: { 'https://quay.io': { auth: '!' } } }],
])('the fix for a stored source with %s is a rotation, which keeps a backup', async (name, file) => {
  const stored = globalSecret(JSON.stringify(file));
  const metadata = { annotations: { 'pullguard.dev/override': name } };
  must(await cluster.admin.patch(stored, { metadata, data: stored.data }));
  const { sh, home } = adminShell(cluster);
  const [fix] = JSON.parse((await sh('pullguard status -o json')).stdout).pullSecret.findings[0].fixes;
  expect(fix.length).toBeLessThan(180);

  await succeeds(sh(fix, { env: { MORE_FLAGS: '--no-verify --yes' } }));
  expect(Object.entries(JSON.parse(await cluster.source()).auths)).toEqual([
    [expect.stringMatching(/^quay.io/), LOGGED_IN],
  ]);
  await succeeds(sh(`grep -qxF '${JSON.stringify(file)}' ${home}/.local/state/pullguard/*`));
});

describe('the fix for a stored secret keeps all else that it has, and touches no file', () => {
  const KEPT = { 'kept.example.com': { username: 'a', password: 'b', email: 'ops@example.com' } };
  const marked = { metadata: { labels: { mine: 'kept' } } };
  const opaque = (data) => ({ type: 'Opaque', data: { other: base64('kept'), ...data }, ...marked });

  test.each([
    ['missing', undefined],
    ['lacking', secret(`${MCO}/lacking`, KEPT, marked), KEPT],
    ['immutable', secret(`${MCO}/immutable`, KEPT, { ...marked, immutable: true }), KEPT],
    [
      'hiding',
      secret(`${MCO}/hiding`, { 'quay.io/acme': {}, 'quay.io': 'a:b' }),
      authEntries({ 'quay.io': 'a:b' }),
    ],
    ['legacy', dockercfg(`${MCO}/legacy`, KEPT), KEPT],
    ['garbled', secret(`${MCO}/garbled`, '{"auths":[]}')],
    [
      'strict',
      secret(`${MCO}/strict`, { ...KEPT, 'quay.io': { auth: 'YTpi', serveraddress: 'quay.io' } }),
      KEPT,
    ],
    ['opaque', secret(`${MCO}/opaque`, {}, opaque())],
    [
      'mistyped',
      secret(`${MCO}/mistyped`, {}, opaque({ [KEY]: base64(authFile({ ...KEPT, 'quay.io': 'a:b' })) })),
      KEPT,
    ],
  ])('a push secret that is %s', async (name, given, kept = {}) => {
    await cluster.given(...(given ? [given] : []));
    const config = machineOSConfig(name, 'quay.io/acme/os:latest', name);
    const { sh, read, cwd } = adminShell(cluster, { 'auth.json': 'mine' });

    await succeeds(sh(firstFix((await cluster.admin.create(config)).message)));
    expect([readdirSync(cwd), read('auth.json')]).toEqual([['auth.json'], 'mine']);
    await eventually(async () =>
      expect(await cluster.admin.create(config, { dryRun: true })).toMatchObject({
        status: 201,
        warnings: [],
      }),
    );
    const { metadata, data, immutable } = await cluster.read(secret(`${MCO}/${name}`));
    const content = JSON.parse(atob(data[KEY] ?? data['.dockercfg']));
    expect(content.auths ?? content).toMatchObject(kept);
    expect([metadata.labels, data.other, immutable]).toEqual([
      given?.metadata.labels,
      given?.data.other,
      given?.immutable,
    ]);
  });

  test.each(['images.example.com', 'docker.io'])("a host's image secret for %s", async (registry) => {
    await cluster.given(secret(`${MACHINE_API}/${registry}`, KEPT));
    const booting = host('oci', {
      image: { url: `oci://${registry}/os/disk:1`, ociAuthSecretName: registry },
    });
    await succeeds(adminShell(cluster).sh(firstFix((await cluster.admin.create(booting)).message)));
    must(await cluster.admin.create(booting, { dryRun: true }));
  });
});

describe('the fix for nodes that could not pull a MachineOSConfig whose create was denied', () => {
  const config = (annotations) =>
    machineOSConfig('worker', 'registry.example.com/os:1', 'push', {}, annotations);
  beforeEach(() => cluster.given(secret(`${MCO}/push`, { 'registry.example.com': 'push:pw' })));

  test('on 4.20 is one that lasts into 4.21', async () => {
    await runFix(cluster, firstFix((await cluster.admin.create(config())).message));
    await cluster.given(clusterVersion('4.21.0'));
    expect(await cluster.admin.create(config(), { dryRun: true })).toMatchObject({
      status: 201,
      warnings: [],
    });
  });

  test('on 4.19 makes a secret, and says how to name it', async () => {
    await cluster.given(clusterVersion('4.19.0'));
    const { message } = await cluster.admin.create(config());
    await succeeds(adminShell(cluster).sh(firstFix(message)));
    const [, name] = new RegExp(`then .* annotation "${NODE_PULL}: (.*)"`).exec(message);
    must(await cluster.admin.create(config({ [NODE_PULL]: name })));
  });
});

test("status's fixes mend a stored MachineOSConfig, and unpause a pool", async () => {
  const override = { 'pullguard.dev/override': 'to be mended' };
  const pool = object('machineconfiguration.openshift.io/v1', 'MachineConfigPool', 'worker', {
    spec: { paused: true },
  });
  await cluster.given(secret(`${MCO}/hub`, { 'docker.io': 'a:b' }));
  must(await cluster.admin.create(machineOSConfig('stored', 'docker.io/os:1', 'hub', {}, override)));
  const { sh } = adminShell(cluster);
  const findings = async () =>
    JSON.parse((await sh('pullguard status -o json')).stdout).machineOSConfigs[0].findings;

  expect((await findings()).map(({ code }) => code)).toEqual([
    'push-spec-invalid',
    'node-credential-missing',
  ]);
  for (const { fixes } of await findings()) await runFix(cluster, fixes[0]);
  expect(await findings()).toEqual([]);

  await cluster.given(pool);
  const { stdout } = await sh(
    'pullguard check --cluster - <<EOF\n' +
      authFile({ ...JSON.parse(await cluster.source()).auths, 'quay.io': 'a:b' }) +
      '\nEOF',
  );
  await succeeds(sh(firstFix(stdout)));
  expect((await cluster.read(pool)).spec.paused).toBe(false);
});

describe('the fix that check prints mends the file', () => {
  test('an auth file with no auth', async () => {
    const file = authFile({ ...SAMPLE_LOGINS, 'new.example.com': { username: 'a', password: 'b' } });
    const { sh, read } = adminShell(cluster, { 'new.json': file });
    await succeeds(sh(firstFix((await sh('pullguard check new.json')).stdout.split('[auth-missing]')[1])));
    expect(JSON.parse(read('new.json')).auths['new.example.com']).toEqual({
      username: 'a',
      password: 'b',
      auth: base64('a:b'),
    });
  });
});

test('oc replace --force never leaves the cluster without its pull secret', async () => {
  const tolerated = globalSecret({ 'bad.example.com': { auth: '!' } });
  const { sh } = adminShell(cluster, { 'secret.json': JSON.stringify(tolerated) });
  expect((await sh('pullguard check secret.json')).code).toBe(1);
  expect(await sh('oc replace --force -f secret.json')).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/secret-unparseable[^]*the release image/),
  });
  expect(await cluster.source()).toContain('bad.example.com');
});
