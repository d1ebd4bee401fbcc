/** What follows the request for a refresh of an AWS pool, and what has to come before it. */
import { readFileSync } from 'node:fs';
import { nextSecond } from '../../lab/machines.ts';
import { AUTH_FILE, AwsPool, OPT_IN } from '../support/cluster-api.js';
import { bootstrapSecret, object } from '../support/fixtures.js';
import { eventually, must, sleep, steadily } from '../support/lab.js';
import { SETTLE_MS, STALL_MS, useManagementCluster } from '../support/rolls.js';

const { cluster, given, logged, logs, runs, sh, statusOf } = useManagementCluster();
const PAST_SETTLING = SETTLE_MS + 1500;
const pool = (name, options) => given(AwsPool, name, options);
const has = (content) => expect.objectContaining({ data: expect.stringContaining(content) });
const commandIn = (text) => text.slice(text.indexOf('kubectl'));
const stateOf = async (each) => (await statusOf(each)).state;

/** The lab is its own workload cluster. */
const givenKubeconfig = ({ clusterName }) =>
  cluster.admin.apply(
    bootstrapSecret(`capi/${clusterName}-kubeconfig`, readFileSync(cluster.lab.plane.kubeconfig)),
  );

test('bad data takes one pool of three, says so, and goes no further until it is mended', async () => {
  const pools = await Promise.all(['a', 'b', 'c'].map((name) => pool(`bad-${name}`, { clusterName: 'bad' })));
  await givenKubeconfig(pools[0]);
  await Promise.all(pools.map((each) => each.change('BROKEN')));
  await eventually(() => expect(pools.filter(({ refreshes }) => refreshes > 0)).toHaveLength(1));
  const broken = pools.find(({ refreshes }) => refreshes > 0);
  const others = pools.filter((each) => each !== broken);

  await logs(broken, 'roll-stalled', 'no new node is Ready; 2 of 2 replaced, and 0 of 2 nodes Ready');
  await eventually(async () => expect(await cluster.metric('pullguard_stalled_rolls')).toEqual([1, 1]));
  expect(await cluster.events(broken.name, 'RollStalled')).toMatchObject([{ type: 'Warning' }]);
  expect(await sh('pullguard status')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/stalled +capi\/bad-/),
  });
  expect((await statusOf(others[0])).note).toContain(`${broken.ref}, of the same cluster, has stalled`);
  expect(others.map(({ refreshes }) => refreshes)).toEqual([0, 0]);

  // The broken pool's data is frozen, and one other pool's is yet to be regenerated.
  await Promise.all(pools.map((each) => each.setContent('mended')));
  await Promise.all([broken, others[0]].map((each) => each.regenerate()));
  const { fix } = await statusOf(broken);
  expect((await logs(broken, 'bootstrap-frozen')).msg).toContain(fix);
  await runs(fix);
  await eventually(() => expect(broken.template.data).toContain(broken.token));
  await logs(broken, 'roll-done');
  await logs(others[0], 'roll-done');
  await logs(others[1], 'roll-waiting', `lacks the current content of ${AUTH_FILE}`);
  expect(others[1].refreshes).toBe(0);
  await others[1].regenerate();
  await logs(others[1], 'roll-done');
  expect([broken, ...others].map(({ refreshes }) => refreshes)).toEqual([2, 1, 1]);
  expect(pools.flatMap(({ instances }) => instances)).toEqual(Array(6).fill(has('mended')));
  await eventually(async () => expect(await cluster.metric('pullguard_stalled_rolls')).toEqual([0, 0]));
});

describe('a roll that stalls', () => {
  test.concurrent('on a refresh that fails in silence is retried by the printed command', async () => {
    const failing = await pool('failing');
    failing.held = true;
    await failing.change('second');
    await eventually(() => expect(failing.refreshes).toBe(1), 10_000);
    failing.dropRefresh();
    failing.held = false;
    await logs(failing, 'roll-stalled', '0 of 2 replaced');
    await runs((await statusOf(failing)).fix);
    await logs(failing, 'roll-done');
    expect([failing.refreshes, await stateOf(failing)]).toEqual([2, 'current']);
  });

  test.concurrent("on a refusal quotes the provider's reason, sooner than it would otherwise", async () => {
    const refused = await pool('refused');
    refused.refusal = 'AccessDenied: autoscaling:StartInstanceRefresh';
    await refused.change('second');
    const [asked, stalled] = [
      await logs(refused, 'pool-rolled'),
      await logs(refused, 'roll-stalled', refused.refusal),
    ];
    expect(Date.parse(stalled.time) - Date.parse(asked.time)).toBeLessThan(STALL_MS);
    expect(await statusOf(refused)).toMatchObject({
      state: 'stalled',
      note: expect.stringContaining(refused.refusal),
    });
  });

  test.concurrent(
    'holds the next pool even when scaled to zero, until the admin goes on as told',
    async () => {
      const [first, next] = await Promise.all(
        ['first', 'next'].map((name) => pool(name, { clusterName: 'going-on' })),
      );
      await first.change('BROKEN');
      await logs(first, 'roll-stalled');
      await next.change('second');
      await first.patch({ spec: { replicas: 0 } });
      await logs(next, 'roll-waiting');
      await steadily(() => expect(next.refreshes).toBe(0), PAST_SETTLING);
      await runs(commandIn((await statusOf(first)).note));
      await logs(next, 'roll-done');
    },
  );
});

