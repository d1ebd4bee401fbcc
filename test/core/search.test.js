import { createHash, generateKeyPairSync } from 'node:crypto';
import { crc32, deflateRawSync, deflateSync, gzipSync, zstdCompressSync } from 'node:zlib';
import * as fc from 'fast-check';
import { dump } from 'js-yaml';
import { stringify as toToml } from 'smol-toml';
import { stringify as toYaml } from 'yaml';
import { entriesIn, parseAuthFile } from '../../src/core/credentials/auth-file.ts';
import { sh } from '../../src/core/text.ts';
import { credentialsInSecret, credentialsInText } from '../../src/features/search/match.ts';
import { compareWithSource } from '../../src/features/search/old-credentials.ts';
import { authEntries, authFile, base64 } from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

const entries = (login) => entriesIn(parseAuthFile(authFile(login ? { 'quay.io': login } : {})));
const retiring = (old, successor) => compareWithSource(entries(old), entries(successor)).retired;

function finds(old, data, successor) {
  const encoded = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return credentialsInSecret({ data: Object.fromEntries(encoded) }, retiring(old, successor)).length > 0;
}

describe('a password of any length', () => {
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

  test.each(Object.entries(FORMS))('is found in %s, and its successor is not', (_, form) =>
    forAll([user, password, fc.constantFrom('2', '!')], (name, old, more) => {
      const [retired, stored] = [`${name}:${old}`, `${name}:${old}${more}`];
      expect([old, old + more].map((each) => finds(retired, form(name, each), stored))).toEqual([
        true,
        false,
      ]);
    }),
  );

  test.each(Object.entries(FORMS).filter(([name]) => name !== 'a bare value'))(
    "under another user's name in %s counts only if it is long",
    (_, form) => {
      const long = 'x'.repeat(16);
      expect([finds('me:secret', form('other', 'secret')), finds(`me:${long}`, form('other', long))]).toEqual(
        [false, true],
      );
    },
  );

  test('is found though none of it is ASCII', () => {
    expect(['пароль', 'другой'].map((token) => finds('me:пароль', { token }))).toEqual([true, false]);
  });

  test('is not found where it is the password of the next entry', () => {
    expect(finds('me:secret', { any: authFile({ 'a.test': 'me:new', 'b.test': 'other:secret' }) })).toBe(
      false,
    );
  });

  test.each([
    [{ DB_USER: 'postgres', REGISTRY_PASSWORD: 'hunter2' }],
    [{ script: 'docker login -urobot -phunter2' }],
    [{ '.npmrc': `_auth=${base64('robot:hunter2').replace(/=+$/, '')}\nemail=a@b.test\n` }],
    [{ manifest: `data:\n  username: ${base64('robot')}\n  password: ${base64('hunter2')}\n` }],
    [{ '.env': 'REGISTRY=quay.io\nPASSWORD=hunter2\n' }],
  ])('is found in %j', (data) => expect(finds('robot:hunter2', data)).toBe(true));

  test.each([
    ['is the old one less a mark', 'A-Password-Of-2024!', 'A-Password-Of-2024'],
    ['has other marks', 'A-Password-Of-2024!', 'A-Password-Of-2024?'],
    ['is the old one and what follows it in a script', 'A-Password-Of-2024', 'A-Password-Of-20242'],
  ])('is told from a successor that %s', (_, old, next) => {
    const found = [old, next].map((each) =>
      finds(`robot:${old}`, { any: `login -p ${each} 2>/dev/null` }, `robot:${next}`),
    );
    expect(found).toEqual([true, false]);
  });

  test.each(['hunter2', 'a-token-that-has-leaked'])('is found in a command line: %s', (old) => {
    for (const script of [`podman login -u robot -p${old}`, `login "\${USER:-robot}" "\${PW:-${old}}"`]) {
      expect(finds(`robot:${old}`, { script })).toBe(true);
    }
  });
});

/** One entry, as zip writes it when it streams. */
function zip(bytes) {
  const header = Buffer.alloc(30);
  header.write('PK\x03\x04\x14\0\x08\0\x08\0', 'latin1');
  header.writeUInt16LE(1, 26);
  const descriptor = Buffer.alloc(12);
  descriptor.writeUInt32LE(crc32(bytes));
  return Buffer.concat([header, Buffer.from('f'), deflateRawSync(bytes), descriptor]);
}

const wrap = (text, width, end) => text.match(new RegExp(`.{1,${width}}`, 'g')).join(end);
const b64 = (bytes) => Buffer.from(bytes).toString('base64');
const DIGEST = createHash('sha256').update('').digest('hex');

