/** Many team namespaces by selector, on plain Kubernetes, as in place of a tool that copies secrets. */
import { applyAll } from '../../lab/manifests.ts';
import { authFile, namespace, object, secret, workload } from '../support/fixtures.js';
import { eventually, isOldest, must, steadily, useLab } from '../support/lab.js';
import { otherWebhook, REFUSE } from '../support/other-webhook.js';
import { adminShell } from '../support/programs.js';

const SOURCE = 'infra/registry';
// Only the admission policy allows a selector's copies the source's own name.
const NAME = isOldest ? 'regcred' : 'registry';
const TEAM = { team: 'yes' };
const TEAMS = Array.from({ length: 30 }, (_, index) => `team-${index}`);
const login = (password) => authFile({ 'harbor.example.com': `robot:${password}` });
const app = (team) => workload('Deployment', `${team}/app`);
const account = (ref, more) => object('v1', 'ServiceAccount', ref, more);
const SELECTED = {
  name: NAME,
  namespaceSelector: { matchLabels: TEAM },
  registries: ['*'],
  serviceAccounts: ['*'],
  restart: [{ kind: 'Deployment', name: 'app' }],
};
const NAMED = { name: 'named', namespaces: ['ci'], registries: ['*'], serviceAccounts: ['builder'] };
const valuesWith = (...dependents) => ({
  openshift: false,
  drainSeconds: 0,
  pullSecret: { source: secret(SOURCE).metadata },
  restartsPerMinute: 120,
  dependents,
});

const cluster = useLab({
  crds: [],
  values: valuesWith(SELECTED, NAMED),
  seed: [
    namespace('infra', isOldest ? {} : TEAM),
    namespace('ci'),
    secret(SOURCE, login('first')),
    ...TEAMS.flatMap((team) => [namespace(team, TEAM), app(team), account(`${team}/default`)]),
  ],
});
const sh = (command, files) => adminShell(cluster, files).sh(command);
const status = async () => JSON.parse((await sh('pullguard status -o json')).stdout);
const linksIn = ({ imagePullSecrets = [] }) => imagePullSecrets.map(({ name }) => name);
const linksOf = async (ref) => linksIn(await cluster.read(account(ref)));
const create = async (manifest) => must(await cluster.admin.create(manifest));
const write = (content, metadata) =>
  cluster.admin.patch(secret(SOURCE), { metadata, data: secret(SOURCE, content).data });
const allHold = async (content) =>
  expect(new Set(await Promise.all(TEAMS.map((team) => cluster.content(`${team}/${NAME}`))))).toEqual(
    new Set([content]),
  );

