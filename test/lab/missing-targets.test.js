import { dirname } from 'node:path';
import { tool } from '../../lab/tools.ts';
import { namespace, object, secret } from '../support/fixtures.js';
import { eventually, must, sampleCluster, sleep, useLab } from '../support/lab.js';
import { runFix } from '../support/programs.js';
import { statusOfCopy } from '../support/status.js';

const account = (ref) => object('v1', 'ServiceAccount', ref);
const entry = (name, more) => ({ name: 'regcred', namespaces: [name], registries: ['*'], ...more });
const cluster = useLab({
  values: {
    watchSeconds: 2,
    dependents: [
      entry('recreated'),
      entry('typos', { serviceAccounts: ['biulder'], restart: [{ kind: 'Deployment', name: 'runer' }] }),
      entry('tenant', { serviceAccounts: ['builder'] }),
      { name: 'team', namespaceSelector: { matchLabels: { team: 'yes' } }, registries: ['*'] },
    ],
  },
  seed: [
    ...sampleCluster(),
    ...['recreated', 'typos', 'tenant'].map((name) => namespace(name)),
    account('tenant/builder'),
  ],
});

const messages = async (name) =>
  (await cluster.events(name, 'DependentFailing')).map(({ message }) => message);
const staleCopies = (count) =>
  eventually(
    async () => expect(await cluster.metric('pullguard_stale_dependents')).toEqual([count, count]),
    10_000,
  );

/** Does what the namespace controller would. */
async function deleteNamespace(name) {
  must(await cluster.admin.delete(namespace(name)));
  for (const kind of ['rolebindings', 'roles']) {
    must(await cluster.admin.send('DELETE', `/apis/rbac.authorization.k8s.io/v1/namespaces/${name}/${kind}`));
  }
  must(await cluster.admin.send('DELETE', `/api/v1/namespaces/${name}/secrets`));
  const terminating = await cluster.read(namespace(name));
  must(
    await cluster.admin.replace({ ...terminating, spec: { finalizers: [] } }, { subresource: 'finalize' }),
  );
  await eventually(async () => expect(await cluster.read(namespace(name))).toBeUndefined());
}

test('a namespace that is deleted and recreated is reported, with a command that brings its copy back', async () => {
  await deleteNamespace('recreated');
  expect((await cluster.rotate()).warnings).toEqual([]);
  expect(await statusOfCopy(cluster, 'recreated/regcred')).toMatchObject({ state: 'no-namespace' });
  await staleCopies(0);

  await cluster.admin.apply(namespace('recreated'));
  await staleCopies(1);
  const { findings, ...copy } = await statusOfCopy(cluster, 'recreated/regcred');
  expect(copy).toMatchObject({ code: 1, state: 'missing' });
  expect(findings).toMatchObject([
    { code: 'dependent-failed', message: expect.stringContaining('lost its Role') },
  ]);
  const [fix] = findings[0].fixes;
  await eventually(async () =>
    expect(await messages('regcred')).toContainEqual(expect.stringContaining(fix)),
  );

  await runFix(cluster, `PATH="${dirname(tool('helm'))}:$PATH"; ${fix}`);
  await cluster.follows('recreated/regcred');
  await staleCopies(0);
});

test('a ServiceAccount or workload that does not exist is reported with its fix, and the copy is kept', async () => {
  await eventually(async () => {
    expect(await messages('biulder')).toEqual([expect.stringContaining('create serviceaccount biulder')]);
    expect(await messages('runer')).toEqual([expect.stringContaining('runer under restart')]);
  });
  const { state, findings } = await statusOfCopy(cluster, 'typos/regcred');
  expect([state, ...findings.map(({ code }) => code)]).toEqual([
    'fresh',
    'dependent-not-found',
    'dependent-not-found',
  ]);

  await runFix(cluster, findings[0].fixes[0]);
  await eventually(async () =>
    expect((await cluster.read(account('typos/biulder'))).imagePullSecrets).toEqual([{ name: 'regcred' }]),
  );
});

test('a failing copy leaves the metric when its namespace is gone', async () => {
  await cluster.given(namespace('brief'), secret('brief/team'), namespace('brief', { team: 'yes' }));
  await staleCopies(1);
  await deleteNamespace('brief');
  await staleCopies(0);
});

test('a tenant who unlinks an account in a loop is backed off from, and the copy still follows', async () => {
  const builder = account('tenant/builder');
  const links = () => cluster.log({ action: 'account-linked', namespace: 'tenant' }).length;
  const before = links();
  const relinks = () => links() - before;
  // Each replica backs off by itself, so it is over when neither links the account again.
  for (let quietSince = Date.now(); Date.now() - quietSince < 1500 && relinks() <= 40; await sleep(20)) {
    if (!(await cluster.read(builder)).imagePullSecrets?.length) continue;
    await cluster.admin.patch(builder, { imagePullSecrets: [] });
    quietSince = Date.now();
  }
  expect(relinks()).toBeGreaterThanOrEqual(20);
  expect(relinks()).toBeLessThanOrEqual(40);
  expect(await messages('regcred')).toContainEqual(
    expect.stringContaining('its link to ServiceAccount builder'),
  );
  expect((await statusOfCopy(cluster, 'tenant/regcred')).notes).toEqual([
    'not linked to ServiceAccount tenant/builder',
  ]);

  await cluster.admin.apply(secret('tenant/regcred'));
  await cluster.follows('tenant/regcred');
});