/** Each takes text, and gives text. */
const ENCODERS = {
  base64: b64,
  unpadded: (text) => b64(text).replace(/=+$/, ''),
  base64url: (text) => Buffer.from(text).toString('base64url'),
  'base64, as the program wraps it': (text) => wrap(b64(text), 76, '\n'),
  'base64 with CRLF': (text) => wrap(b64(text), 64, '\r\n'),
  'base64 after hex': (text) => `${DIGEST}\n${b64(text)}`,
  'base64 after -p': (text) => `login -p${b64(text)}`,
  'base64 in a list': (text) => JSON.stringify(b64(text).match(/.{1,48}/g)),
  hex: (text) => Buffer.from(text).toString('hex'),
  gzip: (text) => b64(gzipSync(text)),
  zlib: (text) => `{"z":"${b64(deflateSync(text))}"}`,
  zip: (text) => b64(zip(Buffer.from(text))),
  'UTF-16': (text) => b64(Buffer.from(`\ufeff${text}`, 'utf16le')),
  'UTF-16, big-endian': (text) => b64(Buffer.from(text, 'utf16le').swap16()),
  JSON: (value) => JSON.stringify({ value }),
  "Go's JSON": (value) =>
    JSON.stringify({ value }).replace(/[<>&]/g, (mark) => `\\u00${mark.charCodeAt(0).toString(16)}`),
  "PHP's JSON": (value) => JSON.stringify({ value }).replaceAll('/', '\\/'),
  YAML: (value) => dump({ value, next: 'line' }),
  'YAML in single quotes': (value) => dump({ value }, { forceQuotes: true }),
  'YAML in double quotes, folded': (value) =>
    toYaml({ value }, { defaultStringType: 'QUOTE_DOUBLE', lineWidth: 40 }),
  TOML: (value) => toToml({ value }),
  XML: (text) =>
    `<a>${text.replace(/[&<>"']/g, (mark) => `&${{ '&': 'amp', '<': 'lt', '>': 'gt', '"': 'quot', "'": 'apos' }[mark]};`)}</a>`,
  'XML by number': (text) => text.replace(/[^a-z\d]/giu, (mark) => `&#${mark.codePointAt(0)};`),
  URL: (text) => `https://a.test/?q=${encodeURIComponent(text)}`,
  form: (value) => new URLSearchParams({ value }).toString(),
  shell: (text) => sh`echo ${text}`,
  'an auth': (text) => authFile({ 'quay.io': `robot:${text}` }),
  npmrc: (text) => `_auth=${b64(`robot:${text}`).replace(/=+$/, '')}\nalways-auth=true\n`,
};

describe('a long token', () => {
  const token = fc
    .oneof(
      fc.stringMatching(/^[A-Za-z0-9]{16,70}$/),
      fc.stringMatching(/^[A-Za-z0-9+/_.=-]{24,120}$/),
      fc.stringMatching(/^[!-~][ -~é]{22,50}[!-~]$/),
    )
    .filter((text) => text.replace(/[^a-z\d]/gi, '').length >= 14);
  const stacks = fc.array(fc.constantFrom(...Object.keys(ENCODERS)), { minLength: 1, maxLength: 5 });
  const wrapIn = (stack, text) => stack.reduce((inner, name) => ENCODERS[name](inner), text);

  test('is found under any stack of encoders, and another token is not', () =>
    forAll(
      [token, stacks],
      (old, stack) => {
        const other = createHash('sha256').update(old).digest('base64');
        const found = [old, other].map(
          (each) => credentialsInText(wrapIn(stack, each), retiring(`robot:${old}`)).length,
        );
        expect(found).toEqual([1, 0]);
      },
      1500,
    ));

  test.each([' >> f\necho ', ' \\\n  ', "'\n b'"])(
    'is found in base64 whose lines are parted by %j',
    (between) =>
      forAll([token], (old) => {
        const script = `echo ${wrap(b64(old.padStart(48)), 32, between)} >> f\n`;
        expect(finds(`robot:${old}`, { script })).toBe(true);
      }),
  );

  test('is found in gzip whose short last line is followed by a long key', () =>
    forAll([token], (old) => {
      const values = `c: !!binary |\n  ${wrap(b64(gzipSync(old)), 24, '\n  ')}\n${'z'.repeat(25)}: 1\n`;
      expect(finds(`robot:${old}`, { values })).toBe(true);
    }));

  test('is found in zstd, and another token is not', () => {
    const packed = (token) => ({
      any: zstdCompressSync(authFile({ 'quay.io': `robot:${token}` }).repeat(9)),
    });
    const old = 'a-token-that-has-leaked';
    expect([old, 'the-token-that-replaces-it'].map((each) => finds(`robot:${old}`, packed(each)))).toEqual([
      true,
      false,
    ]);
  });

  test('is found in a MIME part that is quoted-printable', () => {
    const old = 'a-token-that-has-leaked';
    const body = wrap(`auth=3D${base64(`robot:${old}`)}`, 20, '=\n');
    expect(
      finds(`robot:${old}`, { userData: `Content-Transfer-Encoding: quoted-printable\n\n${body}\n` }),
    ).toBe(true);
  });

  test('is found in an Ignition file that is gzipped and then escaped', () => {
    const old = 'a-token-that-has-leaked';
    const source = `data:,${gzipSync(old).toString('hex').replace(/../g, '%$&')}`;
    expect(finds(`robot:${old}`, { userData: JSON.stringify({ source }) })).toBe(true);
  });

  test('is not found in a successor that only adds to it', () =>
    forAll(
      [fc.stringMatching(/^[A-Za-z0-9]{16,70}$/), stacks],
      (old, stack) => {
        const retired = retiring(`robot:${old}`, `robot:${old}!`);
        expect(
          [old, `${old}!`].map((each) => credentialsInText(wrapIn(stack, each), retired).length),
        ).toEqual([1, 0]);
      },
      500,
    ));
});

