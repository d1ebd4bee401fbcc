/** What pullguard cannot mend: each trouble raises an Event and a metric, and its printed fix clears it. */
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { settlePool } from '../../lab/machines.ts';
import { tool } from '../../lab/tools.ts';
import { AwsPool } from '../support/cluster-api.js';
import {
  base64,
  globalSecret,
  namespace,
  object,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import {
  crdsWithMachines,
  eventually,
  isOldest,
  must,
  review,
  sampleCluster,
  steadily,
  useLab,
} from '../support/lab.js';
import { otherWebhook } from '../support/other-webhook.js';
import { adminShell } from '../support/programs.js';

const cluster = useLab({
  crds: crdsWithMachines(),
  seed: [...sampleCluster(), namespace('ci'), namespace('capi'), workload('Deployment', 'ci/app')],
  values: {
    bareMetal: { enabled: false },
    machinePools: { namespaces: ['capi'], settleSeconds: 0 },
    dependents: [
      {
        name: 'regcred',
        namespaces: ['ci'],
        registries: ['*'],
        restart: [{ kind: 'Deployment', name: 'app' }],
      },
    ],
  },
});
function sh(command) {
  const shell = adminShell(cluster);
  symlinkSync(tool('helm'), join(shell.home, 'bin/helm'));
  return shell.sh(command);
}
const status = async () => JSON.parse((await sh('pullguard status -o json')).stdout);
const counts = (metric, count, ms = 10_000) =>
  eventually(async () => expect(Math.max(...(await cluster.metric(`pullguard_${metric}`)))).toBe(count), ms);
const settle = async (options) => settlePool(cluster, 'worker', await cluster.source(), options);

async function warning(name, reason, text = '') {
  let found;
  await eventually(async () => {
    found = (await cluster.events(name, reason)).find(({ message }) => message.includes(text));
    expect(found).toMatchObject({ type: 'Warning' });
  }, 10_000);
  return found;
}
const other = (kind) => object('admissionregistration.k8s.io/v1', `${kind}WebhookConfiguration`, 'other');
const runFixIn = async ({ message }) =>
  expect(await sh(/(?:oc|helm) .*$/.exec(message.split('Fix: ')[1])[0])).toMatchObject({ code: 0 });

test('a pool that is paused on an old credential, but not one that is only updating or only paused', async () => {
  await settle({ paused: true });
  await counts('stale_pools', 0);
  await settle();
  const old = await cluster.source();
  must(await cluster.rotate());
  await counts('stale_pools', 1);
  await steadily(async () => expect(await cluster.events('worker', 'PoolStale')).toEqual([]));
  await settlePool(cluster, 'worker', old, { paused: true });
  await runFixIn(await warning('worker', 'PoolStale', 'It is paused'));
  await settle();
  await counts('stale_pools', 0);
});

test('a deleted webhook configuration', async () => {
  must(
    await cluster.admin.delete(
      object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'pullguard'),
    ),
  );
  const event = await warning('pullguard', 'AdmissionOff');
  await counts('missing_webhook_configurations', 1);
  await runFixIn(event);
  await counts('missing_webhook_configurations', 0);
  await cluster.lab.ready();
});

test("a controller whose syncs are denied, but not a person's one try or a forged review", async () => {
  const broken = globalSecret({ 'other.example.com': 'a:b' });
  expect((await cluster.admin.patch(broken, { data: broken.data })).ok).toBe(false);
  const forged = review(
    { ...globalSecret(SAMPLE_LOGINS), metadata: { ...broken.metadata, uid: 'a-guess' } },
    broken,
  );
  forged.request.userInfo.username = 'system:serviceaccount:a:b';
  expect((await cluster.post(forged)).body.response.allowed).toBe(false);
  await steadily(async () => expect(await cluster.events('pull-secret', 'SyncDenied')).toEqual([]));

  const as = '--as=system:serviceaccount:eso:external-secrets --as-group=system:masters';
  await sh(
    `oc ${as} -n openshift-config patch secret pull-secret -p '${JSON.stringify({ data: broken.data })}'`,
  );
  const event = await warning('pull-secret', 'SyncDenied', 'eso:external-secrets');
  expect([event.message, event.involvedObject.uid]).toEqual([
    expect.stringContaining('[coverage-lost]'),
    undefined,
  ]);
  await counts('denied_syncs', 1);
  must(await cluster.rotate());
  await counts('denied_syncs', 0);
});

