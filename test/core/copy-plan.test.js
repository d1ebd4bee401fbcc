import { planCopy } from '../../src/features/dependents/copy-plan.ts';
import { dependentsOf } from '../../src/features/dependents/core/entry.ts';
import { parseValues } from '../../src/core/values/parse.ts';
import { authFile, base64, globalSecret, namespace, object, secret } from '../support/fixtures.js';

const [QUAY, OTHER, EXTRA] = [
  { 'quay.io': 'robot:new' },
  { 'other.test': 'user:pw' },
  { 'extra.test': 'extra:pw' },
];
const OLD_QUAY = { 'quay.io': 'robot:old' };
const GARBAGE = '{"auths":[]}';

const source = (content = { ...QUAY, ...OTHER }) =>
  globalSecret(content, { metadata: { resourceVersion: '7' } });
const extra = (content) => secret('ci/extra', content);
const ours = (content, annotations, more) =>
  secret('ci/regcred', content, {
    metadata: { annotations: { 'pullguard.dev/created-as': 'ci/regcred', ...annotations } },
    ...more,
  });
const stamped = (stamp) => ours(OLD_QUAY, { 'pullguard.dev/pending-write': stamp });
const LINKED = object('v1', 'ServiceAccount', 'ci/builder', {
  metadata: { annotations: { 'pullguard.dev/linked': 'regcred' } },
  imagePullSecrets: [{ name: 'regcred' }],
});

const MERGING = { mergeWith: [{ namespace: 'ci', name: 'extra' }] };
const LINKING = { serviceAccounts: ['builder'] };
const ELSEWHERE = { namespaces: undefined, namespaceSelector: { matchLabels: { team: 'yes' } } };

async function plan(entry, objects) {
  const values = { dependents: [{ name: 'regcred', namespaces: ['ci'], registries: ['quay.io'], ...entry }] };
  const find = (kind, key) =>
    [namespace('ci'), ...objects].find(
      (each) =>
        each.kind === kind && each.metadata.name === key.name && each.metadata.namespace === key.namespace,
    );
  const ref = { namespace: 'ci', name: 'regcred' };
  const facts = { get: async ({ kind }, key) => find(kind, key) };
  const found = await planCopy(
    ref,
    find('Secret', ref),
    dependentsOf(parseValues(JSON.stringify(values), 'values')),
    facts,
  );
  const links = found.links.map(({ linked }) => (linked ? 'link' : 'unlink'));
  const words = [
    found.state,
    found.action,
    found.stamp && 'stamped',
    ...links,
    ...found.problems.map(({ trouble }) => `(${trouble})`),
  ];
  return { ...found, summary: words.filter(Boolean).join(' ') };
}

// prettier-ignore
test.each([
  ['a copy that matches', {}, [source(), ours(QUAY)], 'fresh'],
  ['a missing copy', LINKING, [source(), { ...LINKED, imagePullSecrets: [] }], 'missing write link', QUAY],
  ['an old copy', {}, [source(), ours(OLD_QUAY)], 'stale write', QUAY],
  ["someone else's secret", {}, [source(), secret('ci/regcred', OTHER)], 'foreign (foreign)'],
  ['an adopted secret', { adopt: true }, [source(), secret('ci/regcred', OLD_QUAY)], 'stale write', QUAY],
  ['an immutable copy that matches', {}, [source(), ours(QUAY, {}, { immutable: true })], 'fresh'],
  ['an immutable copy that holds too much', {}, [source(), ours({ ...QUAY, ...OTHER }, {}, { immutable: true })], 'immutable (immutable) (too-wide)'],
  ['a stamp that names the stored source', {}, [source(), stamped('7 2001-01-01T00:00:04.000Z')], 'stale write stamped', QUAY],
  ['a stamp that names an earlier source', {}, [source(), stamped('6 2001-01-01T00:00:04.000Z')], 'stale write', QUAY],
  ['a source that revokes the one registry', {}, [source(OTHER), ours(QUAY)], 'stale write (incomplete)', {}],
  ['a namespace that no longer matches', { ...ELSEWHERE, ...LINKING }, [ours(QUAY), LINKED], 'remove unlink'],
  ['a link that the values no longer cover', ELSEWHERE, [ours(QUAY, { 'pullguard.dev/linked': 'builder' })], 'empty', {}],
])('the plan for %s', async (_, entry, objects, summary, logins = undefined) => {
  expect(await plan(entry, objects)).toMatchObject({ summary, ...(logins && { toWrite: base64(authFile(logins)) }) });
});

// prettier-ignore
test.each([
  ['garbage', {}, [source(GARBAGE), ours(QUAY)], 'held (held)'],
  ['a source with no credential', { registries: ['*'] }, [source('{}'), ours(QUAY)], 'held (held)'],
  ['no source', {}, [ours(QUAY)], 'held (held)'],
  ['no source and no copy', LINKING, [LINKED], 'missing unlink (incomplete)'],
  ['garbage, and a copy that holds too much', {}, [source(GARBAGE), ours({ ...QUAY, ...OTHER })], 'held (held) (too-wide)'],
  ['no credential in the source or the copy', { registries: ['*'] }, [source({}), ours('{}')], 'stale write', {}],
  ['a copy that matches a source with no credential', { registries: ['*'] }, [source('{}'), ours('{}')], 'fresh'],
  ['a copy whose only credential is merged', MERGING, [source('{}'), extra(EXTRA), ours({ 'extra.test': 'extra:old' })], 'stale write', EXTRA],
  ['an unparseable merged secret', MERGING, [source(), extra(GARBAGE), ours({ ...EXTRA, ...QUAY })], 'held (incomplete)'],
  ['the same, after a rotation', MERGING, [source(), extra(GARBAGE), ours({ ...EXTRA, ...OLD_QUAY })], 'stale write (incomplete)', { ...EXTRA, ...QUAY }],
  ['the same, after narrowing', MERGING, [source(), extra(GARBAGE), ours({ ...EXTRA, ...OTHER, ...QUAY })], 'stale write (incomplete) (too-wide)', { ...EXTRA, ...QUAY }],
  ["the same, where it overrode the source's login", MERGING, [source(), extra(GARBAGE), ours({ 'quay.io': 'extra:pw' })], 'held (incomplete)'],
  ['mergeWith alone, whose secret is gone', { ...MERGING, registries: undefined }, [ours(EXTRA)], 'held (incomplete) (held)'],
])('with %s, no credential is lost and nothing has cause to restart', async (_, entry, objects, summary, logins = undefined) => {
  expect(await plan(entry, objects)).toMatchObject({ summary, content: undefined, ...(logins && { toWrite: base64(authFile(logins)) }) });
});
