/** What the commands make of the installed pullguard, wherever and however it is. */
import { dirname } from 'node:path';
import { startImageService } from '../../lab/machines.ts';
import { CHART } from '../../lab/lab.ts';
import { tool } from '../../lab/tools.ts';
import { authFile, namespace, object, SAMPLE_LOGINS, secret } from '../support/fixtures.js';
import { eventually, must, sampleCluster, useLab } from '../support/lab.js';
import { adminShell, run, runFix } from '../support/programs.js';
import { readerKubeconfig } from '../support/users.js';

const REGCRED = { name: 'regcred', namespaces: ['ci'], registries: ['*'] };
const seed = [...sampleCluster(), namespace('ci'), namespace('team-a')];
const VALUES = object('v1', 'ConfigMap', 'pullguard/pullguard');
const ROTATE = 'rotate new.json --no-verify';
const SWITCH_OFF = (where) =>
  `oc delete validatingwebhookconfiguration,mutatingwebhookconfiguration pullguard --ignore-not-found && oc -n ${where} delete deployment pullguard`;

const CREATED_BY_US = {
  annotations: { 'pullguard.dev/created-as': 'ci/regcred' },
  labels: { 'app.kubernetes.io/managed-by': 'pullguard' },
};
const theirs = { openshift: false, pullSecret: { source: { namespace: 'team-a', name: 'mine' } } };
const TENANTS_OWN = [
  secret('team-a/mine', { 'quay.io': 'a:b' }),
  object('v1', 'ConfigMap', 'team-a/pullguard', { data: { 'values.json': JSON.stringify(theirs) } }),
];

function commandsOn(cluster, files) {
  const { sh } = adminShell(cluster, {
    'new.json': authFile({ 'quay.io': `release:${Math.random()}` }),
    ...files,
  });
  const json = async (args) => {
    const { code, stdout, stderr } = await sh(`pullguard ${args} -o json`);
    return { code, stderr, ...JSON.parse(stdout) };
  };
  return { sh, json };
}