describe('a Google key', () => {
  const keyOf = () => ({
    type: 'service_account',
    private_key: generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
      type: 'pkcs8',
      format: 'pem',
    }),
    client_email: 'puller@example.com',
  });
  const [old, other] = [keyOf(), keyOf()];
  const LAYOUTS = [
    (key) => JSON.stringify(key),
    (key) => JSON.stringify(key, null, 2),
    (key) => JSON.stringify(key, Object.keys(key).sort(), '\t'),
    (key) => base64(JSON.stringify(key, null, 2)),
  ];

  test.each(LAYOUTS.map((layout, index) => [index, layout]))(
    'in layout %i is found in every other, and as YAML',
    (_, written) => {
      for (const kept of [...LAYOUTS, dump]) {
        expect([old, other].map((key) => finds(`_json_key:${written(old)}`, { key: kept(key) }))).toEqual([
          true,
          false,
        ]);
      }
    },
  );

  test('is still current if the source only lays it out anew', () => {
    expect(retiring(`_json_key:${LAYOUTS[0](old)}`, `_json_key_base64:${LAYOUTS[3](old)}`)).toEqual([]);
  });
});

test("an Azure entry's credential is its identitytoken", () => {
  const entry = (identitytoken) => ({ auth: base64('00000000-0000-0000-0000-000000000000:'), identitytoken });
  const [old, next] = [entry('a-refresh-token-of-the-past'), entry('a-refresh-token-of-today')];
  expect([old, next].map((each) => finds(old, { any: authFile({ 'a.test': each }) }, next))).toEqual([
    true,
    false,
  ]);
});

describe('what a tenant may store', () => {
  const search = (value) => () => finds('robot:a-token-that-has-leaked', { value });
  const packed = (text, mib) => gzipSync(text.repeat((mib * 2 ** 20) / text.length));

  test.each([
    ['letters', packed('a', 15)],
    ['what is base64 at every depth', packed('Vm0wd2QyUXlVWGxW', 4)],
    ['ends of the token', packed('oken-that-has-leaked ', 4)],
    ['zeros', packed('\0', 15)],
  ])('is searched to its end: gzipped %s', (_, value) => expect(search(value)()).toBe(false));

  test.each([
    ['too much', packed('a', 70), '16 MiB'],
    [
      'too much in pieces',
      Array(40)
        .fill(b64(packed('.', 1)))
        .join(),
      '16 MiB',
    ],
    ['escapes without end', packed('%41', 15), 'too long'],
    ['a URL without end', gzipSync(`%1f%8b%08${'%41'.repeat(5e6)}`), 'too long'],
    ['an escape in an escape without end', `%${'25'.repeat(300_000)}`, 'too long'],
    [
      'gzip in gzip without end',
      Array(30)
        .fill()
        .reduce((inner) => gzipSync(inner), 'a'),
      'layers',
    ],
    ['damaged gzip', Buffer.concat([gzipSync('a').subarray(0, 10), Buffer.alloc(40, 0xff)]), 'damaged'],
    ['too much zstd', zstdCompressSync(Buffer.alloc(2 ** 25)), '16 MiB'],
    ['xz', Buffer.from('fd377a585a000004e6d6b4460200210116000000742fe5a3', 'hex'), 'xz'],
  ])('is given up on, and not taken for clean: %s', (_, value, reason) => {
    expect(search(value)).toThrow(reason);
  });
});