test('a token near the end of its life, but not a short-lived one that is new', async () => {
  const token = (hoursOld, hoursLeft) => {
    const [iat, exp] = [-hoursOld, hoursLeft].map((hours) => Math.round(Date.now() / 1000 + hours * 3600));
    return {
      'short.example.com': `robot:eyJhbGciOiJub25lIn0.${base64(JSON.stringify({ iat, exp })).replace(/=/g, '')}.c2ln`,
    };
  };
  must(await cluster.rotate(token(0, 1)));
  await steadily(async () => expect(await cluster.metric('pullguard_expiring_credentials')).toEqual([0, 0]));
  must(await cluster.rotate(token(24 * 360, 24 * 5)));
  await warning('pull-secret', 'CredentialExpiring', 'short.example.com');
  await counts('expiring_credentials', 1);
  must(await cluster.rotate(token(0, 24 * 365)));
  await counts('expiring_credentials', 0);
});

test('a restart and a roll that an immutable pullguard-state stops', async () => {
  const pool = await new AwsPool(cluster, 'workers', {}).start();
  try {
    await eventually(() => expect(cluster.log({ action: 'bootstrap-recorded' })).toHaveLength(1), 10_000);
    await eventually(async () => expect((await status()).restarts).toEqual([]));
    must(await cluster.admin.patch(secret('pullguard/pullguard-state'), { immutable: true }));
    expect((await sh('pullguard status')).stdout).toMatch(/immutable +secret pullguard\/pullguard-state/);
    must(await cluster.rotate());
    await pool.change('second');
    await warning('workers', 'WriteRefused', 'is immutable');
    const event = await warning('app', 'WriteRefused', 'is immutable');
    await counts('refused_writes', 2);
    expect(await status()).toMatchObject({ answer: 'no', restarts: [{ name: 'app', state: 'due' }] });
    await runFixIn(event);
    await counts('refused_writes', 0, 40_000);
    await eventually(() => expect(cluster.log({ action: 'pool-rolled' })).toHaveLength(1), 20_000);
    expect((await status()).restarts).toEqual([]);
  } finally {
    await pool.stop();
  }
}, 120_000);

test('a restart that a webhook denies', async () => {
  let allows = false;
  const answer = ({ kind }) => allows || kind.kind !== 'Deployment';
  const stop = await otherWebhook(cluster, answer, { workloads: ['deployments'] });
  must(await cluster.rotate());
  await settle();
  await warning('app', 'WriteRefused', 'The webhook other.example.com denies it');
  expect(await status()).toMatchObject({ answer: 'no', restarts: [{ state: 'due' }] });
  allows = true;
  await counts('refused_writes', 0, 40_000);
  await cluster.admin.delete(other('Validating'));
  stop();
}, 120_000);

test("a restart that pullguard's own policy denies, since a webhook adds to it", async () => {
  let adds = true;
  const patchFor = ({ kind }) =>
    adds &&
    kind.kind === 'Deployment' && [{ op: 'add', path: '/metadata/labels', value: { injected: 'yes' } }];
  const stop = await otherWebhook(cluster, () => true, { workloads: ['deployments'], patchFor });
  must(await cluster.rotate());
  await settle();
  // Kubernetes 1.25 has no such policy, and there the restart goes through.
  if (!isOldest) {
    await warning(
      'app',
      'WriteRefused',
      'have that webhook leave out the ServiceAccount pullguard/pullguard',
    );
    await counts('refused_writes', 1);
    expect(await status()).toMatchObject({ answer: 'no', restarts: [{ state: 'due' }] });
  }
  adds = false;
  await eventually(async () => expect((await status()).restarts).toEqual([]), 40_000);
  await counts('refused_writes', 0, 40_000);
  await cluster.admin.delete(other('Mutating'));
  stop();
}, 120_000);