describe('a pool is not current', () => {
  test.concurrent('until a rotated Secret has reached its data and its instances', async () => {
    const lagging = await pool('lagging');
    expect(await stateOf(lagging)).toBe('current');
    await lagging.setContent('second');
    const status = await statusOf(lagging);
    expect([status.state, status.note, status.fix]).toEqual([
      'stale',
      expect.stringContaining(AUTH_FILE),
      undefined,
    ]);
    await lagging.regenerate();
    await logs(lagging, 'roll-done');
    expect(await stateOf(lagging)).toBe('current');
  });

  test.concurrent('whose data is never regenerated, though it has not opted in', async () => {
    const file = await pool('file', { discoveryFile: true, namespace: 'unlisted' });
    await file.patch({ metadata: { annotations: { [OPT_IN]: null } } });
    expect(await statusOf(file)).toBeUndefined();
    await file.change('second');
    expect(await statusOf(file)).toMatchObject({
      state: 'stale',
      note: expect.stringContaining('discovery.file'),
    });
  });

  test.concurrent('whose Secret is missing, and it is not rolled onto a token that expires', async () => {
    const missing = await pool('missing');
    await missing.change('second');
    must(await cluster.admin.delete(missing.source));
    await logs(missing, 'bootstrap-frozen', 'does not exist');
    const { state, fix } = await statusOf(missing);
    expect([state, fix, missing.refreshes]).toEqual(['stale', expect.not.stringContaining('delete'), 0]);
    await missing.setContent('second');
    await logs(missing, 'roll-done');
  });

  test.concurrent.each([0, 1])(
    'if an edit was undone, and %i instances were launched with it',
    async (count) => {
      const undone = await pool(`undone-${count}`);
      const pause = (value) =>
        undone.patch({ metadata: { annotations: { 'cluster.x-k8s.io/paused': value } } });
      await pause('');
      await undone.change('oops');
      await eventually(() => expect(undone.template).toEqual(has('oops')));
      // AWS replaces it, and tells nobody.
      undone.instances.splice(0, count);
      await sleep(500);
      await undone.change('first');
      await logs(undone, 'bootstrap-change-undone');
      await pause(null);
      await sleep(PAST_SETTLING);
      const { state, note, fix } = await statusOf(undone);
      expect([state, undone.refreshes]).toEqual([count ? 'stale' : 'current', 0]);
      if (!count) return;
      expect(note).toContain('i-undone-1-3');
      await runs(commandIn(fix));
      await logs(undone, 'roll-done');
      expect([await stateOf(undone), undone.instances]).toEqual(['current', [has('first'), has('first')]]);
    },
  );

  test.concurrent('in the middle of a refresh of instances that it had not listed', async () => {
    const unlisted = await pool('unlisted', { listsNothing: true });
    unlisted.held = true;
    await unlisted.setContent('second');
    await cluster.admin.apply(bootstrapSecret(unlisted.ref, await unlisted.generate()));
    await eventually(() => expect(unlisted.refreshes).toBe(1), 10_000);
    await steadily(() => expect(logged(unlisted, 'roll-done')).toEqual([]), 2000);
    unlisted.held = false;
    await logs(unlisted, 'roll-done', '2 instances replaced');
  });
});

describe('an edit of a KubeadmConfig that is not to a file', () => {
  async function apply({ config }, labels, spec) {
    await nextSecond();
    const manifest = {
      ...config,
      metadata: { ...config.metadata, labels },
      spec: { files: config.spec.files, ...spec },
    };
    const command = 'kubectl apply --server-side --force-conflicts -f config.json';
    expect(await sh(command, { 'config.json': JSON.stringify(manifest) })).toMatchObject({ code: 0 });
  }

  test.concurrent(
    'gets the command that deletes the join token, which a scale-up, a label or a pause does not',
    async () => {
      const scaling = await pool('scaling');
      await scaling.stop();
      await scaling.patch({ spec: { replicas: 3 } });
      await apply(scaling, { team: 'a' });
      await steadily(() => expect(logged(scaling, 'bootstrap-frozen')).toEqual([]), 4 * SETTLE_MS);
      expect(await statusOf(scaling)).toEqual({ name: scaling.ref, state: 'current' });
      await apply(scaling, { team: 'a' }, { preKubeadmCommands: ['true'] });
      expect(await statusOf(scaling)).toMatchObject({
        state: 'stale',
        fix: expect.stringContaining('delete secret'),
      });
      await scaling.patch({ metadata: { annotations: { 'cluster.x-k8s.io/paused': '' } } });
      expect((await statusOf(scaling)).fix).toBeUndefined();
    },
  );

  test.concurrent('leaves a pool with discovery.file stale', async () => {
    const file = await pool('edited-file', { discoveryFile: true });
    await apply(file, {}, { preKubeadmCommands: ['login'] });
    expect(await statusOf(file)).toMatchObject({
      state: 'stale',
      note: expect.stringContaining('never regenerated'),
    });
  });
});

