import * as fc from 'fast-check';
import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { compareWithSource } from '../../src/features/search/old-credentials.ts';
import { scrub } from '../../src/features/search/scrub.ts';
import { swapIn } from '../../src/features/search/swap.ts';
import { authEntries, authFile, base64 } from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

const [OLD, NEW] = ['a-token-that-has-leaked', 'the-token-that-replaces-it'];
const entries = (logins) =>
  entriesIn(parseAuthFile(authFile(typeof logins === 'string' ? { 'quay.io': logins } : logins)));
const retiring = (old, next) => compareWithSource(entries(old), entries(next)).retired;
const mapValues = (data, map) =>
  Object.fromEntries(Object.entries(data).map(([key, value]) => [key, map(value)]));

/** The values that change. */
const swap = (data, old = `robot:${OLD}`, next = `robot:${NEW}`) =>
  mapValues(swapIn({ data: mapValues(data, base64) }, retiring(old, next)), (value) =>
    Buffer.from(value, 'base64').toString(),
  );

test('an auth file changes in that credential alone, under whatever key, and comes back byte for byte', () => {
  const others = fc.dictionary(
    fc.domain(),
    fc.record({ auth: fc.string().map((text) => base64(`other:${text}`)), email: fc.string() }),
  );
  return forAll(
    [others, fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(0, 2, '\t')],
    (rest, settings, indent) => {
      const entry = (username, password) => ({
        username,
        password,
        auth: base64(`${username}:${password}`),
        email: 'a@b.test',
      });
      const file = (...login) =>
        `${JSON.stringify({ settings, auths: { ...rest, 'https://mirror.test/v1/': entry(...login) } }, null, indent)}\r\n`;
      const [old, next] = [file('robot', OLD), file('heir', `${NEW}"\\$&`)];
      expect(swap({ any: old }, `robot:${OLD}`, `heir:${NEW}"\\$&`)).toEqual({ any: next });
      expect(swap({ any: next }, `heir:${NEW}"\\$&`, `robot:${OLD}`)).toEqual({ any: old });
    },
  );
});

test("a short password stays if it is another user's, or for another host", () => {
  const file = (login) =>
    JSON.stringify(
      authEntries({
        'quay.io/a': login,
        'quay.io/b': { username: 'other', password: 'secret' },
        'nexus.test': 'me:secret',
      }),
    );
  expect(swap({ '.dockercfg': file('me:secret') }, 'me:secret', 'me:better')).toEqual({
    '.dockercfg': file('me:better'),
  });
});

test('a password that two keys had follows the key that it stands under, and under any other stays', () => {
  const old = { 'a.test': `robot:${OLD}`, 'b.test': `robot:${OLD}` };
  const next = { 'a.test': 'robot:for-a', 'b.test': 'robot:for-b' };
  const { any } = swap({ any: authFile({ ...old, 'c.test': `robot:${OLD}` }) }, old, next);
  expect(any).toBe(authFile({ ...next, 'c.test': `robot:${OLD}` }));
});

test('a login that another key still has is swapped only under the key that was rotated', () => {
  const old = { 'a.test': `robot:${OLD}`, 'b.test': `robot:${OLD}` };
  const next = { ...old, 'a.test': `robot:${NEW}` };
  expect(swap({ any: authFile(old), token: OLD }, old, next)).toEqual({ any: authFile(next) });
});

test('an auth without its padding is swapped, since a kubelet takes it', () => {
  const any = authFile({ 'quay.io': `robot:${OLD}` }).replace('=', '');
  expect(swap({ any })).toEqual({ any: authFile({ 'quay.io': `robot:${NEW}` }) });
});

test('a user name that is the password too stays the user name', () => {
  expect(swap({ username: 'admin', password: 'admin' }, 'admin:admin', 'admin:better')).toEqual({
    password: 'better',
  });
});

test('a credential that was removed has no successor', () => {
  expect(swap({ any: authFile({ 'quay.io': `robot:${OLD}` }), token: OLD }, `robot:${OLD}`, {})).toEqual({});
});

test.each([
  ['alone', { token: OLD }, 'robot', { token: NEW }],
  ['alone, and the user changes', { token: OLD }, 'heir', {}],
  [
    'with its user, and a newline',
    { user: 'robot\n', password: `${OLD}\n` },
    'heir',
    { user: 'heir\n', password: `${NEW}\n` },
  ],
  [
    'beside another login of that name',
    { DB_USER: 'robot', REG_USER: 'robot', REG_PASSWORD: OLD },
    'heir',
    { REG_USER: 'heir', REG_PASSWORD: NEW },
  ],
  ['beside a value that only looks like its user', { team: 'robot', token: OLD }, 'heir', {}],
  [
    'beside the login of something else',
    { DB_USER: 'robot', DB_PASSWORD: 'a', REGISTRY_TOKEN: OLD },
    'heir',
    {},
  ],
  [
    'beside a user that another password needs',
    { username: 'robot', 'db-password': 'a', 'registry-password': OLD },
    'heir',
    {},
  ],
  ['in a longer value', { env: `TOKEN=${OLD}` }, 'robot', {}],
])('a password that stands %s', (_, data, user, expected) => {
  expect(swap(data, `robot:${OLD}`, `${user}:${NEW}`)).toEqual(expected);
});

test('a short password is swapped only beside its user name', () => {
  const swapped = [{ username: 'me' }, { username: 'other' }, {}].map((user) =>
    swap({ ...user, password: 'secret' }, 'me:secret', 'me:better'),
  );
  expect(swapped).toEqual([{ password: 'better' }, {}, {}]);
});

test("a short password stays where its key says that it is another system's", () => {
  const loginTo = (system) =>
    swap({ [`${system}-user`]: 'me', [`${system}-password`]: 'secret' }, 'me:secret', 'me:better');
  expect(['admin', 'registry'].map(loginTo)).toEqual([{}, { 'registry-password': 'better' }]);
});

test("another's message keeps its words, and loses every credential", () => {
  const file = authFile({ 'quay.io': 'me:secret' });
  const quotes = [
    base64(file),
    'me:secret',
    'of-the-team',
    base64('me:secret'),
    [...Buffer.from(file)].join(' '),
    'ghp_0123456789abcdefghijABCDEFGHIJ',
  ];
  for (const quote of quotes) {
    expect(
      scrub(`require-team-label-on-all-secrets: [${quote}]`, [
        { data: { any: base64(file), other: base64('of-the-team') } },
      ]),
    ).toMatch(/^require-team-label-on-all-secrets: \[(me:)?\(withheld\)\]$/);
  }
});
