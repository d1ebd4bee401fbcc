const entry = (more) => ({ name: 'regcred', namespaces: ['ci'], registries: ['*'], ...more });
const selecting = (namespaceSelector, more) => entry({ namespaces: undefined, namespaceSelector, ...more });
const expression = (key, operator, values) => ({ matchExpressions: [{ key, operator, values }] });
const team = (name) => selecting({ matchLabels: { team: name } });

/** Lists of dependents, and what the refusal says. */
export const REFUSED = [
  [[entry({ name: 'pull-secret', namespaces: ['openshift-config'] })], 'targets the source'],
  [[entry({ name: 'pull-secret', namespaces: ['openshift-machine-api'] })], 'overlaps the built-in copy'],
  [
    [entry({ name: 'global-pull-secret-copy', namespaces: ['openshift-machine-config-operator'] })],
    'overlaps a copy that OpenShift keeps',
  ],
  [[entry({ name: 'pullguard-tls' })], 'keeps for its own secrets'],
  [[entry(), entry({ namespaces: ['other', 'ci'] })], 'dependents[1] (regcred) overlaps dependents[0]'],
  [[entry(), team('a')], 'overlaps dependents[0]'],
  [[team('a'), entry()], 'overlaps dependents[0]'],
  [[entry({ name: 'other' }), entry(), entry()], 'dependents[2] (regcred) overlaps dependents[1]'],
  [[team('a'), selecting({ matchLabels: { tier: 'x' } })], 'overlaps dependents[0]'],
  [[selecting({})], 'empty or only negative'],
  [[selecting(expression('team', 'NotIn', ['a']))], 'empty or only negative'],
  [[selecting(expression('team', 'DoesNotExist'))], 'empty or only negative'],
  [[selecting(expression('kubernetes.io/metadata.name', 'Exists'))], 'empty or only negative'],
  [[{ ...team('a'), name: 'global-pull-secret-copy' }], "would grant writing OpenShift's own secret"],
  [[entry({ serviceAccounts: ['*', 'default'] })], 'lists "*" beside other serviceAccounts'],
  [[entry({ namespaces: undefined })], 'needs either namespaces or namespaceSelector'],
  [[{ ...team('a'), namespaces: ['ci'] }], 'needs either namespaces or namespaceSelector'],
  [[entry({ registries: ['*', 'quay.io'] })], 'lists "*" beside other registries'],
  [[entry({ mergeWith: [{ namespace: 'ci', name: 'regcred' }] })], 'which is the source or a copy of it'],
  [[entry({ registries: undefined })], 'needs registries or mergeWith'],
  [[entry({ registries: ['https://quay.io'] })], 'registries'],
  [[entry({ adpot: true })], 'adpot'],
];

export const ACCEPTED = [
  [entry(), entry({ namespaces: ['other'] })],
  [team('a'), team('b')],
  [team('a'), entry({ name: 'other' }), selecting({ matchLabels: { team: 'a' } }, { name: 'third' })],
  [selecting(expression('team', 'Exists'))],
  [entry({ name: 'pull-secret' })],
  [entry({ serviceAccounts: ['*'] })],
  [entry({ registries: undefined, mergeWith: [{ namespace: 'ci', name: 'token' }] })],
];