describe('while it runs', () => {
  const cluster = useLab({ values: { dependents: [REGCRED] }, seed });
  const json = (args, files) => commandsOn(cluster, files).json(args);
  const withValues = async (edit, work) => {
    const { data } = await cluster.read(VALUES);
    await cluster.editValues(edit);
    await work().finally(() => cluster.admin.patch(VALUES, { data }));
  };
  beforeAll(async () => {
    await startImageService(cluster.lab, 'service');
    await eventually(async () => expect(await json('status')).toMatchObject({ code: 0 }), 15_000);
  });

  test("another namespace is named as a mistake, and a tenant's ConfigMap there is not believed", async () => {
    await cluster.given(...TENANTS_OWN);
    const stderr = expect.stringContaining(
      'installed in the namespace pullguard, so --namespace team-a is ignored',
    );
    expect(await json('status -n team-a')).toMatchObject({ code: 0, stderr, leftBehind: [] });
    expect(await json(`${ROTATE} --dry-run -n team-a`)).toMatchObject({
      stderr,
      impact: { dependents: expect.arrayContaining(['ci/regcred']) },
    });
    expect(await json('audit -n team-a')).toMatchObject({ code: 0, stderr, notRead: [] });
  });

  test('keys from a later chart are ignored, with a warning', () =>
    withValues(
      (values) => ({ ...values, restartsPerHour: 60, bareMetal: { ...values.bareMetal, later: true } }),
      async () => {
        const stderr = expect.stringMatching(/ignores .* restartsPerHour\n.*ignores .* bareMetal.later/);
        expect(await json('status')).toMatchObject({ code: 0, stderr });
        expect(await json(`${ROTATE} --dry-run`)).toMatchObject({ code: 0, stderr, findings: [] });
      },
    ));

  test.each([
    [
      'an entry',
      (values) => ({ ...values, dependents: [{ ...REGCRED, later: true }] }),
      'the dependent regcred',
    ],
    ['a mode', (values) => ({ ...values, pullSecret: { mode: 'later' } }), 'pullSecret.mode'],
    ['an annotation', (values) => ({ ...values, podAnnotations: { 'example.com/a': 1 } }), 'must be string'],
  ])(
    'if it cannot read %s, status cannot tell and offers to delete nothing, and rotate goes on',
    (_, edit, words) =>
      withValues(edit, async () => {
        const reason = expect.stringContaining(words);
        expect(await json('status')).toMatchObject({ code: 2, reason, leftBehind: [] });
        expect(await json(`${ROTATE} --dry-run`)).toMatchObject({
          code: 0,
          findings: [{ code: 'not-checked', message: reason }],
        });
      }),
  );

  test('values that do not say what the source is stop rotate, until it is given others', () =>
    withValues(
      () => '{"dependents": [',
      async () => {
        const reason = expect.stringContaining('not valid YAML or JSON');
        expect(await json('status')).toMatchObject({ code: 2, reason, leftBehind: [] });
        expect(await json(`${ROTATE} --dry-run`)).toMatchObject({ code: 2, reason });
        expect(await json(`${ROTATE} --dry-run --values /dev/null`)).toMatchObject({ code: 0 });
      },
    ));

  test('a later key in the source does not send rotate to another secret', () =>
    withValues(
      (values) => ({
        ...values,
        openshift: false,
        pullSecret: { source: { namespace: 'team-a', name: 'elsewhere', later: true } },
      }),
      async () => {
        const reason = expect.stringContaining('secret team-a/elsewhere does not exist');
        expect(await json(`${ROTATE} --dry-run`)).toMatchObject({ code: 2, reason });
      },
    ));

  test('values that are only being tried leave no live copy behind', async () => {
    expect(await json('status --values other.yaml', { 'other.yaml': 'dependents: []' })).toMatchObject({
      leftBehind: [],
      wouldChange: ['stop keeping secret ci/regcred'],
    });
  });

  test("status's dry run is in neither the audit log nor the metrics", async () => {
    const decisions = async () => [
      cluster.log({ type: 'decision' }),
      await cluster.probe('/metrics').then(({ text }) => text.match(/^pullguard_decisions_total.*/gm)),
    ];
    const before = await decisions();
    expect(await json('status')).toMatchObject({ webhook: { reached: true } });
    expect(await decisions()).toEqual(before);
  });

  test('the label of that dry run gets no content past the rules', async () => {
    const bad = secret('openshift-config/pull-secret', '{"auths":[]}');
    const patch = { metadata: { labels: { 'pullguard.dev/self-test': '' } }, data: bad.data };
    expect(await cluster.admin.patch(bad, patch, { dryRun: true })).toMatchObject({ status: 403 });
  });
});

describe('when it is not installed', () => {
  const cluster = useLab({ values: null, seed });

  test("a tenant's ConfigMap does not choose the secret that rotate writes to", async () => {
    await cluster.given(...TENANTS_OWN);
    const { sh, json } = commandsOn(cluster);
    expect((await json('status -n team-a')).webhook.state).toBe('absent');
    const { stdout } = await sh(`pullguard ${ROTATE} --dry-run -n team-a`);
    expect(stdout).toMatch(/^secret openshift-config\/pull-secret /);
  });

  test('status lists the copies that it left, and offers to delete none', async () => {
    await cluster.given(secret('ci/regcred', SAMPLE_LOGINS, { metadata: CREATED_BY_US }));
    const { stdout } = await commandsOn(cluster).sh('pullguard status');
    expect(stdout).toContain('ci/regcred: pullguard no longer keeps it');
    expect(stdout).not.toContain('delete secret');
  });
});

