import {
  authFile,
  globalSecret,
  machineOSConfig,
  MCO,
  object,
  OVERRIDE,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { eventually, must, review, steadily, useLab } from '../support/lab.js';
import { REFUSE, refusingWebhook } from '../support/other-webhook.js';
import { adminShell } from '../support/programs.js';

const cluster = useLab({ prepare: refusingWebhook });
const HISTORY = object('v1', 'ConfigMap', 'pullguard/pullguard-history');
const history = async () => JSON.parse((await cluster.read(HISTORY)).data['history.json']);
const endsWith = (...entries) =>
  eventually(async () => expect((await history()).entries.slice(-entries.length)).toMatchObject(entries));

async function settled() {
  const { metadata } = must(await cluster.rotate(undefined, { as: 'settler' }));
  await endsWith({ revision: metadata.resourceVersion, user: 'settler' });
  return history();
}

test('a rotation is kept with its user, keys and reason, and audit tells it after the pods are gone', async () => {
  await settled();
  const { sh } = adminShell(cluster, { 'new.json': authFile({ 'quay.io': 'release:a-new-password' }) });
  expect((await sh('pullguard rotate new.json --reason "it leaked" --no-verify --yes')).code).toBe(0);
  must(await cluster.rotate({ 'quay.io': 'release:by-hand' }, { as: 'someone' }));
  await endsWith(
    { action: 'source-stored', user: 'admin', reason: 'it leaked', registries: { changed: ['quay.io'] } },
    { user: 'someone' },
  );
  expect((await history()).entries.at(-1).reason).toBeUndefined();
  expect(JSON.stringify(await history())).not.toMatch(
    new RegExp(`a-new-password|${btoa('release:a-new-password')}`),
  );

  await cluster.scale(0);
  await cluster.scale(2);
  expect((await sh('pullguard audit')).stdout).toMatch(/admin.*it leaked/);
});

test('a change made while pullguard was down is kept, without a user', async () => {
  await settled();
  await cluster.scale(0);
  must(await cluster.rotate({ 'while-down.example.com': 'a:b' }));
  await cluster.scale(2);
  await endsWith(
    { user: 'settler' },
    { msg: expect.stringContaining('not running'), registries: { added: ['while-down.example.com'] } },
  );
  expect((await history()).entries.at(-1).user).toBeUndefined();
});

test('an override is kept once it is stored', async () => {
  const config = machineOSConfig(
    'forced',
    'quay.io/acme/os:1',
    'absent',
    {},
    { [OVERRIDE]: 'the secret follows' },
  );
  must(await cluster.admin.create(config, { as: 'hasty' }));
  await endsWith({
    action: 'override-stored',
    user: 'hasty',
    override: 'the secret follows',
    object: { name: 'forced' },
  });
  must(await cluster.admin.delete(config));
});

test('a forged review, a dry run, a lost write and a restart add nothing', async () => {
  await cluster.given(secret(`${MCO}/push`, { 'quay.io': 'a:b' }));
  const stored = must(
    await cluster.admin.create(
      machineOSConfig('real', 'quay.io/acme/os:1', 'push', {}, { [OVERRIDE]: 'old' }),
    ),
  );
  const before = await settled();
  const forged = globalSecret({ ...SAMPLE_LOGINS, 'forged.example.com': 'a:b' });
  const claims = [
    review(await cluster.read(globalSecret()), forged),
    review(undefined, forged),
    ...['real', 'absent'].map((name) =>
      review(undefined, machineOSConfig(name, 'quay.io/acme/os:1', 'absent', {}, { [OVERRIDE]: 'old' })),
    ),
  ];
  for (const claim of claims) expect((await cluster.post(claim)).body.response.allowed).toBe(true);
  must(await cluster.rotate(undefined, { dryRun: true }));
  expect((await cluster.admin.patch(forged, { metadata: REFUSE, data: forged.data })).ok).toBe(false);
  await steadily(async () => expect(await history()).toEqual(before), 2000);
  await cluster.restartReplicas();
  expect(await history()).toEqual(before);
  must(await cluster.admin.delete(stored));
});

test('only the last 200 are kept, each once, and the history says how far back it goes', async () => {
  const revisions = [];
  for (let round = 0; round < 205; round++) {
    revisions.push(must(await cluster.rotate(undefined, { as: 'busy' })).metadata.resourceVersion);
  }
  await eventually(async () => {
    const { entries, since } = await history();
    expect(entries.map(({ revision, user }) => [revision, user])).toEqual(
      revisions.slice(-200).map((revision) => [revision, 'busy']),
    );
    expect(since).toBe(entries[0].time);
  });
});
