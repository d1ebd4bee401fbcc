import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { tool } from '../../lab/tools.ts';
import { entriesIn, parseAuthFile, serialise, Unparseable } from '../../src/core/credentials/auth-file.ts';
import { lookUp, normaliseKey } from '../../src/core/credentials/lookup.ts';
import { nearMiss } from '../../src/core/credentials/lookup.ts';
import { authFile, base64 } from '../support/fixtures.js';
import { folderWith, run } from '../support/programs.js';
import { anyJson, AWKWARD_KEYS, forAll } from '../support/seeded.js';

const entries = (text) => entriesIn(parseAuthFile(text));
const userFor = (text, repository) => lookUp(entries(text), repository)?.entry.credential?.username ?? null;
const cases = JSON.parse(readFileSync(new URL('../fixtures/credential-lookup.json', import.meta.url)));

test.each(cases)('$case', ({ auths, repository, username }) => {
  expect(userFor(JSON.stringify({ auths }), repository)).toBe(username);
});

describe('beside skopeo', () => {
  const hosts = ['registry.example.com', 'registry.example.com:5000', 'docker.io'];
  const repository = fc
    .tuple(fc.constantFrom(...hosts), fc.constantFrom('/team/os', '/team/os/base'))
    .map((parts) => parts.join(''));
  const keyNear = (wanted) =>
    fc
      .tuple(
        fc.constantFrom('', '', '', '', 'https://', 'http://'),
        fc.constantFrom(
          ...Array(6).fill(wanted.split('/')[0]),
          ...hosts,
          'index.docker.io',
          'registry-1.docker.io',
          'Registry.example.com',
          '*.example.com',
        ),
        fc.constantFrom('', '', '', '/', '/team', '/team/os', '/te', '/v1/'),
      )
      .map((parts) => parts.join(''));
  const login = fc
    .stringMatching(/^[a-z]{1,5}$/)
    .chain((user) => fc.constantFrom(`${user}:pw`, `${user}:p?>~w\n`, `${user}:`, user, ':pw'));
  const spoil = fc.constantFrom(
    ...Array(5).fill((auth) => auth),
    (auth) => auth.replace(/=+$/, ''),
    (auth) => `${auth.slice(0, 3)}\r\n${auth.slice(3)}\n`,
    (auth) => ` ${auth}`,
    (auth) => auth.replaceAll('/', '_').replaceAll('+', '-'),
    (auth) => auth.replace(/.==$/, 'x=='),
  );
  const auth = fc.tuple(login, spoil).map(([text, change]) => JSON.stringify(change(base64(text))));
  // As text, since an object cannot repeat a key.
  const members = (key, value, lengths) =>
    fc
      .array(fc.tuple(key, value), lengths)
      .map((pairs) => `{${pairs.map(([name, text]) => `${JSON.stringify(name)} : ${text}`).join()}}`);
  const mostly = (usual, ...rare) => fc.oneof({ weight: 25, arbitrary: usual }, fc.constantFrom(...rare));
  const entry = mostly(
    members(fc.constantFrom('auth', 'auth', 'auth', 'AUTH', 'username'), mostly(auth, 'null', '7', '""'), {
      minLength: 1,
      maxLength: 2,
    }),
    '{}',
    'null',
    '[]',
  );
  const fileFor = (wanted) =>
    members(
      fc.constantFrom('auths', 'auths', 'auths', 'Auths', 'auth\u017f'),
      mostly(
        members(mostly(keyNear(wanted), ...AWKWARD_KEYS), entry, { minLength: 1, maxLength: 5 }),
        'null',
        '[]',
      ),
      { minLength: 1, maxLength: 2 },
    );

  test('the lookup picks the same user on generated auth files', async () => {
    const home = folderWith();
    const file = join(home, 'auth.json');
    const found = { user: 0, none: 0 };
    await forAll(
      [repository.chain((wanted) => fc.tuple(fc.constant(wanted), fileFor(wanted)))],
      async ([wanted, text]) => {
        writeFileSync(file, text);
        const skopeo = await run(tool('skopeo'), ['login', '--get-login', '--authfile', file, wanted], {
          env: { HOME: home },
        });
        const theirs = skopeo.code === 0 ? skopeo.stdout.trimEnd() : null;
        found[theirs ? 'user' : 'none']++;
        // Where no key is exact and several spell the host, skopeo takes any of them.
        const { key = '' } = lookUp(entries(text), wanted) ?? {};
        const spellings = [...entries(text)].filter(([other]) => normaliseKey(other) === normaliseKey(key));
        const isExact = `${wanted}/`.startsWith(`${key}/`);
        const ours =
          isExact || key === ''
            ? [userFor(text, wanted)]
            : spellings.map(([, { credential }]) => credential?.username ?? null);
        expect(ours).toContain(theirs);
      },
      Number(process.env.SKOPEO_RUNS ?? 400),
    );
    expect(Math.min(found.user, found.none)).toBeGreaterThan(50);
  }, 600_000);
});

