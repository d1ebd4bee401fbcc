import { parseValues } from '../../src/core/values/parse.ts';
import { asText, render, template } from './render.js';

const source = { namespace: 'infra', name: 'registry' };
const entry = (more) => ({ name: 'regcred', namespaces: ['ci'], registries: ['*'], ...more });
const plain = (...dependents) => ({ openshift: false, pullSecret: { source }, dependents });
const tokenOnly = entry({ registries: undefined, mergeWith: [{ namespace: 'ci', name: 'token' }] });
const rulesIn = (chart, namespace) =>
  chart.all.find(({ kind, metadata }) => kind === 'Role' && metadata.namespace === namespace).rules;

test("a source of the admin's choice is read and guarded, and nothing of OpenShift's is asked for", async () => {
  const chart = await render(plain(entry()));
  expect(JSON.stringify(chart.all.filter(({ kind }) => kind !== 'ConfigMap'))).not.toMatch(
    /openshift|metal3|"MutatingWebhookConfiguration/,
  );
  expect(rulesIn(chart, 'infra')).toEqual([
    { apiGroups: [''], resources: ['secrets'], resourceNames: ['registry'], verbs: ['get', 'list', 'watch'] },
  ]);
  expect(chart('ValidatingWebhookConfiguration').webhooks).toMatchObject([
    {
      failurePolicy: 'Ignore',
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'infra' } },
      matchConditions: [{ expression: expect.stringContaining("== 'registry'") }],
    },
    { name: 'self-test.pullguard.dev' },
  ]);
  expect(chart('NetworkPolicy').spec.ingress).toContainEqual({ ports: [{ port: 9443 }] });
});

test('a dependent of mergeWith alone needs no source, and no webhook', async () => {
  const chart = await render({ openshift: false, dependents: [tokenOnly] });
  expect(chart('ValidatingWebhookConfiguration')).toBeUndefined();
  expect(rulesIn(chart, 'ci').flatMap(({ resourceNames }) => resourceNames)).toEqual(['regcred', 'token']);
  expect(chart('ClusterRole').rules).toContainEqual(expect.objectContaining({ resources: ['events'] }));
});

test.each([
  ['pullSecret.source is only for openshift: false', { pullSecret: { source } }],
  ['dependents need a source: set pullSecret.source', { openshift: false, dependents: [entry()] }],
  ['needs registries or mergeWith', plain(entry({ registries: [] }))],
  ['targets the source, infra/registry', plain(entry({ name: 'registry', namespaces: ['infra'] }))],
  ['merges with infra/registry', plain(entry({ mergeWith: [source] }))],
  [
    'cannot use a namespaceSelector with the name registry',
    {
      ...plain(
        entry({ name: 'registry', namespaces: undefined, namespaceSelector: { matchLabels: { a: 'b' } } }),
      ),
      admissionPolicy: { enabled: false },
    },
  ],
])('Helm and the server both refuse: %s', async (reason, values) => {
  expect(await template(values)).toMatchObject({ code: 1, stderr: expect.stringContaining(reason) });
  expect(() => parseValues(asText(values), 'values')).toThrow(reason);
});

test.each([
  [{}, 'system-cluster-critical'],
  [{ priorityClassName: '' }, undefined],
  [{ priorityClassName: null }, undefined],
  [{ openshift: false }, undefined],
  [{ openshift: false, priorityClassName: 'system-cluster-critical' }, 'system-cluster-critical'],
])('with %j the priority class is %s', async (values, expected) => {
  expect((await render(values))('Deployment').spec.template.spec.priorityClassName).toBe(expected);
});
