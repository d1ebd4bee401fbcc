/** A token that has leaked, and is all over a cluster, with a real registry. */
import { applyAll } from '../../lab/manifests.ts';
import { settlePool } from '../../lab/machines.ts';
import {
  authEntries,
  authFile,
  base64,
  clusterVersion,
  encodingsOf,
  globalSecret,
  machineOSConfig,
  MCO,
  namespace,
  object,
  OVERRIDE,
  secret,
} from '../support/fixtures.js';
import { decoded, must, sampleCluster, useLab } from '../support/lab.js';
import { adminShell } from '../support/programs.js';
import { startRegistry } from '../support/registry.js';

const [LEAKED, PULL, PUSH] = [
  'pusher-ci:the-T0KEN-that-has-leaked',
  'puller:a-new-T0KEN-that-pulls',
  'pusher-os:a-new-T0KEN-that-pushes',
];
const passwordOf = (login) => login.split(':')[1];
const TEAMS = Array.from({ length: 30 }, (_, index) => `team-${index}`);

const cluster = useLab({
  seed: [
    ...sampleCluster().filter(
      ({ kind, type }) => !['Provisioning', 'Deployment', 'ConfigMap'].includes(kind) && type !== 'Opaque',
    ),
    ...[...TEAMS, 'stranger'].map((name) => namespace(name)),
  ],
});
let registry;
beforeAll(async () => (registry = await startRegistry('Bearer', [])));
afterAll(() => registry?.stop());

/** Each way of keeping it, and how to make an auth file of what is stored. */
const FORMS = [
  [
    (host) => secret('any', { [host]: LEAKED, 'own.example.com': 'team:own' }),
    (data) => data['.dockerconfigjson'],
  ],
  [
    (host) => ({
      type: 'kubernetes.io/dockercfg',
      data: { '.dockercfg': base64(JSON.stringify(authEntries({ [`https://${host}/v1/`]: LEAKED }))) },
    }),
    (data) => `{"auths":${data['.dockercfg']}}`,
  ],
  [
    (host) => ({
      data: { 'config.json': base64(JSON.stringify({ auths: authEntries({ [host]: LEAKED }) }, null, 2)) },
    }),
    (data) => data['config.json'],
  ],
  [
    () => ({ data: { username: base64('pusher-ci'), password: base64(`${passwordOf(LEAKED)}\n`) } }),
    ({ username, password }, host) => authFile({ [host]: `${username}:${password.trim()}` }),
  ],
];
const formOf = (team) => FORMS[TEAMS.indexOf(team) % FORMS.length];
const dataOf = async (ref) =>
  Object.fromEntries(
    Object.entries((await cluster.read(secret(ref))).data).map(([key, value]) => [key, decoded(value)]),
  );

