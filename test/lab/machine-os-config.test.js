import {
  authEntries,
  clusterVersion,
  dockercfg,
  globalSecret,
  machineOSConfig,
  MCO,
  mirrorSet,
  NODE_PULL,
  object,
  puller,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { eventually, isOldest, must, steadily, useLab } from '../support/lab.js';
import { runFix } from '../support/programs.js';

const cluster = useLab();
const DELIVERED = `${MCO}/pullguard-node-pull`;
const delivered = async () => JSON.parse((await cluster.content(DELIVERED, '.dockercfg')) ?? 'null');
const links = async () => (await cluster.read(puller())).imagePullSecrets?.map(({ name }) => name);
const pool = (name, repository, pull) =>
  machineOSConfig(
    name,
    `registry.example.com/${repository}:latest`,
    'push',
    {},
    pull && { [NODE_PULL]: pull },
  );
const setContent = (name, logins, options) =>
  cluster.admin.patch(secret(`${MCO}/${name}`), { data: secret('', logins).data }, options);

const remove = async (kind) => {
  for (const { metadata } of await cluster.admin.list(kind)) {
    must(await cluster.admin.delete({ ...kind, metadata }));
  }
};

beforeEach(async () => {
  if (cluster.replicas.length === 0) await cluster.scale(2);
  await remove(pool('any'));
  await eventually(async () => expect((await delivered()) ?? {}).toEqual({}));
  await remove(mirrorSet('any'));
  must(await cluster.rotate());
  await cluster.given(
    clusterVersion('4.19.5'),
    secret(`${MCO}/push`, { 'registry.example.com': 'push:pw' }),
    secret(`${MCO}/pull-a`, { 'registry.example.com': 'a:pw', 'unrelated.example.com': 'x:y' }),
    dockercfg(`${MCO}/pull-b`, { 'registry.example.com': 'b:pw' }),
    dockercfg(`${MCO}/theirs`, {}),
    puller('theirs'),
  );
});

/** Two pools on one host, each with a credential of its own on the nodes. */
async function deliverToPools() {
  for (const name of ['a', 'b']) must(await cluster.admin.create(pool(name, name, `pull-${name}`)));
  await eventually(async () => {
    expect(await delivered()).toEqual(
      authEntries({ 'registry.example.com/a': 'a:pw', 'registry.example.com/b': 'b:pw' }),
    );
    expect(await links()).toEqual(['theirs', 'pullguard-node-pull']);
  });
}

/** Those of the MachineOSConfig that has this name now. */
async function eventsOf(name, reason) {
  const { uid } = (await cluster.read(pool(name))).metadata;
  return (await cluster.events(name, reason)).filter(({ involvedObject }) => involvedObject.uid === uid);
}

test('a missing push secret warns on a dry run, and denies a real write', async () => {
  const config = machineOSConfig('first', 'quay.io/acme/os:latest', 'later');
  expect((await cluster.admin.create(config, { dryRun: true })).warnings.join()).toContain(
    '[secret-missing]',
  );
  const reply = await cluster.admin.create(config);
  expect(reply.status).toBe(403);
  expect(reply.message).toContain('apply the secret first');
});

test('a secret and its MachineOSConfig, back to back, are never denied by a stale cache', async () => {
  await cluster.given(secret(`${MCO}/racing`));
  for (let round = 0; round < 20; round++) {
    must(await setContent('racing', { [`quay.io/acme/os${round}`]: 'push:pw' }));
    must(
      await cluster.admin.create(machineOSConfig('racing', `quay.io/acme/os${round}:latest`, 'racing'), {
        dryRun: true,
      }),
    );
  }
});

test('a denial gives every problem at once, and its command fixes it', async () => {
  await cluster.given(
    secret(`${MCO}/push`, { 'registry.example.com/': 'push:pw', 'unrelated.example.com': 'a:b' }),
  );
  const { message } = await cluster.admin.create(pool('worker', 'worker'));
  expect(message).toContain('2 problems');
  expect(message).toContain(
    `[push-credential-missing] spec.renderedImagePushSecret: secret ${MCO}/push has no credential for registry.example.com/worker`,
  );
  expect(message).toContain('has a trailing slash');
  expect(message).toContain('[node-credential-missing]');
  expect(message).not.toContain('unrelated');

  await runFix(cluster, /fix: (.*)/.exec(message)[1]);
  expect((await cluster.admin.create(pool('worker', 'worker'))).message).toMatch(
    /1 problem\n\[node-credential-missing\]/,
  );
  expect(await cluster.content(`${MCO}/push`)).toContain('unrelated.example.com');
});

describe('node credentials', () => {
  test('are not delivered for an object that is only admitted', async () => {
    const before = await cluster.read(secret(DELIVERED));
    must(await cluster.admin.create(pool('a', 'a', 'pull-a'), { dryRun: true }));
    await steadily(async () => expect(await cluster.read(secret(DELIVERED))).toEqual(before), 500);
  });

  test('are keyed by repository, linked beside the other entries, and leave the global secret alone', async () => {
    const global = await cluster.read(globalSecret());
    await deliverToPools();
    expect((await cluster.read(secret(DELIVERED))).type).toBe('kubernetes.io/dockercfg');
    expect(await cluster.read(globalSecret())).toEqual(global);
  });

  test('cannot differ for one repository', async () => {
    await deliverToPools();
    expect((await cluster.admin.create(pool('c', 'a', 'pull-b'))).message).toContain(
      '[node-credential-conflict]',
    );
  });

  test('follow a rotation', async () => {
    await deliverToPools();
    expect((await setContent('pull-a', { 'registry.example.com': 'a:rotated' })).warnings).toEqual([]);
    await eventually(async () =>
      expect(await delivered()).toMatchObject(authEntries({ 'registry.example.com/a': 'a:rotated' })),
    );
  });

  test('come back if their secret or its link is removed', async () => {
    await deliverToPools();
    const before = await delivered();
    expect((await cluster.admin.delete(secret(DELIVERED))).warnings.join()).toContain('[secret-in-use]');
    await cluster.admin.apply(puller('theirs'));
    await eventually(async () =>
      expect([await delivered(), await links()]).toEqual([before, ['theirs', 'pullguard-node-pull']]),
    );
  });
});

describe('after admission', () => {
  beforeEach(deliverToPools);

  test('an update that takes coverage from a referenced secret is denied', async () => {
    const { message } = await setContent('push', { 'elsewhere.example.com': 'a:b' });
    expect(message).toContain('[coverage-lost]');
    expect(message).toContain('the push of MachineOSConfig a');
  });

  test('a change to the global secret names the pools that it will rebuild, through 4.19', async () => {
    expect((await cluster.rotate()).warnings).toEqual([expect.stringMatching(/pools-will-rebuild.*a, b/)]);
    await cluster.given(clusterVersion('4.20.1'));
    expect((await cluster.rotate()).warnings).toEqual([]);
  });

  test('deleting a referenced secret warns, keeps what the nodes have, and is reported once', async () => {
    const [before, logged] = [await delivered(), cluster.log({ action: 'config-failing' }).length];
    expect((await cluster.admin.delete(secret(`${MCO}/pull-a`))).warnings.join()).toContain(
      'in use by MachineOSConfig a',
    );
    await eventually(async () => expect(await eventsOf('a', 'ConfigFailing')).toHaveLength(1));
    expect((await cluster.probe('/metrics')).text).toContain('pullguard_failing_machineosconfigs 1');
    expect(await delivered()).toEqual(before);

    await cluster.restartReplicas();
    expect(cluster.log({ action: 'config-failing' }).slice(logged)).toMatchObject([
      { object: { name: 'a' }, codes: ['secret-missing'] },
    ]);
  });

  test('a failing object still takes metadata, status and partial fixes, and its recovery is reported', async () => {
    must(await cluster.admin.delete(secret(`${MCO}/pull-a`)));
    await eventually(async () => expect(await eventsOf('a', 'ConfigFailing')).toHaveLength(1));
    const config = pool('a');
    must(await cluster.admin.patch(config, { metadata: { labels: { a: 'b' }, finalizers: [] } }));
    must(await cluster.admin.patch(config, { status: { observedGeneration: 1 } }, { subresource: 'status' }));
    const reply = await cluster.admin.patch(config, {
      spec: { renderedImagePushSpec: 'registry.example.com/a:next' },
    });
    expect([reply.status, reply.warnings.join()]).toEqual([200, expect.stringContaining('[secret-missing]')]);
    expect(
      (await cluster.admin.patch(config, { spec: { renderedImagePushSecret: { name: 'absent' } } })).status,
    ).toBe(403);

    await cluster.admin.apply(secret(`${MCO}/pull-a`, { 'registry.example.com': 'a:pw' }));
    await eventually(async () => expect(await eventsOf('a', 'ConfigPassing')).toHaveLength(1));
  });

  test("the operator's own writes are never judged", async () => {
    const as = `system:serviceaccount:${MCO}:machine-os-builder`;
    must(
      await cluster.admin.patch(
        pool('b'),
        { spec: { renderedImagePushSecret: { name: 'push-canonical' } } },
        { as, dryRun: true },
      ),
    );
    expect(cluster.log({ user: as })).toEqual([]);
  });

  test('an entry goes with its annotation or its object, and the secret stays', async () => {
    must(await cluster.rotate({ 'registry.example.com/a': 'global:pw' }));
    must(await cluster.admin.patch(pool('a'), { metadata: { annotations: { [NODE_PULL]: null } } }));
    await eventually(async () => expect(Object.keys(await delivered())).toEqual(['registry.example.com/b']));
    must(await cluster.admin.delete(pool('b')));
    await eventually(async () => expect(await delivered()).toEqual({}));
    expect(await links()).toContain('pullguard-node-pull');
  });

  test('the global secret keeps what a MachineOSConfig uses, unless the emergency command is run', async () => {
    must(await cluster.rotate({ 'registry.example.com/a': 'global:pw' }));
    must(await cluster.admin.patch(pool('a'), { metadata: { annotations: { [NODE_PULL]: null } } }));
    const { message } = await cluster.rotate();
    expect(message).toContain('the nodes of MachineOSConfig a');
    expect(message).toMatch(/the mirror's credential, apply the mirror sets[^]*anonymousRegistries/);
    const revoked = JSON.stringify({ auths: authEntries(SAMPLE_LOGINS) });
    await runFix(cluster, /auth\.json: (printf .*)/.exec(message)[1], { 'auth.json': revoked });
    expect(await cluster.machineApiCopy()).toBe(revoked);
  });

  test('moving to a mirror passes once the mirror set is there', async () => {
    const mirrored = JSON.stringify({ auths: authEntries({ 'mirror.example.com': 'a:b' }) });
    expect((await cluster.rotate(mirrored)).status).toBe(403);
    must(
      await cluster.admin.create(
        mirrorSet('all', 'quay.io/openshift-release-dev', ['mirror.example.com/ocp']),
      ),
    );
    must(await cluster.rotate(mirrored));
  });
});

test('while pullguard is down, the pull secret and metadata can be written, and a new spec only where it cannot be narrowed', async () => {
  await cluster.given(secret(`${MCO}/okd`));
  const config = machineOSConfig('kept', 'quay.io/okd/os:latest', 'okd');
  must(await cluster.admin.create(config));
  await cluster.scale(0);
  must(await cluster.rotate());
  must(
    await cluster.admin.patch(config, {
      metadata: { annotations: { note: 'fine' }, finalizers: ['example.com/x'] },
    }),
  );
  must(await cluster.admin.create(object('v1', 'Secret', `${MCO}/new`)));
  const reply = await cluster.admin.patch(config, { spec: { renderedImagePushSpec: 'quay.io/okd/os:next' } });
  expect(reply.status).toBe(isOldest ? 200 : 500);
});