describe('under another name, in another namespace', () => {
  const cluster = useLab({ values: null, seed });
  const json = (args, files) => commandsOn(cluster, files).json(args);
  const helm = async (...args) => {
    const env = { KUBECONFIG: cluster.lab.plane.kubeconfig };
    expect(await run(tool('helm'), [...args, '-n', 'team-a'], { env })).toMatchObject({ code: 0 });
  };
  const install = (values) =>
    helm(
      'install',
      'guard',
      CHART,
      ...Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`),
    );
  const switchOff = async () =>
    expect(await commandsOn(cluster).sh(SWITCH_OFF('team-a'))).toMatchObject({ code: 0 });
  afterEach(async () => {
    await helm('uninstall', 'guard');
    must(await cluster.rotate({}));
  });

  test('every command says that it is switched off, and the printed fix switches it on', async () => {
    await install({ dependents: [REGCRED] });
    await switchOff();
    await cluster.admin.apply(secret('ci/regcred', SAMPLE_LOGINS, { metadata: CREATED_BY_US }));
    const { sh, json } = commandsOn(cluster);

    expect((await sh(`pullguard ${ROTATE} --yes --backup old.json`)).stdout).toMatch(
      /pullguard is switched off, so none[^]*ci\/regcred/,
    );
    const { holders } = await json('trace old.json');
    expect(holders.find(({ name }) => name === 'ci/regcred').fix).toContain('pullguard is switched off');
    const values = object('v1', 'ConfigMap', 'team-a/pullguard');
    const { data } = await cluster.read(values);
    const later = { ...JSON.parse(data['values.json']), dependents: [{ ...REGCRED, later: true }] };
    must(await cluster.admin.patch(values, { data: { 'values.json': JSON.stringify(later) } }));
    expect((await json('trace old.json')).holders).toContainEqual(
      expect.objectContaining({ name: 'ci/regcred', state: 'ours' }),
    );
    must(await cluster.admin.patch(values, { data }));
    expect(await json('status')).toMatchObject({
      code: 1,
      webhook: { state: 'switched off', namespace: 'team-a' },
      leftBehind: [],
    });

    const [, fix] = /switched off .*\n +fix: (.*)/.exec((await sh('pullguard status')).stdout);
    await runFix(cluster, `PATH="${dirname(tool('helm'))}:$PATH"; ${fix}`);
    expect((await json('status')).webhook.state).toBe('running');
  });

  test.each(['validating', 'mutating'])(
    'a deleted %s webhook is noticed, and the fix puts it back',
    async (kind) => {
      await install({});
      const { sh } = commandsOn(cluster);
      await sh(`oc delete ${kind}webhookconfiguration pullguard`);
      const [, fix] = /admission is off.*\n +fix: (.*)/.exec((await sh('pullguard status')).stdout);
      await runFix(cluster, `PATH="${dirname(tool('helm'))}:$PATH"; ${fix}`);
      expect((await sh('pullguard status')).stdout).not.toContain('admission is off');
    },
  );

  test('with its values deleted, rotate does not guess the source', async () => {
    await install({ openshift: false, 'pullSecret.source': { namespace: 'ci', name: 'source' } });
    must(await cluster.admin.delete(object('v1', 'ConfigMap', 'team-a/pullguard')));
    expect(await json(`${ROTATE} --yes`)).toMatchObject({
      code: 2,
      reason: expect.stringContaining('--values'),
    });
  });

  test('it is found with neither a webhook nor a right in the whole cluster', async () => {
    await install({ openshift: false, 'tls.mode': 'service-ca', 'machinePools.namespaces': ['ci'] });
    expect((await json('status')).webhook).toMatchObject({ state: 'running', namespace: 'team-a' });
  });

  test('someone who may not see where it is cannot tell, until they say', async () => {
    await install({ dependents: [REGCRED] });
    await switchOff();
    const kubeconfig = await readerKubeconfig(cluster, { except: 'clusterrolebindings' });
    expect((await json(`status --kubeconfig ${kubeconfig}`)).notChecked).toContainEqual(
      expect.stringContaining('no telling where pullguard is'),
    );
    expect((await json(`status --kubeconfig ${kubeconfig} -n team-a`)).webhook.state).toBe('switched off');

    const other = { ...object('v1', 'ConfigMap', 'pullguard/pullguard'), data: { 'values.json': '{}' } };
    await cluster.given(namespace('pullguard'), other);
    expect((await json(`status --kubeconfig ${kubeconfig} -n team-a`)).webhook.namespace).toBe('team-a');
    must(await cluster.admin.delete(other));
  });
});
