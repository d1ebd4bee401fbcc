import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { CHART } from '../../lab/lab.ts';
import { valuesTable } from '../../lab/values-table.ts';
import { Values } from '../../src/core/values/schema.ts';
import { parseValues } from '../../src/core/values/parse.ts';
import { ACCEPTED, REFUSED } from '../support/refused-values.js';
import { asText, render, template } from './render.js';

const policies = (chart) =>
  Object.fromEntries(
    chart('ValidatingWebhookConfiguration').webhooks.map(({ name, failurePolicy }) => [
      name.split('.')[0],
      failurePolicy,
    ]),
  );
const containerOf = (chart) => chart('Deployment').spec.template.spec.containers[0];
const { version: VERSION } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url)));
const EVERYTHING = {
  dependents: [
    { name: 'regcred', namespaceSelector: { matchLabels: { a: 'b' } }, registries: ['*'] },
    { name: 'x', namespaces: ['b', 'a', '123'], registries: ['*'] },
  ],
  machinePools: { namespaces: ['capi'] },
  metrics: { serviceMonitor: true, alerts: true },
};

test.each(REFUSED)('Helm and the server both refuse %j', async (dependents, reason) => {
  const { code, stderr } = await template({ dependents });
  expect([code, stderr]).toEqual([1, expect.stringContaining(reason)]);
  expect(() => parseValues(asText({ dependents }), 'values')).toThrow(reason);
});

test.each(ACCEPTED.map((dependents) => [dependents]))(
  'Helm and the server both accept %j',
  async (dependents) => {
    const given = (await render({ dependents }))('ConfigMap').data['values.json'];
    expect(parseValues(given, 'values').dependents).toMatchObject(JSON.parse(asText(dependents)));
  },
);

test("the server's defaults are the chart's", async () => {
  const fromChart = parseValues((await render())('ConfigMap').data['values.json'], 'values');
  expect(fromChart).toEqual({
    ...parseValues('', 'values'),
    tls: expect.objectContaining(parseValues('', 'values').tls),
  });
});

test('a bare off, which YAML reads as false, is the mode off, and an empty key is its default', async () => {
  const chart = await render('machineOSConfig:\n  mode: off\ndependents:\n');
  expect(parseValues(chart('ConfigMap').data['values.json'], 'values')).toMatchObject({
    machineOSConfig: { mode: 'off' },
    dependents: [],
  });
  expect(policies(chart)['machine-os-configs']).toBe('Ignore');
});

test('the output is deterministic, and holds no certificate', async () => {
  const [first, second] = await Promise.all([template(EVERYTHING), template(EVERYTHING)]);
  expect(first).toEqual({ ...second, code: 0 });
  expect(first.stdout).not.toMatch(/caBundle:|kind: Secret/);
});

test('only MachineOSConfig fails closed, and only where that can be narrowed', async () => {
  expect(policies(await render())).toEqual({
    'pull-secret': 'Ignore',
    'mirror-sets': 'Ignore',
    'build-secrets': 'Ignore',
    'machine-os-configs': 'Fail',
    hosts: 'Ignore',
    'self-test': 'Ignore',
  });
  expect(Object.values(policies(await render({ machineOSConfig: { mode: 'warn' } })))).not.toContain('Fail');
  expect(JSON.stringify((await render({}, '1.25.3')).all)).not.toMatch(
    /"Fail"|matchConditions|unhealthyPodEvictionPolicy/,
  );
});

test('no values grant a cluster-wide right to secrets that is not limited to a name', async () => {
  const rules = (await render(EVERYTHING))('ClusterRole').rules.filter(({ resources }) =>
    resources.includes('secrets'),
  );
  expect(rules.map(({ resourceNames }) => resourceNames)).toEqual([['regcred']]);
});

test("without OpenShift there is nothing of OpenShift's", async () => {
  const chart = await render({ openshift: false, machinePools: { namespaces: ['capi'] } });
  expect(JSON.stringify(chart.all.filter(({ kind }) => kind !== 'ConfigMap'))).not.toMatch(
    /openshift|metal3|WebhookConfiguration/,
  );
});