test('it is listed, traced, rotated, revoked and proved revoked; every team still pulls, and the stranger gains nothing', async () => {
  const { host, logins, caFile } = registry;
  for (const login of [LEAKED, PULL, PUSH]) logins.add(login);
  for (const path of ['ocp/release:1', 'os/worker:1']) {
    expect(await registry.push(path, authFile({ [host]: LEAKED }))).toBe(true);
  }
  const leaked = authFile({ [host]: LEAKED });
  await cluster.given(clusterVersion('4.20.0', `${host}/ocp/release:1`));
  must(
    await cluster.admin.patch(globalSecret(), {
      metadata: { annotations: { [OVERRIDE]: 'test' } },
      data: globalSecret(leaked).data,
    }),
  );
  await settlePool(cluster, 'worker', leaked);
  await cluster.given(
    secret(`${MCO}/push`, { [`${host}/os`]: LEAKED }),
    secret('stranger/mine', leaked),
    machineOSConfig('worker', `${host}/os/worker:1`, 'push'),
  );
  const copy = (team) => {
    const { type, data } = formOf(team)[0](host);
    return object('v1', 'Secret', `${team}/regcred`, { type, data });
  };
  const env = [{ name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'regcred', key: 'password' } } }];
  const pod = object('v1', 'Pod', 'team-3/sync', {
    spec: { containers: [{ name: 'sync', image: 'sync', env }] },
  });
  await applyAll(cluster.admin, [...TEAMS.map(copy), pod]);
  const before = await Promise.all(TEAMS.map((team) => dataOf(`${team}/regcred`)));

  const shell = adminShell(cluster, {
    'new.json': authFile({ [host]: PULL }),
    'push.json': authFile({ [`${host}/os`]: PUSH }),
  });
  let printed = '';
  async function pullguard(command, code, input) {
    const result = await shell.sh(command.replace(/^(pullguard )?/, 'pullguard '), { input });
    printed += result.stdout + result.stderr;
    expect({ command, ...result }).toMatchObject({ code });
    return command.includes('-o json') ? JSON.parse(result.stdout) : result.stdout;
  }
  const ca = `--registry-ca ${caFile}`;

  const { credentials } = await pullguard('inventory -o json', 0);
  const item = credentials.find(({ username }) => username === 'pusher-ci');
  expect(item).toMatchObject({ flags: ['widely copied'], pods: 1, machines: 1 });
  expect(item.secrets).toHaveLength(33);
  for (const [how, input] of [['--user pusher-ci'], ['--password-stdin', passwordOf(LEAKED)]]) {
    const { holders } = await pullguard(`trace ${how} -o json`, 1, input);
    expect(holders.filter(({ kind }) => kind === 'Secret')).toHaveLength(33);
  }

  expect(await pullguard(`rotate push.json ${ca} --yes`, 1)).toContain(
    `secret ${MCO}/push has, the push secret of MachineOSConfig worker`,
  );
  expect(await pullguard(`rotate push.json --secret ${MCO}/push ${ca} --yes`, 0)).toContain(
    `a push of ${host}/os/worker`,
  );
  const rotate = `rotate new.json --copies-in 'team-*' --backup old.json ${ca}`;
  const rotated = await pullguard(rotate, 0, 'y\n');
  for (const team of TEAMS) expect(rotated).toContain(`would swap: secret ${team}/regcred`);
  expect(rotated).toContain('read secret team-3/regcred only at start: sync');

  await pullguard(`${/to go back: +(.*)/.exec(rotated)[1]} --yes`, 0);
  expect(await Promise.all(TEAMS.map((team) => dataOf(`${team}/regcred`)))).toEqual(before);
  await pullguard(`${rotate} --yes`, 0);
  await settlePool(cluster, 'worker', await cluster.source());

  expect((await pullguard('trace old.json -o json', 1)).holders).toMatchObject([{ name: 'stranger/mine' }]);
  await pullguard('trace old.json --ignore secret/stranger/mine', 0);
  expect(await pullguard(`trace old.json --ignore secret/stranger/mine --verify ${ca}`, 1)).toContain(
    'still accepted',
  );
  logins.delete(LEAKED);
  expect(await pullguard(`trace old.json --ignore secret/stranger/mine --verify ${ca}`, 0)).toContain(
    'It is revoked',
  );

  for (const team of TEAMS) {
    const file = formOf(team)[1](await dataOf(`${team}/regcred`), host);
    expect([team, await registry.pull('ocp/release:1', file)]).toEqual([team, true]);
  }
  expect(await cluster.content('team-0/regcred')).toBe(
    authFile({ [host]: PULL, 'own.example.com': 'team:own' }),
  );
  expect(await registry.push('os/worker:2', await cluster.content(`${MCO}/push`))).toBe(true);
  expect(await cluster.content('stranger/mine')).toBe(leaked);
  expect(await registry.pull('ocp/release:1', leaked)).toBe(false);
  const stranger = await pullguard(`inventory -n stranger --verify ${ca} -o json`, 1);
  expect(stranger.credentials).toMatchObject([{ flags: ['dead'] }]);
  for (const form of [LEAKED, PULL, PUSH].flatMap((login) => encodingsOf(passwordOf(login)))) {
    expect(printed).not.toContain(form);
  }
});