test('a request that may not be written is a stall too, and ends when it may', async () => {
  const denied = await pool('denied');
  const role = await cluster.read(object('rbac.authorization.k8s.io/v1', 'Role', 'capi/pullguard'));
  const setRules = async (rules) => must(await cluster.admin.patch(role, { rules }));
  await setRules(
    role.rules.map((rule) =>
      rule.resources.includes('awsmachinepools') ? { ...rule, verbs: ['get', 'list', 'watch'] } : rule,
    ),
  );
  await denied.change('second');
  await logs(denied, 'roll-stalled', '403');
  const { state, fix } = await statusOf(denied);
  await runs(fix);
  expect([state, denied.refreshes]).toEqual(['stalled', 0]);
  await setRules(role.rules);
  await logs(denied, 'roll-done');
  expect([logged(denied, 'roll-stalled').length, denied.refreshes]).toEqual([1, 1]);
});

describe('no second refresh', () => {
  const setImage = (each) => each.patch({ spec: { awsLaunchTemplate: { ami: { id: 'ami-2' } } } }, each.aws);

  test.concurrent('follows when the image changes just after the data', async () => {
    const together = await pool('together');
    together.held = true;
    await together.change('second');
    await setImage(together);
    await logs(together, 'roll-by-provider');
    await sleep(PAST_SETTLING);
    together.held = false;
    await logs(together, 'roll-done');
    expect([together.refreshes, together.instances]).toEqual([1, [has('second'), has('second')]]);
  });

  test.concurrent(
    'is spared when the data changes after the refresh for a new image has launched instances',
    async () => {
      const late = await pool('late');
      await setImage(late);
      await sleep(4000);
      await late.change('second');
      await logs(late, 'roll-done');
      expect([late.refreshes, late.instances]).toEqual([2, [has('second'), has('second')]]);
    },
  );

  test.concurrent('follows when a new version only lays out the join file anew', async () => {
    const upgraded = await pool('upgraded');
    await upgraded.regenerate({ version: 'v1beta4' });
    await logs(upgraded, 'roll-not-needed', 'v1beta4');
    await steadily(() => expect(upgraded.refreshes).toBe(0), PAST_SETTLING);
    await upgraded.regenerate({ version: 'v1beta3', labels: 'a=c' });
    await logs(upgraded, 'pool-rolled');
  });
});

test('a move to another management cluster loses neither the roll that runs nor the one that waits', async () => {
  const [running, waiting] = await Promise.all(
    ['running', 'waiting'].map((name) => pool(name, { clusterName: 'moved' })),
  );
  running.held = true;
  await running.change('second');
  await logs(running, 'pool-rolled');
  await waiting.change('second');
  await logs(waiting, 'roll-waiting');
  await Promise.all([running, waiting].map((each) => each.stop()));

  // The new cluster has another key and no records. clusterctl makes owners first, and carries no status.
  await cluster.scale(0);
  const objects = [];
  for (const part of [({ manifest }) => manifest, ({ aws }) => aws, ({ ref }) => bootstrapSecret(ref, '')]) {
    for (const each of [waiting, running]) {
      const { metadata, ...rest } = await cluster.read(part(each));
      const { name, namespace, annotations } = metadata;
      objects.push({ ...rest, status: undefined, metadata: { name, namespace, annotations } });
      must(await cluster.admin.delete(part(each)));
    }
  }
  must(await cluster.admin.delete(object('v1', 'Secret', 'pullguard/pullguard-state')));
  await cluster.scale(2);
  const pause = (paused) =>
    cluster.admin.apply(object('cluster.x-k8s.io/v1beta2', 'Cluster', 'capi/moved', { spec: { paused } }));
  await pause(true);
  for (const each of objects) await cluster.admin.apply(each).then(() => sleep(300));
  for (const each of [running, waiting]) Object.assign(each, { written: undefined }).run();
  await pause(false);

  await steadily(() => expect(waiting.refreshes).toBe(0), PAST_SETTLING);
  running.held = false;
  await logs(running, 'roll-done');
  expect((await logs(waiting, 'pool-rolled')).changed).toEqual([AUTH_FILE]);
  await logs(waiting, 'roll-done');
  expect([running.refreshes, waiting.refreshes]).toEqual([1, 1]);
});