test('the pod can always be evicted, spreads softly, and fixes no UID', async () => {
  const affinity = {
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone' }] },
  };
  const chart = await render({
    image: { digest: `sha256:${'a'.repeat(64)}` },
    nodeSelector: { a: 'b' },
    affinity,
    imagePullSecrets: [{ name: 'pull' }],
  });
  const { replicas, template: pod } = chart('Deployment').spec;
  expect(chart('PodDisruptionBudget').spec).toMatchObject({
    maxUnavailable: replicas,
    unhealthyPodEvictionPolicy: 'AlwaysAllow',
  });
  expect(pod.spec).toMatchObject({
    priorityClassName: 'system-cluster-critical',
    topologySpreadConstraints: [{ whenUnsatisfiable: 'ScheduleAnyway' }],
    nodeSelector: { a: 'b' },
    affinity,
    imagePullSecrets: [{ name: 'pull' }],
    containers: [{ image: expect.stringMatching(/^[^:]+@sha256:a+$/) }],
  });
  expect(JSON.stringify(pod)).not.toMatch(/runAsUser|fsGroup/);
});

test("the NetworkPolicy lets in the API servers, their operator and a hosted cluster's agent", async () => {
  const [{ from }] = (await render())('NetworkPolicy').spec.ingress;
  expect(JSON.stringify(from)).toMatch(/host-network.*openshift-kube-apiserver-operator/);
  expect(from).toContainEqual({
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'kube-system' } },
    podSelector: { matchLabels: { app: 'konnectivity-agent' } },
  });
});

test("the NetworkPolicy gives the container's ports as numbers", async () => {
  const chart = await render();
  expect(chart('NetworkPolicy').spec.ingress.flatMap(({ ports }) => ports)).toEqual(
    containerOf(chart).ports.map(({ containerPort }) => ({ port: containerPort })),
  );
});

test.each([
  ['20270102', 'image: {tag: 20270102}', []],
  ['20270102150405', 'image: {tag: 20270102150405}', []],
  ['1.10', 'image: {tag: "1.10"}', []],
  ['1.10', '', ['--set=image.tag=1.10']],
  ['0123456', '', ['--set=image.tag=0123456']],
  ['20270102', '', ['--set=image.tag=20270102']],
  ['0', '', ['--set=image.tag=0']],
  [VERSION, 'image: {tag: null}', []],
])('the tag is %s with the values %j and the flags %j', async (tag, values, flags) => {
  expect(containerOf(await render(values, undefined, flags)).image).toBe(`localhost/pullguard:${tag}`);
});

test.each(['1.10', '1.0', '24.0', '2027.10', '1234e56', '12345678901234567890'])(
  'the unquoted tag %s, which YAML has changed, is refused',
  async (tag) => {
    expect(await template(`image: {tag: ${tag}}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('put it in quotes'),
    });
  },
);

test.each([
  ['1.29.9', {}, false],
  ['1.30.0', {}, true],
  ['1.30.0', { admissionPolicy: null }, true],
  ['1.30.0', { admissionPolicy: { enabled: false } }, false],
])('on Kubernetes %s with %j, the admission policy is there: %s', async (kubernetes, values, expected) => {
  const { all } = await render(values, kubernetes);
  expect(all.some(({ kind }) => kind.startsWith('ValidatingAdmissionPolicy'))).toBe(expected);
});

test('every alert says what to do, about a metric that exists', async () => {
  const source = ['server/metrics', 'runtime/recorder']
    .map((file) => readFileSync(new URL(`../../src/${file}.ts`, import.meta.url), 'utf8'))
    .join();
  const { rules } = (await render(EVERYTHING))('PrometheusRule').spec.groups[0];
  expect(rules).toHaveLength(11);
  for (const { expr, annotations } of rules) {
    expect(annotations.description).toMatch(/Run|Look|Delete/);
    for (const [, metric] of expr.matchAll(/pullguard_(\w+)/g)) expect(source).toContain(`'${metric}'`);
  }
});

test('cert-manager gets a Certificate for the Service, and injects from it', async () => {
  const chart = await render({
    tls: { mode: 'cert-manager', issuerRef: { name: 'mine', kind: 'ClusterIssuer' } },
  });
  expect(chart('Certificate').spec).toEqual({
    secretName: 'pullguard-cert-manager',
    dnsNames: ['pullguard.pullguard.svc'],
    issuerRef: { name: 'mine', kind: 'ClusterIssuer' },
  });
  expect(chart('MutatingWebhookConfiguration').metadata.annotations).toEqual({
    'cert-manager.io/inject-ca-from': 'pullguard/pullguard',
  });
});

test('the chart and the package have one version', () => {
  expect(load(readFileSync(`${CHART}/Chart.yaml`))).toMatchObject({ version: VERSION, appVersion: VERSION });
});

test('values.schema.json is what `make generate` writes', () => {
  expect(JSON.parse(readFileSync(`${CHART}/values.schema.json`))).toEqual(JSON.parse(JSON.stringify(Values)));
});

test("the README's table is what `make generate` writes", () => {
  const unpadded = (table) => table.replace(/ +/g, ' ').replace(/-+/g, '-');
  expect(unpadded(readFileSync(`${CHART}/README.md`, 'utf8'))).toContain(unpadded(valuesTable()));
});

test.each(['charts/pullguard/README.md', 'docs/install.md'])(
  'the values in %s can be installed',
  async (page) => {
    const examples = [...readFileSync(`${CHART}/../../${page}`, 'utf8').matchAll(/```yaml\n([^`]*)```/g)];
    expect(examples).not.toEqual([]);
    for (const [, values] of examples) await render(values);
  },
);

test('every value has a description', () => {
  const undescribed = ({ properties = {}, items }, path) => [
    ...Object.entries(properties).flatMap(([key, schema]) => [
      ...(schema.description ? [] : [`${path}.${key}`]),
      ...undescribed(schema, `${path}.${key}`),
    ]),
    ...(items ? undescribed(items, `${path}[]`) : []),
  ];
  expect(undescribed(Values, '')).toEqual([]);
});

test("the built-in copy's format cannot be chosen", async () => {
  const values = {
    dependents: [{ name: 'x', namespaces: ['ci'], registries: ['*'], format: 'machine-api' }],
  };
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringContaining('format') });
  expect(() => parseValues(asText(values), 'values')).toThrow('must be one of dockerconfigjson, dockercfg');
});

