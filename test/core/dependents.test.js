import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { problemFindings } from '../../src/features/dependents/core/problems.ts';
import { narrow } from '../../src/features/dependents/core/narrow.ts';
import { takeTurn, waitFor } from '../../src/features/dependents/core/turns.ts';
import { render } from '../../src/features/dependents/core/render.ts';
import { selects } from '../../src/core/selector.ts';
import { summarise } from '../../src/core/findings.ts';
import { GLOBAL_SECRET } from '../../src/core/names.ts';
import { Contention } from '../../src/runtime/contention.ts';
import { PendingWrites } from '../../src/features/dependents/core/pending-write.ts';
import { authFile, base64, globalSecret } from '../support/fixtures.js';

// prettier-ignore
test.each([
  ['a host is narrowed to the prefix', { 'quay.io': 'host:x' }, ['quay.io/acme'], { 'quay.io/acme': 'host' }],
  ['the nearest key is the one narrowed', { 'quay.io': 'host:x', 'quay.io/acme': 'team:x' }, ['quay.io/acme/app'], { 'quay.io/acme/app': 'team' }],
  ['keys below stay, and siblings go', { 'quay.io/acme/app': 'app:x', 'quay.io/acme2': 'other:x' }, ['quay.io/acme'], { 'quay.io/acme/app': 'app' }],
  ['another port is another registry', { 'quay.io:443': 'port:x' }, ['quay.io'], {}],
  ["Docker Hub's old key counts", { 'https://index.docker.io/v1/': 'hub:x' }, ['docker.io/acme'], { 'docker.io/acme': 'hub' }],
  ["a path after a scheme is no sibling's", { 'https://host.test/billing': 'billing:x', 'https://host.test/shop': 'shop:x' }, ['host.test/shop'], { 'host.test/shop': 'shop' }],
  ['nor is it where there is no other', { 'https://host.test/billing': 'billing:x' }, ['host.test/shop'], {}],
  ['it wins over the host', { 'host.test': 'host:x', 'https://host.test/shop/': 'shop:x' }, ['host.test/shop/web'], { 'host.test/shop/web': 'shop' }],
  ['the whole host gets both', { 'https://host.test/billing': 'billing:x', 'https://host.test/shop': 'shop:x' }, ['host.test'], { 'host.test/billing': 'billing', 'host.test/shop': 'shop' }],
  ["a host's only key serves all of it, as on a node", { 'https://host.test/artifactory': 'only:x' }, ['host.test'], { 'host.test': 'only' }],
  ['two spellings are both tried', { 'h.test': 'old:x', 'https://h.test': 'new:x' }, ['h.test/team'], { 'h.test/team': 'old', 'https://h.test/team': 'new' }],
  ["the API's version is no path", { 'https://host.test/v2': 'host:x' }, ['host.test/shop'], { 'host.test/shop': 'host' }],
  ['a wildcard is narrowed to the host', { '*.jfrog.test': 'any:x', '*.jfrog.test/shop': 'shop:x' }, ['acme.jfrog.test'], { 'acme.jfrog.test': 'any', 'acme.jfrog.test/shop': 'shop' }],
  ['the host itself comes before a wildcard', { '*.jfrog.test': 'any:x', 'acme.jfrog.test': 'acme:x' }, ['acme.jfrog.test'], { 'acme.jfrog.test': 'acme', 'https://acme.jfrog.test': 'any' }],
  ['half a segment is a sibling, though the kubelet would try it', { 'quay.io/shop': 'shop:x' }, ['quay.io/shop-admin'], {}],
  ['unless it ends as a prefix does', { 'quay.io/shop-': 'shop:x' }, ['quay.io/shop-admin'], { 'quay.io/shop-admin': 'shop' }],
  ['an empty entry hides nothing from a pod', { 'a.ex.test': {}, '*.ex.test': 'any:x' }, ['a.ex.test'], { 'a.ex.test': 'any' }],
  ['no key is added for a login that is there', { 'h.test': 'u:x', 'https://h.test/shop': 'u:x' }, ['h.test'], { 'h.test': 'u' }],
  ['a trailing slash stays as it is', { 'h.test/shop/': 'u:x' }, ['h.test/shop'], { 'h.test/shop/': 'u' }],
])('%s', (_, logins, prefixes, expected) => {
  const kept = narrow(entriesIn(parseAuthFile(authFile(logins))), prefixes);
  expect(Object.fromEntries([...kept].map(([key, { credential }]) => [key, credential.username]))).toEqual(expected);
});