describe('a ServiceAccount', () => {
  test('is linked as it is created, in a namespace that is as new, and keeps what it came with', async () => {
    for (let round = 0; round < 10; round++) {
      await create(namespace(`new-${round}`, TEAM));
      const made = await create(
        account(`new-${round}/any`, {
          metadata: { annotations: { a: 'b' } },
          imagePullSecrets: [{ name: 'own' }],
        }),
      );
      expect([linksIn(made), made.metadata.annotations.a]).toEqual([['own', NAME], 'b']);
    }
    for (let round = 0; round < 10; round++) {
      await cluster.admin.apply(namespace(`new-${round}`, { team: null }));
    }
    await eventually(async () => {
      expect([await linksOf('new-9/any'), await cluster.content(`new-9/${NAME}`)]).toEqual([
        ['own'],
        undefined,
      ]);
    });
  });

  test('is linked only if an entry names it, and never to a secret that is not ours', async () => {
    await cluster.given(namespace('foreign'), secret(`foreign/${NAME}`), namespace('foreign', TEAM));
    const made = await Promise.all(
      ['ci/builder', 'ci/other', 'foreign/any', 'infra/any'].map((ref) => create(account(ref))),
    );
    expect(made.map(linksIn)).toEqual([['named'], [], [], []]);
    await cluster.given(namespace('foreign', { team: null }));
  });

  test('that cannot be written stops no other, and does not keep a credential in its namespace', async () => {
    const other = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'other');
    let locked = 'a';
    const stop = await otherWebhook(
      cluster,
      ({ kind, name }) => kind.kind !== 'ServiceAccount' || name !== locked,
    );
    const [webhook] = (await cluster.read(other)).webhooks;
    const rules = [{ ...webhook.rules[0], resources: ['serviceaccounts'], operations: ['UPDATE'] }];
    must(await cluster.admin.patch(other, { webhooks: [{ ...webhook, rules }] }));
    await cluster.given(namespace('locked'), account('locked/a'), account('locked/b'));
    const label = () =>
      cluster.admin.patch(account('locked/a'), { metadata: { labels: { a: `${Math.random()}` } } });
    await eventually(async () => expect((await label()).ok).toBe(false));

    await cluster.admin.apply(namespace('locked', TEAM));
    await eventually(async () => expect(await linksOf('locked/b')).toEqual([NAME]));
    locked = 'b';
    await cluster.admin.apply(namespace('locked', { team: null }));
    await eventually(async () => expect(await cluster.content(`locked/${NAME}`)).toBe('{"auths":{}}'));
    await cluster.admin.delete(other);
    stop();
    await eventually(async () => expect(await cluster.content(`locked/${NAME}`)).toBeUndefined(), 15_000);
  });

  test('is created while pullguard is down, and linked afterwards, as all that were there before it', async () => {
    await cluster.scale(0);
    expect(linksIn(await create(account('team-0/late')))).toEqual([]);
    await cluster.scale(2);
    await eventually(async () =>
      expect([await linksOf('team-0/late'), await linksOf('team-9/default')]).toEqual([[NAME], [NAME]]),
    );
  });
});

test('status names a pod that is stuck without the link, and no pod that the link would not help', async () => {
  const stuck = (name, image, spec) => ({
    ...object('v1', 'Pod', `team-1/${name}`, { spec: { containers: [{ name: 'app', image }], ...spec } }),
    status: {
      phase: 'Running',
      containerStatuses: [
        {
          name: 'app',
          image,
          imageID: '',
          ready: false,
          restartCount: 0,
          state: { waiting: { reason: 'ImagePullBackOff' } },
        },
      ],
    },
  });
  const pods = [
    stuck('early', 'harbor.example.com/web:1'),
    stuck('elsewhere', 'other.example.com/web:1'),
    stuck('own', 'harbor.example.com/web:1', { imagePullSecrets: [{ name: 'own' }] }),
  ];
  await applyAll(cluster.admin, pods);
  expect(await status()).toMatchObject({
    answer: 'no',
    stuckPods: [
      { name: 'team-1/early', state: 'stuck' },
      { name: 'team-1/own', state: 'not linked' },
    ],
  });
  await cluster.admin.delete(pods[0]);
  expect(await status()).toMatchObject({ answer: 'yes' });
  for (const pod of pods) await cluster.admin.delete(pod);
});

test('status lists an adopted secret that is no longer kept', async () => {
  await cluster.given(namespace('adopted'), secret(`adopted/${NAME}`), namespace('adopted', TEAM));
  await cluster.lab.install(valuesWith({ ...SELECTED, adopt: true }, NAMED), 'upgrade');
  await eventually(async () =>
    expect(await cluster.content(`adopted/${NAME}`)).toBe(await cluster.content(SOURCE)),
  );
  await cluster.given(namespace('adopted', { team: null }));
  expect((await status()).leftBehind).toEqual([`adopted/${NAME}`]);
  await cluster.lab.install(valuesWith(SELECTED, NAMED), 'upgrade');
});