test('the pod of `helm test` is not taken for a replica', async () => {
  const chart = await render();
  expect(chart('Pod').metadata.labels).not.toMatchObject(chart('Service').spec.selector);
});

test('every object has the standard labels, and the selector stays as it was released', async () => {
  const chart = await render({ ...EVERYTHING, tls: { mode: 'cert-manager' } });
  for (const { metadata } of chart.all) {
    expect(metadata.labels).toMatchObject({
      'app.kubernetes.io/instance': 'pullguard',
      'app.kubernetes.io/version': VERSION,
      'app.kubernetes.io/managed-by': 'Helm',
      'helm.sh/chart': `pullguard-${VERSION}`,
    });
  }
  expect(chart('Deployment').spec.selector).toEqual({
    matchLabels: { 'app.kubernetes.io/name': 'pullguard' },
  });
});

describe('the webhook for new accounts', () => {
  const entry = (more) => ({ name: 'regcred', registries: ['*'], ...more });
  const namespaceSelector = { matchLabels: { team: 'yes' } };
  const hooksFor = async (...dependents) =>
    (await render({ dependents }))('MutatingWebhookConfiguration').webhooks.filter(({ name }) =>
      name.startsWith('accounts'),
    );

  test('exists only for the namespaces of entries that link, and fails open', async () => {
    const silent = entry({ name: 'other', namespaces: ['other'] });
    expect(await hooksFor(silent)).toEqual([]);
    const named = entry({ name: 'named', namespaces: ['ci'], serviceAccounts: ['default'] });
    expect(await hooksFor(silent, named, entry({ namespaceSelector, serviceAccounts: ['*'] }))).toMatchObject(
      [
        { failurePolicy: 'Ignore', namespaceSelector: { matchExpressions: [{ values: ['ci'] }] } },
        { failurePolicy: 'Ignore', namespaceSelector },
      ],
    );
  });
});

test("a selector for the source's name is refused without the admission policy", async () => {
  const dependents = [
    { name: 'pull-secret', registries: ['*'], namespaceSelector: { matchLabels: { a: 'b' } } },
  ];
  const values = { dependents, admissionPolicy: { enabled: false } };
  const reason = 'which only the admission policy prevents';
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
  expect(() => parseValues(asText(values), 'values')).toThrow(reason);
  expect((await template({ dependents }, '1.29.0')).stderr).toContain(reason);
  expect(await template({ dependents }, '1.30.0')).toMatchObject({ code: 0 });
});