test('the same credentials render alike, however the source is written', () => {
  const dependent = {
    format: 'dockerconfigjson',
    registries: ['a.test', 'b.test'],
    mergeWith: [],
    source: GLOBAL_SECRET,
  };
  const sources = [
    { 'a.test': 'a:x', 'b.test': 'b:x' },
    { 'c.test': 'c:x', 'b.test': 'b:x', 'a.test': 'a:x' },
  ];
  for (const source of sources) {
    expect(render(dependent, globalSecret(source), []).content).toBe(base64(authFile(sources[0])));
  }
});

describe('contention', () => {
  const MINUTE = 60_000;
  function repaired(times, everyMs, account) {
    const contention = new Contention();
    for (let count = 0; count < times; count++) contention.noteRepair('a/b', count * everyMs, account);
    return contention;
  }

  test.each([
    [19, 0, 0],
    [20, 0, 30_000],
    [100, 4000, 0],
  ])('%i repairs %i ms apart bring a pause of %i ms', (times, everyMs, pauseMs) => {
    expect(repaired(times, everyMs).pauseLeft('a/b', (times - 1) * everyMs)).toBe(pauseMs);
  });

  test('a fight that goes on doubles the pause up to ten minutes, and a quiet minute ends it', () => {
    const contention = repaired(20, 0);
    const pauses = [];
    let now = 0;
    for (let round = 0; round < 7; round++) {
      pauses.push(contention.pauseLeft('a/b', now) / MINUTE);
      now += pauses.at(-1) * MINUTE;
      contention.noteRepair('a/b', now);
    }
    expect(pauses).toEqual([0.5, 1, 2, 4, 8, 10, 10]);
    contention.noteRepair('a/b', now + 11 * MINUTE);
    expect(contention.pauseLeft('a/b', now + 11 * MINUTE)).toBe(0);
  });

  test('a fight over one link pauses neither the content nor another link, and can be forgotten', () => {
    const contention = repaired(20, 0, 'builder');
    const pauses = () =>
      ['builder', 'default', undefined].map((account) => contention.pauseLeft('a/b', 0, account));
    expect(pauses()).toEqual([30_000, 0, 0]);
    contention.forget('a/b');
    expect(pauses()).toEqual([0, 0, 0]);
  });
});

test('a stamp is timed from when it was first seen, and only once', () => {
  const pending = new PendingWrites();
  expect([1000, 4000, 5000, 9000].map((now) => pending.graceLeft('a', now))).toEqual([4000, 1000, 0, 0]);
  expect(pending.graceLeft('b', 9000)).toBe(4000);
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

test('twenty restarts go at once and the rest in their turns, which serve once and lapse', () => {
  const turns = new Map();
  const take = (key, after, now) => (
    takeTurn(turns, key, after, 60, now),
    waitFor(turns.get(key), after, now)
  );
  const waits = Array.from({ length: 23 }, (_, index) => take(`w${index}`, 0, 1e6));
  expect(waits).toEqual([...Array(20).fill(0), 1000, 2000, 3000]);
  expect([take('w22', 0, 1e6 + 500), take('w0', 1, 1e6 + 500)]).toEqual([2500, 3500]);
  expect([waitFor(turns.get('w22'), 0, 2e6), take('w22', 0, 2e6), turns.size]).toEqual([undefined, 0, 1]);
});