test.each([
  [{ 'registry.example.com/': 'a:b' }, 'trailing slash'],
  [{ '*.example.com': 'a:b' }, 'wildcard'],
  [{ 'registry.example.com:443': 'a:b' }, 'port'],
  [{ 'Registry.Example.com': 'a:b' }, 'letter case'],
  [{ 'registry.example.com ': 'a:b' }, 'white space'],
  [{ 'registry.example.com/te': 'a:b' }, 'middle of a path segment'],
  [{ 'registry.example.com/team/os:latest': 'a:b' }, 'includes a tag'],
  [{ 'registry.example.com/other': 'a:b' }, 'other paths'],
  [{ 'registry.example.com': { username: 'a', password: 'b' } }, '"username" and "password" but no "auth"'],
  [
    { 'registry.example.com': 'a:b', 'registry.example.com/team': {} },
    'is empty, and hides the good entry "registry.example.com"',
  ],
  [{ 'registry.example.com': 'no-colon' }, 'does not decode to user:password'],
])('a near miss is named, and no other registry: %j', (logins, reason) => {
  const hint = nearMiss(
    entries(authFile({ 'unrelated.example.org': 'a:b', ...logins })),
    'registry.example.com/team/os',
  );
  expect(hint).toContain(reason);
  expect(hint).not.toContain('unrelated');
});

test('any text parses or is refused, without being quoted and without polluting a prototype', () =>
  forAll(
    [
      fc.oneof(
        anyJson,
        fc.string({ unit: 'binary' }),
        fc.json().map((text) => `${text}hunter2`),
      ),
    ],
    (text) => {
      const file = parseAuthFile(text);
      if (file instanceof Unparseable) {
        expect(file.message).toMatch(/^(it |an entry|"auths"|"credHelpers")[\w "'()-]+$/);
      }
      expect(Object.keys(Object.prototype)).toEqual([]);
    },
    1000,
  ));

test('what is serialised reads back the same, whatever its keys', () =>
  forAll([fc.array(fc.oneof(fc.string(), fc.constantFrom(...AWKWARD_KEYS)))], (keys) => {
    const text = `{"auths":{${keys.map((key) => `${JSON.stringify(key)}:{"auth":"${base64('a:b')}"}`).join()}}}`;
    expect(new Set(entries(serialise(entries(text), 'dockerconfigjson')).keys())).toEqual(new Set(keys));
  }));

test('a megabyte of nesting, or of one string, is handled', () => {
  expect(parseAuthFile(`{"auths":{},"x":${'['.repeat(500_000)}${']'.repeat(500_000)}}`).entries.size).toBe(0);
  expect(userFor(authFile({ 'a.example.com': `user:${'x'.repeat(700_000)}` }), 'a.example.com/b')).toBe(
    'user',
  );
  expect(parseAuthFile(`{"auths":{},"x":"${'\\"'.repeat(500_000)}"}`).entries.size).toBe(0);
});
