import {
  authFile,
  base64,
  encodingsOf,
  globalSecret,
  KEY,
  MCO,
  object,
  OVERRIDE,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { eventually, must, review, sampleCluster, steadily, useLab } from '../support/lab.js';
import { REFUSE, refusingWebhook } from '../support/other-webhook.js';

const COPY = secret('openshift-machine-api/pull-secret');
const PROVISIONING = object('metal3.io/v1alpha1', 'Provisioning', 'provisioning-configuration', { spec: {} });
const OWNER = {
  apiVersion: 'metal3.io/v1alpha1',
  kind: 'Provisioning',
  name: 'p',
  uid: 'u',
  controller: true,
  blockOwnerDeletion: true,
};
const PASSWORD = 'correct-horse-battery-staple-0123456789';

const cluster = useLab({
  seed: sampleCluster().map((each) =>
    each.type === 'Opaque'
      ? {
          ...each,
          metadata: { ...each.metadata, ownerReferences: [OWNER] },
          stringData: { [KEY]: base64(authFile({ 'quay.io': 'old:old' })), extra: 'kept' },
        }
      : each,
  ),
  prepare: refusingWebhook,
});
const copyIsFresh = async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source());
const withPassword = (suffix) => ({ 'other.example.com': `user:${PASSWORD}${suffix}` });

let copyAtInstall;
beforeAll(async () => (copyAtInstall = await cluster.machineApiCopy()));
beforeEach(async () => must(await cluster.rotate(withPassword(++cluster.rotations))));

test('a copy that was stale at install is fresh by the time the lab is ready', () => {
  expect(copyAtInstall).toBe(authFile(SAMPLE_LOGINS));
});

test('each of 50 rotations is in the copy the moment that the write returns, and stays there', async () => {
  const repairs = cluster.log({ action: 'dependent-repaired' }).length;
  for (let round = 0; round < 50; round++) {
    const reply = await cluster.rotate(withPassword(round));
    expect(await cluster.machineApiCopy()).toBe(authFile({ ...SAMPLE_LOGINS, ...withPassword(round) }));
    expect(reply.warnings).toEqual([]);
  }
  await steadily(copyIsFresh);
  expect(cluster.log({ action: 'dependent-repaired' })).toHaveLength(repairs);
});

test('the copy is double-encoded byte for byte, and keeps its type, owner and other keys', async () => {
  const spaced = `${JSON.stringify(JSON.parse(authFile(SAMPLE_LOGINS)), null, '\t').replace('{', '{"é":1,')}\r\n`;
  must(await cluster.rotate(spaced));
  expect(await cluster.read(COPY)).toMatchObject({
    type: 'Opaque',
    metadata: { ownerReferences: [OWNER] },
    data: { [KEY]: base64(base64(spaced)), extra: base64('kept') },
  });
});

test('the audit log tells what was admitted from what was stored', async () => {
  must(await cluster.rotate({ 'gone.example.com': 'a:b' }));
  const before = await cluster.read(globalSecret());
  const after = must(
    await cluster.rotate({ 'quay.io': 'release:new', 'new.example.com': 'a:b' }, { as: 'rotator' }),
  );
  const registries = { added: ['new.example.com'], removed: ['gone.example.com'], changed: ['quay.io'] };
  expect(cluster.log({ user: 'rotator' }).at(-1)).toMatchObject({
    type: 'decision',
    uid: expect.any(String),
    operation: 'UPDATE',
    object: { kind: 'Secret', namespace: 'openshift-config', name: 'pull-secret' },
    dryRun: false,
    verdict: 'warned',
    codes: ['credential-removed'],
    registries,
    replaces: before.metadata.resourceVersion,
    dependents: { patched: ['openshift-machine-api/pull-secret'], failed: [], pending: [] },
    durationMs: expect.any(Number),
  });
  await eventually(() =>
    expect(
      cluster.log({ action: 'source-stored', revision: after.metadata.resourceVersion })[0],
    ).toMatchObject({ registries }),
  );
});

