import * as fc from 'fast-check';
import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { kubeletLookUp } from '../../src/core/credentials/kubelet-lookup.ts';
import { mergeAuthFiles } from '../../src/features/rotation/merge.ts';
import { compareWithSource } from '../../src/features/search/old-credentials.ts';
import { keysKeepingOldPassword } from '../../src/features/rotation/kept-keys.ts';
import { authEntries, authFile, base64 } from '../support/fixtures.js';
import { AWKWARD_KEYS, forAll } from '../support/seeded.js';

const entries = (logins) => entriesIn(parseAuthFile(authFile(logins)));
const merge = (stored, incoming, remove = []) => mergeAuthFiles(stored, incoming, remove, 'dockerconfigjson');

describe('a merge', () => {
  const KEPT = { 'kept.example.com': { username: 'a', password: 'b', email: null } };
  const stored = JSON.stringify(
    { auths: authEntries({ ...KEPT, 'quay.io': { auth: base64('a:old'), email: 'e' } }), credsStore: 'x' },
    null,
    2,
  );

  test('sets entries, and keeps every other entry and field', () => {
    expect(JSON.parse(merge(stored, authFile({ 'quay.io': 'a:new', 'new.example.com': 'a:b' })))).toEqual({
      auths: authEntries({ ...KEPT, 'quay.io': 'a:new', 'new.example.com': 'a:b' }),
      credsStore: 'x',
    });
  });

  test('takes either layout, and no setting of the file', () => {
    const logins = authEntries({ 'quay.io': 'a:new' });
    expect(merge(stored, JSON.stringify(logins))).toBe(
      merge(stored, JSON.stringify({ auths: logins, HttpHeaders: {} })),
    );
  });

  test('changes no byte for a login that only lacks the email', () => {
    expect(merge(stored, authFile({ 'quay.io': 'a:old' }))).toBe(stored);
  });

  test('reads the stored secret as nodes do, repeated keys included', () => {
    const repeated = `{"Auths":${JSON.stringify(authEntries({ 'a.test': 'a:a' }))},"auths":${JSON.stringify(authEntries({ 'b.test': 'b:b' }))}}`;
    expect(merge(repeated, undefined, ['b.test'])).toBe(authFile({ 'a.test': 'a:a' }));
  });

  test.each([
    [stored, authFile({ 'quay.io': {} }), [], 'the entry "quay.io" is empty'],
    [stored, '{"auths":{},"quay.io":{"auth":"YTpi"}}', [], 'stands outside "auths"'],
    [stored, '{"auths":{}}', [], 'no entries'],
    [stored, 'hunter2', [], 'not an auth file'],
    [stored, undefined, ['quay.oi'], 'no key "quay.oi"'],
    [stored, authFile({ 'quay.io': 'a:b' }), ['quay.io'], 'both in the file and to be removed'],
    ['{"auths":[]}', authFile({ 'quay.io': 'a:b' }), [], '--replace'],
  ])('is refused: %#', (old, incoming, remove, reason) => {
    expect(() => merge(old, incoming, remove)).toThrow(reason);
  });

  test('gives each key the later login, whatever the keys are', () => {
    const logins = fc.array(
      fc.tuple(fc.constantFrom('a.test', 'b.test', '1', ...AWKWARD_KEYS), fc.constantFrom('a:1', 'a:2')),
      { minLength: 1 },
    );
    const file = (pairs) => authFile(Object.fromEntries(pairs));
    return forAll([logins, logins], (old, incoming) => {
      const merged = entriesIn(parseAuthFile(merge(file(old), file(incoming))));
      expect(new Map([...merged].map(([key, { credential }]) => [key, atob(credential.auth)]))).toEqual(
        new Map([...old, ...incoming]),
      );
    });
  });
});

test('a narrower key that keeps the old password is named', () => {
  const before = { 'quay.io': 'a:old', 'quay.io/acme': 'a:old', 'quay.io/other': 'b:own' };
  expect(
    keysKeepingOldPassword({ name: 's' }, entries(before), entries({ ...before, 'quay.io': 'a:new' })),
  ).toMatchObject([
    { code: 'old-password-kept', message: expect.stringContaining('the narrower key quay.io/acme') },
  ]);
});

test('a credential is retired when its key has another, or is gone, and not when it is spelt anew', () => {
  const old = entries({ 'a.test': 'a:1', 'b.test': 'b:1', 'c.test': 'c:1', 'https://d.test': 'd:1' });
  const { retired, current } = compareWithSource(
    old,
    entries({ 'a.test': 'a:2', 'c.test': 'c:1', 'd.test': 'd:1' }),
  );
  expect([retired.map(({ key }) => key), current]).toEqual([
    ['a.test', 'b.test'],
    ['c.test', 'https://d.test'],
  ]);
});

// After the cases in Kubernetes' own pkg/credentialprovider/keyring_test.go.
test.each([
  ['*.kubernetes.io', 'prefix.kubernetes.io/a', true],
  ['*.io', 'prefix.kubernetes.io/a', false],
  ['prefix*.kubernetes.io', 'prefix1.kubernetes.io/a', true],
  ['https://prefix.kubernetes.io:1111/bar', 'prefix.kubernetes.io:1111/bar/foo', true],
  ['prefix.kubernetes.io:1111', 'prefix.kubernetes.io/a', false],
  ['quay.io/ac', 'quay.io/acme/app', true],
  ['quay.io/', 'quay.io/acme/app', true],
  ['https://quay.io/v2/', 'quay.io/acme/app', true],
  ['https://index.docker.io/v1/', 'docker.io/library/busybox', true],
  ['https://index.docker.io/v1/', 'quay.io/acme/app', false],
])('for a kubelet, the key %s matches %s: %s', (key, repository, matches) => {
  expect(kubeletLookUp(entries({ [key]: { username: 'a', password: 'b' } }), repository).length > 0).toBe(
    matches,
  );
});
