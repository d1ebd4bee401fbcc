import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { problemFindings } from '../../src/features/dependents/core/problems.ts';
import { narrow, render } from '../../src/features/dependents/core/render.ts';
import { selects } from '../../src/core/selector.ts';
import { summarise } from '../../src/core/findings.ts';
import { authFile, globalSecret, secret } from '../support/fixtures.js';

// prettier-ignore
test.each([
  ['a host is narrowed to the prefix', { 'quay.io': 'host:x' }, ['quay.io/acme'], { 'quay.io/acme': 'host' }],
  ['the nearest key is the one narrowed', { 'quay.io': 'host:x', 'quay.io/acme': 'team:x' }, ['quay.io/acme/app'], { 'quay.io/acme/app': 'team' }],
  ['keys below stay, and siblings go', { 'quay.io/acme/app': 'app:x', 'quay.io/acme2': 'other:x' }, ['quay.io/acme'], { 'quay.io/acme/app': 'app' }],
  ['another port is another registry', { 'quay.io:443': 'port:x' }, ['quay.io'], {}],
  ["Docker Hub's old key counts", { 'https://index.docker.io/v1/': 'hub:x' }, ['docker.io/acme'], { 'docker.io/acme': 'hub' }],
])('%s', (_, logins, prefixes, expected) => {
  const kept = narrow(entriesIn(parseAuthFile(authFile(logins))), prefixes);
  expect(Object.fromEntries([...kept].map(([key, { credential }]) => [key, credential.username]))).toEqual(expected);
});

test('the same credentials render alike, however the source is written', () => {
  const dependent = { format: 'dockerconfigjson', registries: ['a.test', 'b.test'], mergeWith: [] };
  const [one, other] = [
    { 'a.test': 'a:x', 'b.test': 'b:x' },
    { 'c.test': 'c:x', 'b.test': 'b:x', 'a.test': 'a:x' },
  ];
  expect(render(dependent, globalSecret(one), [])).toEqual(render(dependent, globalSecret(other), []));
});

test('a merged secret that cannot be parsed holds the dependent as it is', () => {
  const dependent = { format: 'dockercfg', registries: ['*'], mergeWith: [{ namespace: 'a', name: 'b' }] };
  expect(render(dependent, globalSecret(), [secret('a/b', '{"auths":[]}')])).toEqual({
    problems: [expect.stringContaining('a/b cannot be parsed')],
  });
});

test.each([
  [{ key: 'team', operator: 'In', values: ['a', 'b'] }, true],
  [{ key: 'team', operator: 'NotIn', values: ['a'] }, false],
  [{ key: 'absent', operator: 'NotIn', values: ['a'] }, true],
  [{ key: 'constructor', operator: 'Exists' }, false],
  [{ key: 'team', operator: 'DoesNotExist' }, false],
])('the requirement %j is %s of team=a', (requirement, holds) => {
  expect(selects({ matchLabels: { team: 'a' }, matchExpressions: [requirement] }, { team: 'a' })).toBe(holds);
});

test("thousands of problems fit in the API server's 4 KiB of warnings, the rare one first and the rest counted", () => {
  const late = Array.from({ length: 5000 }, (_, index) => ({
    copy: { namespace: `team-${index}`, name: 'regcred' },
    trouble: 'pending',
  }));
  const warnings = problemFindings([
    ...late,
    { copy: { namespace: 'a', name: 'b' }, trouble: 'immutable' },
  ]).map(summarise);
  expect(warnings.join('').length).toBeLessThan(4096);
  expect(warnings[0]).toMatch(/dependent-immutable.*a\/b/);
  expect(warnings.join().match(/team-\d+/g).length + Number(/and (\d+) more/.exec(warnings.at(-1))[1])).toBe(
    5000,
  );
});