test('a dry run, and a write of metadata alone, leave the copy unwritten', async () => {
  const before = await cluster.read(COPY);
  must(await cluster.rotate(undefined, { dryRun: true }));
  must(await cluster.admin.patch(globalSecret(), { metadata: { labels: { touched: 'yes' } } }));
  await steadily(async () => expect(await cluster.read(COPY)).toEqual(before), 500);
});

test.each([
  ['{}', 'no "auths"'],
  ['{"auths":[]}', 'not a JSON object'],
  [`{"auths":{"quay.io":{"auth":"user:${PASSWORD}"}}}`, 'not padded standard base64'],
  [`{"auths":{"https://user:${PASSWORD}@quay.io":{"auth":"!"}}}`, 'not a registry name'],
  [`{"auths":{"quay.io":"${PASSWORD}"}}`, 'not a JSON object'],
])('content that nodes could not parse is denied, and not copied: %#', async (content, reason) => {
  const reply = await cluster.rotate(content);
  expect(reply.status).toBe(403);
  expect(reply.message).toContain('[secret-unparseable] data[.dockerconfigjson]');
  expect(reply.message).toContain(reason);
  expect(reply.message).not.toContain(PASSWORD);
  await copyIsFresh();
});

test('an override admits the one write that sets it, and is audited', async () => {
  const override = (reason, content) =>
    cluster.admin.patch(globalSecret(), {
      metadata: { annotations: { [OVERRIDE]: reason } },
      data: globalSecret(content).data,
    });
  const reply = await override('key leaked', { 'other.example.com': 'a:b' });
  expect(reply.warnings.join()).toContain('[coverage-lost]');
  // The API server reviews a patch again if its first attempt met a conflict.
  expect(cluster.log({ verdict: 'overridden' }).at(-1)).toMatchObject({
    override: 'key leaked',
    codes: ['coverage-lost', 'credential-removed'],
  });
  await copyIsFresh();
  must(await cluster.rotate());
  expect((await override('key leaked', { 'other.example.com': 'a:b' })).status).toBe(403);
});

test.each(['patch', 'replace'])(
  'five writers racing to %s end with the copy equal to the source',
  async (verb) => {
    const { metadata } = await cluster.read(globalSecret());
    const writes = [1, 2, 3, 4, 5].map((writer) => {
      const next = globalSecret({ ...SAMPLE_LOGINS, ...withPassword(verb + writer) }, { metadata });
      return verb === 'patch' ? cluster.admin.patch(next, { data: next.data }) : cluster.admin.replace(next);
    });
    expect((await Promise.all(writes)).filter(({ ok }) => ok)).toHaveLength(verb === 'patch' ? 5 : 1);
    await eventually(copyIsFresh);
    await steadily(copyIsFresh);
  },
);

test('a fan-out whose write another webhook refuses is undone within 5 s', async () => {
  const lost = globalSecret({ ...SAMPLE_LOGINS, ...withPassword('lost') });
  const [stored, started] = [await cluster.source(), Date.now()];
  expect((await cluster.admin.patch(lost, { metadata: REFUSE, data: lost.data })).ok).toBe(false);
  expect(await cluster.machineApiCopy()).not.toBe(stored);
  await eventually(
    async () => expect(await cluster.machineApiCopy()).toBe(stored),
    started + 5000 - Date.now(),
  );
});

test('a forged review changes nothing, whichever half of the proof it has', async () => {
  const [stored, before] = [await cluster.read(globalSecret()), await cluster.read(COPY)];
  const forged = globalSecret({ ...SAMPLE_LOGINS, 'evil.example.com': 'a:b' });
  const claims = [
    undefined,
    { ...stored, metadata: { ...stored.metadata, uid: 'guessed' } },
    { ...stored, data: globalSecret(SAMPLE_LOGINS).data },
  ];
  for (const claim of claims) {
    expect((await cluster.post(review(claim, forged))).body.response.allowed).toBe(true);
  }
  expect(await cluster.read(COPY)).toEqual(before);
  expect(cluster.log({ uid: 'made-up', proven: false })).toHaveLength(2);
});

test('the verdict is in the audit annotations', async () => {
  const { body } = await cluster.post(review(globalSecret(SAMPLE_LOGINS), globalSecret('{}')));
  expect(body.response.auditAnnotations).toEqual({ verdict: 'denied', findings: 'secret-unparseable' });
});

