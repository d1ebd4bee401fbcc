import { authFile, base64, encodingsOf, KEY, namespace, object, secret } from '../support/fixtures.js';
import { eventually, must, sampleCluster, sleep, useLab } from '../support/lab.js';
import { otherWebhook } from '../support/other-webhook.js';

const SLOW = Array.from({ length: 40 }, (_, index) => `slow-${index}`);
const PASSWORD = 'a-password-that-must-never-be-logged';

const other = { slow: false, refuses: undefined };
const cluster = useLab({
  values: {
    dependents: [
      { name: 'slow', namespaces: SLOW, registries: ['*'] },
      ...['whole', 'awkward'].map((name) => ({ name, namespaces: ['ci'], registries: ['*'] })),
    ],
  },
  seed: [...sampleCluster(), ...['ci', ...SLOW].map((name) => namespace(name))],
  prepare: (started) =>
    otherWebhook(started, async ({ name }) => {
      if (other.slow && name === 'slow') await sleep(4000);
      return name !== other.refuses;
    }),
});

const rotateQuay = () => cluster.rotate({ 'quay.io': `release:${PASSWORD}${Math.random()}` });

describe('a dependent that cannot be written', () => {
  const AWKWARD = secret('ci/awkward');
  async function isNamed(code) {
    const reply = await rotateQuay();
    expect(reply.warnings).toEqual([expect.stringMatching(new RegExp(`\\[${code}\\].*ci/awkward`))]);
    expect(await cluster.content('ci/whole')).toBe(await cluster.source());
    await eventually(async () => {
      expect(
        cluster.log({ action: 'dependent-failing', name: 'awkward' }).flatMap(({ codes }) => codes),
      ).toContain(code);
      expect(await cluster.events('awkward', 'DependentFailing')).not.toEqual([]);
    });
  }
  async function recovers() {
    await cluster.admin.delete(AWKWARD);
    await cluster.follows('ci/awkward');
  }

  test('because it is immutable is named, counted, and not written again', async () => {
    must(await cluster.admin.patch(AWKWARD, { immutable: true }));
    await isNamed('dependent-immutable');
    await eventually(async () =>
      expect((await cluster.probe('/metrics')).text).toContain('pullguard_stale_dependents 1'),
    );
    expect(cluster.log({ task: 'copy ci/awkward' })).toEqual([]);
    await recovers();
  });

  test('because it is of the wrong type is named', async () => {
    const { metadata } = await cluster.read(AWKWARD);
    // Again, if the reconciler is quicker to fill the gap.
    await eventually(async () => {
      await cluster.admin.delete(AWKWARD);
      must(
        await cluster.admin.create(
          secret('ci/awkward', {}, { type: 'Opaque', metadata: { annotations: metadata.annotations } }),
        ),
      );
    });
    await isNamed('dependent-wrong-type');
    await recovers();
  });

  test('because it is refused is named without the refusal, retried with back-off, and follows in the end', async () => {
    const since = cluster.log().length;
    other.refuses = 'awkward';
    await isNamed('dependent-failed');
    const [{ name: replica }] = cluster.replicas;
    const attempts = () =>
      cluster
        .log()
        .slice(since)
        .filter((line) => line.task === 'copy ci/awkward' && line.replica === replica);
    await eventually(() => expect(attempts().at(-1).failures).toBeGreaterThanOrEqual(7), 10_000);
    // The six pauses come to 2.1 s, less a quarter for jitter.
    const timeOf = (count) => Date.parse(attempts().findLast(({ failures }) => failures === count).time);
    expect(timeOf(7) - timeOf(1)).toBeGreaterThan(1500);
    expect(attempts().length).toBeLessThan(13);
    other.refuses = undefined;
    await cluster.follows('ci/awkward');
    for (const form of encodingsOf(PASSWORD)) expect(cluster.logText).not.toContain(form);
  });

  test('because it is forbidden is named', async () => {
    const role = await cluster.read(object('rbac.authorization.k8s.io/v1', 'Role', 'ci/pullguard'));
    must(
      await cluster.admin.patch(role, {
        rules: role.rules.filter(({ resourceNames }) => resourceNames[0] !== 'awkward'),
      }),
    );
    const spec = {
      user: 'system:serviceaccount:pullguard:pullguard',
      resourceAttributes: { verb: 'patch', resource: 'secrets', namespace: 'ci', name: 'awkward' },
    };
    await eventually(async () => {
      const { body } = await cluster.admin.send(
        'POST',
        '/apis/authorization.k8s.io/v1/subjectaccessreviews',
        { spec },
      );
      expect(body.status.allowed).toBe(false);
    });
    await isNamed('dependent-failed');
    must(await cluster.admin.patch(role, { rules: role.rules }));
    await cluster.follows('ci/awkward');
  });

  test('because another controller fights for it is given up on, until the source changes', async () => {
    const started = cluster.log({ action: 'dependent-repaired', name: 'awkward' }).length;
    const theirs = base64(authFile({}));
    for (let quietSince = Date.now(); Date.now() - quietSince < 1500; await sleep(20)) {
      if ((await cluster.read(AWKWARD)).data[KEY] === theirs) continue;
      await cluster.admin.patch(AWKWARD, { data: { [KEY]: theirs } });
      quietSince = Date.now();
    }
    const repairs = cluster.log({ action: 'dependent-repaired', name: 'awkward' }).length - started;
    expect(repairs).toBeGreaterThanOrEqual(20);
    expect(repairs).toBeLessThanOrEqual(40);
    await isNamed('dependent-contested');
    await cluster.admin.patch(AWKWARD, { data: { [KEY]: theirs } });
    await cluster.follows('ci/awkward');
  });

  test('because it is slow, with 39 like it, delays no other, is named, and follows', async () => {
    other.slow = true;
    const started = Date.now();
    const { warnings } = await rotateQuay();
    expect(Date.now() - started).toBeLessThan(3500);
    expect(await cluster.content('ci/whole')).toBe(await cluster.source());
    expect(await cluster.machineApiCopy()).toBe(await cluster.source());
    expect(warnings.every((warning) => warning.startsWith('[dependent-pending]'))).toBe(true);
    for (const name of SLOW) expect(warnings.join()).toContain(`${name}/slow`);
    await eventually(async () => expect(await cluster.events('slow', 'DependentFailing')).not.toEqual([]));
    other.slow = false;
    for (const name of SLOW) await cluster.follows(`${name}/slow`);
  });
});
