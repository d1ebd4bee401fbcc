import { minimalCrd } from '../../lab/crds.ts';
import { nextSecond } from '../../lab/machines.ts';
import { capiMachines, kubeadmConfigTemplates, machineDeployments } from '../../src/runtime/resources.ts';
import { AUTH_FILE, AwsPool, Group, OPT_IN } from '../support/cluster-api.js';
import { authFile, base64, namespace, object, secret } from '../support/fixtures.js';
import { eventually, must, steadily } from '../support/lab.js';
import { SETTLE_MS, useManagementCluster } from '../support/rolls.js';

const PAST_SETTLING = SETTLE_MS + 1500;
const has = (content) => expect.objectContaining({ data: expect.stringContaining(content) });
const staysPut = (group) => steadily(() => expect(group.rollouts).toBe(0), PAST_SETTLING);
const comesToHave = (group, content) =>
  eventually(() => expect(group.machines).toEqual([has(content), has(content)]), 15_000);

describe('with v1beta2', () => {
  const [OLD, NEW] = ['robot:a-token-that-has-leaked', 'robot:the-token-that-replaces-it'];
  const source = { namespace: 'capi', name: 'pull-secret' };
  const { cluster, given, logged, logs, runs, sh, statusOf } = useManagementCluster({
    values: { pullSecret: { source } },
    seed: [secret('capi/pull-secret', { 'quay.io': NEW }), namespace('traced')],
  });
  const deployment = (name, options) => given(Group, name, options);

  test.each(['MachineDeployment', 'KubeadmControlPlane'])(
    'status and trace name a %s whose Machines have a rotated credential, and their patch rolls it',
    async (kind) => {
      const name = kind.toLowerCase();
      const group = await deployment(name, { kind, namespace: 'traced', optedIn: false, content: OLD });
      await group.setContent(NEW);
      const status = await sh('pullguard status');
      expect(status).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(`stale +${kind} traced/${name}: 2 of 2 Machines`),
      });
      const trace = () =>
        sh('pullguard trace old.json -o json', { 'old.json': authFile({ 'quay.io': OLD }) });
      const holder = JSON.parse((await trace()).stdout).holders.find((each) => each.kind === kind);
      expect(holder).toMatchObject({ machines: [`machine traced/${name}-1`, `machine traced/${name}-2`] });

      await runs(holder.fix);
      await comesToHave(group, NEW);
      expect([(await sh('pullguard status')).code, (await trace()).code, group.rollouts]).toEqual([0, 0, 1]);

      await group.setContent(`${NEW} # with a comment`);
      expect([(await sh('pullguard status')).code, (await trace()).code]).toEqual([1, 0]);
      await group.setContent(NEW);
    },
  );

  test.concurrent('a change of content rolls it once, when it has held', async () => {
    const group = await deployment('once');
    const changedAt = Date.now();
    await group.setContent('on the way');
    await group.setContent('second');
    const rolled = await logs(group, 'pool-rolled');
    expect(rolled).toMatchObject({ changed: ['once-auth/auth'], object: { kind: 'MachineDeployment' } });
    expect(Date.parse(rolled.time) - changedAt).toBeGreaterThanOrEqual(SETTLE_MS);
    await logs(group, 'roll-done', '2 instances replaced');
    expect([group.rollouts, group.machines]).toEqual([1, [has('second'), has('second')]]);
    expect(await statusOf(group)).toMatchObject({ state: 'current', note: 'its last roll is done' });
  });

  test.concurrent('opting in rolls nothing, though its Machines are out of date', async () => {
    const group = await deployment('opting', { optedIn: false });
    await group.setContent('second');
    await group.patch({ metadata: { annotations: { [OPT_IN]: 'true' } } });
    await logs(group, 'bootstrap-recorded');
    await staysPut(group);
    expect(await statusOf(group)).toMatchObject({ state: 'stale', fix: expect.stringContaining('rollout') });
  });

  test.concurrent('a control plane is never rolled, whatever its annotation says', async () => {
    const group = await deployment('plane', { kind: 'KubeadmControlPlane', namespace: 'capi' });
    await group.setContent('second');
    await staysPut(group);
    expect(await statusOf(group)).toMatchObject({ state: 'stale' });
  });

  test.concurrent('an edit of its template, or of another key of the Secret, rolls nothing', async () => {
    const group = await deployment('edited');
    await cluster.admin.apply({ ...group.source, data: { other: base64('other') } });
    const files = [
      ...group.files,
      { path: '/inline', content: 'a' },
      { path: '/other', contentFrom: { secret: { name: 'edited-auth', key: 'other' } } },
    ];
    await group.patch({ spec: { template: { spec: { files } } } }, group.configTemplate);
    await logs(group, 'roll-not-needed', 'template');
    await staysPut(group);
  });

  test.concurrent("Cluster API's own rollout is not repeated", async () => {
    const group = await deployment('upgraded');
    group.held = true;
    await group.setContent('second');
    await group.patch({ spec: { template: { spec: { version: 'v1.31.0' } } } });
    await logs(group, 'roll-by-provider', 'rolling it out already');
    group.held = false;
    await logs(group, 'roll-done');
    expect([group.rollouts, logged(group, 'pool-rolled')]).toEqual([1, []]);
  });

  test.concurrent(
    "Cluster API's own rollout of bad content stalls as ours would, and going back mends it",
    async () => {
      const [group, next] = await Promise.all([
        deployment('own'),
        given(AwsPool, 'own-next', { clusterName: 'own' }),
      ]);
      await group.setContent('BROKEN');
      await group.patch({ spec: { template: { spec: { version: 'v1.31.0' } } } });
      await logs(group, 'roll-by-provider');
      await next.change('BROKEN');
      await logs(group, 'roll-stalled');
      await next.change('first');
      await group.setContent('first');
      await logs(group, 'roll-done');
      expect([group.machines, next.refreshes]).toEqual([[has('first'), has('first')], 0]);
    },
  );

  test.concurrent('with the strategy OnDelete it is stale for as long as its Machines are', async () => {
    const group = await deployment('on-delete');
    await group.patch({ spec: { rollout: { strategy: { type: 'OnDelete' } } } });
    await group.setContent('typo');
    await logs(group, 'roll-unsupported');
    expect(await statusOf(group)).toMatchObject({ state: 'stale', fix: expect.stringContaining('OnDelete') });
    await group.setContent('first');
    expect([(await statusOf(group)).state, group.rollouts]).toEqual(['current', 0]);
  });

  test.concurrent("Cluster API's own rollout gets the content that it is stuck without", async () => {
    const group = await deployment('stuck', { optedIn: false });
    await group.setContent('BROKEN');
    await group.patch({
      metadata: { annotations: { [OPT_IN]: 'true' } },
      spec: { template: { spec: { version: 'v1.31.0' } } },
    });
    await logs(group, 'bootstrap-recorded');
    await eventually(() => expect(group.machines).toHaveLength(3));
    await group.setContent('mended');
    await comesToHave(group, 'mended');
  });

  test.concurrent(
    "bad content stalls it, holds its cluster's other pools, and is mended by new content",
    async () => {
      const [group, next] = await Promise.all([
        deployment('bad'),
        given(AwsPool, 'next', { clusterName: 'bad' }),
      ]);
      await group.setContent('BROKEN');
      await logs(group, 'pool-rolled');
      await next.change('second');
      await logs(group, 'roll-stalled', 'NodeHealthy: Waiting for a Node');
      expect([next.refreshes, (await statusOf(group)).state]).toEqual([0, 'stalled']);
      await group.setContent('mended');
      await logs(group, 'roll-done');
      await logs(next, 'roll-done');
    },
    60_000,
  );

  test.concurrent('a Machine that was made with an edit that was then undone is named', async () => {
    const group = await deployment('undone');
    await group.patch({ spec: { paused: true } });
    await group.setContent('oops');
    await group.patch({ spec: { replicas: 3 } });
    await logs(group, 'roll-waiting', 'paused');
    await eventually(() => expect(group.machines).toHaveLength(3));
    await group.setContent('first');
    await logs(group, 'bootstrap-change-undone');
    expect(await statusOf(group)).toMatchObject({
      state: 'stale',
      note: `1 of 3 Machines booted with older content of ${AUTH_FILE}; it is paused`,
    });
  });

  test.concurrent('a missing Secret rolls nothing, and is not current', async () => {
    const group = await deployment('missing');
    must(await cluster.admin.delete(group.source));
    await logs(group, 'bootstrap-not-understood', 'does not exist');
    expect(await statusOf(group)).toMatchObject({ state: 'stale' });
    await group.setContent('first');
    await staysPut(group);
  });

  test.concurrent('a rollout that the admin has scheduled is not overwritten', async () => {
    const group = await deployment('scheduled');
    await group.patch({ spec: { rollout: { after: '2999-01-01T00:00:00Z' } } });
    await group.setContent('second');
    await logs(group, 'roll-waiting', '2999');
    await staysPut(group);
  });

  test.concurrent(
    'where the topology would overwrite the field, the printed patch is for the Cluster',
    async () => {
      const after = '2020-01-01T00:00:00Z';
      const entries = ['other', 'workers'].map((name) => ({ class: 'any', name, rollout: { after } }));
      const topology = {
        classRef: { name: 'any' },
        version: 'v1.30.0',
        workers: { machineDeployments: entries },
      };
      const owner = await cluster.admin.apply(
        object('cluster.x-k8s.io/v1beta2', 'Cluster', 'capi/classy', { spec: { topology } }),
      );
      const group = await deployment('classy', {
        labels: { 'topology.cluster.x-k8s.io/deployment-name': 'workers' },
      });
      await nextSecond();
      await group.setContent('second');
      await logs(group, 'roll-waiting', 'would overwrite');
      await staysPut(group);
      await runs((await statusOf(group)).fix);
      const [other, workers] = (await cluster.read(owner)).spec.topology.workers.machineDeployments;
      expect(other.rollout).toEqual({ after });
      await group.patch({ spec: { rollout: workers.rollout } });
      await logs(group, 'roll-done');
      expect([group.rollouts, group.machines]).toEqual([1, [has('second'), has('second')]]);
    },
  );
});

describe('with only v1beta1', () => {
  const { given, logs, runs, statusOf } = useManagementCluster({
    crds: [machineDeployments, capiMachines]
      .map((each) => minimalCrd(each, ['v1beta1']))
      .concat(minimalCrd(kubeadmConfigTemplates)),
  });

  test.each([true, false])('it is rolled through rolloutAfter; opted in: %s', async (optedIn) => {
    const group = await given(Group, `old-${optedIn}`, { version: 'v1beta1', optedIn });
    await group.setContent('second');
    await (optedIn ? logs(group, 'roll-done') : runs((await statusOf(group)).fix));
    await comesToHave(group, 'second');
    expect(Object.keys((await group.read()).spec).filter((key) => key.startsWith('rollout'))).toEqual([
      'rolloutAfter',
    ]);
  });
});
