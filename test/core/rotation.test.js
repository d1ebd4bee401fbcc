import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { kubeletLookUp } from '../../src/core/credentials/kubelet-lookup.ts';
import { mergeAuthFiles } from '../../src/features/rotation/merge.ts';
import { compareWithSource, keysKeepingOldPassword } from '../../src/features/search/old-credentials.ts';
import { credentialsIn } from '../../src/features/search/search.ts';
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

describe('the search of a secret', () => {
  const finds = (login, data) => {
    const { retired } = compareWithSource(entries({ 'quay.io': login }), new Map());
    const encoded = Object.fromEntries(
      Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
    );
    return credentialsIn({ data: encoded }, retired).length > 0;
  };
  const wrapped = (text) => base64(text).replace(/.{76}/g, '$&\n');
  const FORMS = {
    'a Docker config': (user, password) => ({ any: authFile({ 'other.test': `${user}:${password}` }) }),
    'a dockercfg': (user, password) => ({
      any: JSON.stringify(authEntries({ 'quay.io': `${user}:${password}` })),
    }),
    'username and password fields': (username, password) => ({
      any: authFile({ 'quay.io': { username, password } }),
    }),
    'username and password keys': (username, password) => ({ username, password: `${password}\n` }),
    'a bare value': (_, token) => ({ token }),
    'base64 twice': (user, password) => ({ any: base64(authFile({ 'quay.io': `${user}:${password}` })) }),
    'wrapped base64 in YAML': (user, password) => ({
      any: `a: |\n${wrapped(authFile({ ['x'.repeat(70)]: {}, 'quay.io': `${user}:${password}` }))}\nb: c`,
    }),
    'a URL': (user, password) => ({ url: `https://${user}:${encodeURIComponent(password)}@quay.io/v2` }),
    Ignition: (user, password) => ({
      userData: `{"source":"data:,${encodeURIComponent(authFile({ 'quay.io': `${user}:${password}` }))}"}`,
    }),
    'a Helm release': (user, password) => ({
      release: gzipSync(
        JSON.stringify({
          manifest: `data:\n  .dockerconfigjson:\n    ${base64(authFile({ 'quay.io': `${user}:${password}` }))}`,
        }),
      ).toString('base64'),
    }),
  };
  const user = fc.stringMatching(/^[a-z]{2,8}(\+robot)?$/);
  const password = fc.stringMatching(/^[A-Za-z0-9][A-Za-z0-9"&%/+=.é-]{2,40}[A-Za-z0-9]$/);

  test.each(Object.entries(FORMS))('finds the old password in %s, and not its successor', (_, form) =>
    forAll([user, password], (name, old) => {
      expect([
        finds(`${name}:${old}`, form(name, old)),
        finds(`${name}:${old}`, form(name, `${old}2`)),
      ]).toEqual([true, false]);
    }),
  );

  test.each(Object.entries(FORMS).filter(([name]) => name !== 'a bare value'))(
    "takes another user's password in %s for the same only if it is long",
    (_, form) => {
      const long = 'x'.repeat(16);
      expect([finds('me:secret', form('other', 'secret')), finds(`me:${long}`, form('other', long))]).toEqual(
        [false, true],
      );
    },
  );

  test('cannot tell of data that unpacks without end', () => {
    expect(() => finds('a:b', { bomb: gzipSync(Buffer.alloc(70_000_000)) })).toThrow('64 MiB');
  });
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