test('an edited copy is repaired, even if the edit forges a stamp', async () => {
  const { resourceVersion } = (await cluster.read(globalSecret())).metadata;
  for (const stamp of [null, `${resourceVersion} 2999-01-01T00:00:00Z`]) {
    must(
      await cluster.admin.patch(COPY, {
        metadata: { annotations: { 'pullguard.dev/pending-write': stamp } },
        data: { [KEY]: base64('edited') },
      }),
    );
    await eventually(copyIsFresh, 2000);
  }
});

test('a deleted copy comes back every time, owned by the Provisioning', async () => {
  const { uid } = (await cluster.read(PROVISIONING)).metadata;
  for (let round = 0; round < 3; round++) {
    must(await cluster.admin.delete(COPY));
    await eventually(copyIsFresh);
  }
  expect(await cluster.read(COPY)).toMatchObject({
    type: 'Opaque',
    metadata: { ownerReferences: [{ kind: 'Provisioning', uid }] },
  });
});

test('deleting the source warns and leaves the copy, which follows when the source is created again', async () => {
  const before = await cluster.machineApiCopy();
  expect((await cluster.admin.delete(globalSecret())).warnings.join()).toContain('[pull-secret-deleted]');
  await steadily(async () => expect(await cluster.machineApiCopy()).toBe(before), 500);
  must(await cluster.admin.create(globalSecret({ ...SAMPLE_LOGINS, ...withPassword('recreated') })));
  await eventually(copyIsFresh);
});

test('a cluster with no Provisioning has no copy to keep, until it gets one', async () => {
  must(await cluster.admin.delete(PROVISIONING));
  await eventually(async () => {
    must(await cluster.rotate());
    expect(cluster.log({ type: 'decision' }).at(-1).dependents.patched).toEqual([]);
  });
  must(await cluster.admin.delete(COPY));
  expect((await cluster.rotate()).warnings).toEqual([]);
  await steadily(async () => expect(await cluster.read(COPY)).toBeUndefined());
  await cluster.admin.apply(PROVISIONING);
  await eventually(copyIsFresh);
});

test('any other secret is admitted and not logged', async () => {
  for (const ref of ['openshift-config/bystander', `${MCO}/bystander`]) {
    must(await cluster.admin.create(secret(ref, '{}')));
    must(await cluster.admin.patch(secret(ref), { data: secret(ref, '{"auths":[]}').data }));
    expect((await cluster.admin.delete(secret(ref))).warnings).toEqual([]);
  }
  expect((await cluster.post(review(undefined, secret('elsewhere/bystander', '{}')))).body.response).toEqual({
    uid: 'made-up',
    allowed: true,
  });
  expect(cluster.logText).not.toContain('bystander');
});

test.each([
  ['warn', ['[secret-unparseable]']],
  ['off', []],
])('mode %s denies nothing, and still keeps the copy', async (mode, warnings) => {
  await cluster.lab.install({ drainSeconds: 0, pullSecret: { mode } }, 'upgrade');
  must(await cluster.rotate());
  const reply = await cluster.rotate({ 'other.example.com': 'a:b', 'bad.example.com': { auth: '!' } });
  expect(reply.warnings.map((warning) => warning.split(' ')[0])).toEqual(warnings);
  expect(await cluster.machineApiCopy()).toContain('bad.example.com');
});

test("no credential in any encoding, and not the source's UID, is in the log, an Event, a metric or an annotation", async () => {
  for (const key of [`quay.io/robot:${PASSWORD}`, `https://robot:${PASSWORD}@quay.io`]) {
    must(await cluster.rotate({ [key]: `robot:${PASSWORD}` }));
  }
  await eventually(() => expect(cluster.logText).toContain('"quay.io/..."'));
  const events = must(await cluster.admin.send('GET', '/api/v1/events'));
  const published = [
    cluster.logText,
    JSON.stringify(events),
    (await cluster.probe('/metrics')).text,
    JSON.stringify((await cluster.read(COPY)).metadata),
  ].join();
  for (const form of [...encodingsOf(PASSWORD), (await cluster.read(globalSecret())).metadata.uid]) {
    expect(published).not.toContain(form);
  }
});
