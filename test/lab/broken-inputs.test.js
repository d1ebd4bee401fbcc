import {
  authFile,
  globalSecret,
  namespace,
  object,
  OVERRIDE,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { eventually, must, sampleCluster, steadily, useLab } from '../support/lab.js';
import { runFix } from '../support/programs.js';
import { statusOfCopy } from '../support/status.js';

const EXTRA = { 'extra.example.com': 'extra:pw' };
const MERGED = {
  name: 'merged',
  namespaces: ['ci'],
  registries: ['quay.io', 'registry.redhat.io'],
  mergeWith: [{ namespace: 'ci', name: 'extra' }],
  serviceAccounts: ['builder'],
};
const WHOLE = {
  name: 'whole',
  namespaces: ['ci'],
  registries: ['*'],
  restart: [{ kind: 'Deployment', name: 'builder' }],
};
const ACCOUNT = object('v1', 'ServiceAccount', 'ci/builder');

const cluster = useLab({
  values: { dependents: [WHOLE, MERGED] },
  seed: [
    ...sampleCluster(),
    namespace('ci'),
    secret('ci/extra', EXTRA),
    ACCOUNT,
    workload('Deployment', 'ci/builder'),
  ],
});

const narrowTo = (...registries) =>
  cluster.lab.install({ drainSeconds: 0, dependents: [WHOLE, { ...MERGED, registries }] }, 'upgrade');
const copies = async () => [
  await cluster.machineApiCopy(),
  await cluster.content('ci/whole'),
  await cluster.content('ci/merged'),
];
const restarts = () => cluster.log({ action: 'workload-restarted' }).length;
const overriding = (content) =>
  globalSecret(content, { metadata: { annotations: { [OVERRIDE]: `test ${Math.random()}` } } });

afterEach(() => cluster.given(overriding(SAMPLE_LOGINS), secret('ci/extra', EXTRA)));

describe('a source that is unusable', () => {
  async function everythingIsHeld(before, reason) {
    await eventually(async () => {
      expect(await cluster.metric('pullguard_stale_dependents')).toEqual([3, 3]);
      expect(
        (await cluster.events('pull-secret', 'SourceUnusable')).map(({ message }) => message),
      ).toContainEqual(expect.stringContaining(reason));
    });
    expect(await statusOfCopy(cluster, 'ci/whole')).toMatchObject({
      code: 1,
      state: 'held',
      notes: [expect.stringContaining(reason)],
    });
    expect([await copies(), restarts()]).toEqual(before);
  }

  test('and was stored while pullguard was down replaces no copy, and its repair restarts nothing', async () => {
    const before = [await copies(), restarts()];
    await cluster.scale(0);
    must(await cluster.rotate('{"auths":[]}'));
    await cluster.scale(2);
    await everythingIsHeld(before, 'cannot be parsed');

    await cluster.given(globalSecret(before[0][0]));
    expect(await cluster.metric('pullguard_stale_dependents')).toEqual([0, 0]);
    expect([await copies(), restarts()]).toEqual(before);
  });

  test('and is admitted by an override is not fanned out, and the writer is told', async () => {
    const before = [await copies(), restarts()];
    const next = overriding(authFile({}));
    const { warnings } = await cluster.admin.patch(next, next);
    for (const copy of ['openshift-machine-api/pull-secret', 'ci/whole', 'ci/merged']) {
      expect(warnings).toContainEqual(expect.stringMatching(`dependent-held.*${copy}`));
    }
    await everythingIsHeld(before, 'holds no credential');
  });

  test('still makes a copy that is missing, and restarts nothing for it', async () => {
    const before = restarts();
    await cluster.given(overriding('{}'));
    must(await cluster.admin.delete(secret('ci/whole')));
    await cluster.follows('ci/whole');
    await steadily(() => expect(restarts()).toBe(before));
  });
});

test('no link is left to a deleted copy that cannot be made again', async () => {
  must(await cluster.admin.delete(globalSecret()));
  must(await cluster.admin.delete(secret('ci/merged')));
  await eventually(async () => expect((await cluster.read(ACCOUNT)).imagePullSecrets ?? []).toEqual([]));
  await cluster.given(globalSecret(SAMPLE_LOGINS));
  await eventually(async () =>
    expect((await cluster.read(ACCOUNT)).imagePullSecrets).toEqual([{ name: 'merged' }]),
  );
});

describe('narrowing an entry', () => {
  afterEach(() => narrowTo(...MERGED.registries));

  test('takes the wide credential away though a merged secret cannot be parsed, and rotations go on', async () => {
    await cluster.given(secret('ci/extra', '{"auths":[]}'));
    await narrowTo('quay.io/acme');
    expect(await cluster.content('ci/merged')).toBe(authFile({ ...EXTRA, 'quay.io/acme': 'release:sample' }));

    expect((await cluster.rotate({ 'quay.io': 'release:next' })).warnings).toContainEqual(
      expect.stringMatching(/dependent-incomplete.*ci\/extra cannot be parsed.*ci\/merged/),
    );
    await eventually(async () =>
      expect(await cluster.content('ci/merged')).toBe(authFile({ ...EXTRA, 'quay.io/acme': 'release:next' })),
    );
    expect(await statusOfCopy(cluster, 'ci/merged')).toMatchObject({ code: 1, state: 'held' });
  });

  test('whose copy is immutable is reported, with a command that removes the wide credential', async () => {
    must(await cluster.admin.patch(secret('ci/merged'), { immutable: true }));
    await narrowTo('quay.io');
    const { findings } = await statusOfCopy(cluster, 'ci/merged');
    expect(findings).toMatchObject([
      { code: 'dependent-too-wide', message: expect.stringContaining('(registry.redhat.io)') },
    ]);
    expect((await cluster.events('merged', 'DependentFailing')).map(({ message }) => message)).toContainEqual(
      expect.stringContaining('holds more than the values allow'),
    );

    await runFix(cluster, findings[0].fixes[0]);
    await eventually(async () => {
      expect(await cluster.content('ci/merged')).toBe(authFile({ ...EXTRA, 'quay.io': 'release:sample' }));
      expect((await cluster.read(ACCOUNT)).imagePullSecrets).toEqual([{ name: 'merged' }]);
    });
  });
});