test('restarts are paced across both replicas, and status and trace wait for them', async () => {
  const old = await cluster.content(SOURCE);
  must(await write(login('a-password-that-restarts')));
  const restarts = () => cluster.log({ action: 'workload-restarted' }).map(({ time }) => Date.parse(time));
  await eventually(() => expect(restarts().length).toBeGreaterThanOrEqual(20));
  await cluster.whileFrozen(async () => {
    const { restarts: owed, answer } = await status();
    expect([answer, owed.length > 0]).toEqual(['no', true]);
    const { holders } = JSON.parse(
      (await sh('pullguard trace old.json -o json', { 'old.json': old })).stdout,
    );
    expect(holders).toContainEqual(expect.objectContaining({ kind: 'Workload' }));
  });
  await eventually(() => expect(restarts()).toHaveLength(30), 15_000);
  expect(Math.max(...restarts()) - Math.min(...restarts())).toBeGreaterThan(4000);
  await eventually(async () => expect(await status()).toMatchObject({ answer: 'yes', restarts: [] }));
});

describe('a write of the source that is lost', () => {
  let stop;
  beforeAll(async () => {
    const isRefused = ({ object: { metadata } }) => metadata.annotations?.['example.com/refuse'];
    stop = await otherWebhook(cluster, (request) => !isRefused(request));
  });
  afterAll(async () => {
    await cluster.admin.delete(
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'other'),
    );
    stop();
  });
  const lose = async (password) => {
    expect((await write(login(password), REFUSE)).ok).toBe(false);
    await eventually(() => allHold(login(password)));
  };

  test('is undone within 5 s, though a second follows while the watch is paused', async () => {
    const stored = await cluster.content(SOURCE);
    await lose('lost-1');
    await lose('lost-2');
    await eventually(() => allHold(stored), 5500);
  });

  test('is no fight, however often it is undone', async () => {
    const stored = await cluster.content(SOURCE);
    for (let round = 0; round < 45; round++) {
      expect((await write(login(`lost-${round}`), REFUSE)).ok).toBe(false);
      must(await cluster.admin.patch(secret(SOURCE), { metadata: { labels: { round: `${round}` } } }));
      await eventually(() => allHold(stored), 5500);
    }
  }, 180_000);
});

test('new namespaces raise no Event while their Roles are on the way, and the webhook follows the entries', async () => {
  const namespaces = Array.from({ length: 60 }, (_, index) => `added-${index}`);
  await applyAll(
    cluster.admin,
    namespaces.map((name) => namespace(name)),
  );
  await cluster.lab.install(
    valuesWith({ ...NAMED, namespaces, serviceAccounts: ['*'] }, SELECTED),
    'upgrade',
  );
  await eventually(async () =>
    expect(linksIn(must(await cluster.admin.create(account('added-59/a'), { dryRun: true })))).toEqual([
      'named',
    ]),
  );
  await steadily(() =>
    expect(
      cluster
        .log({ action: 'dependent-failing' })
        .filter(({ object: { namespace: name } }) => name.startsWith('added-')),
    ).toEqual([]),
  );
  await cluster.lab.install(valuesWith(SELECTED, NAMED), 'upgrade');
  expect(cluster.log({ action: 'admission-off' })).toEqual([]);
});

test("pullguard's own token cannot write the source, or else the chart refuses copies of its name", async () => {
  if (isOldest) {
    const upgrade = cluster.lab.install(valuesWith({ ...SELECTED, name: 'registry' }), 'upgrade');
    await expect(upgrade).rejects.toThrow('which only the admission policy prevents');
    return;
  }
  const as = 'oc --as=system:serviceaccount:pullguard:pullguard';
  const patch = `patch secret registry -p '${JSON.stringify({ data: secret(SOURCE, login('stolen')).data })}' --dry-run=server`;
  expect(await sh(`${as} -n team-0 ${patch}`)).toMatchObject({ code: 0 });
  for (const command of [patch, 'delete secret registry']) {
    expect((await sh(`${as} -n infra ${command}`)).stderr).toContain('may not write the source');
  }
  expect((await status()).dependents.map(({ name }) => name)).not.toContain(SOURCE);
  await sh('oc delete validatingadmissionpolicybinding pullguard');
  expect(await status()).toMatchObject({
    answer: 'no',
    reason: expect.stringContaining('admission policy is missing'),
  });
  await cluster.lab.install(valuesWith(SELECTED, NAMED), 'upgrade');
});
