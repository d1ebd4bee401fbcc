import * as fc from 'fast-check';
import { differingFiles, filesWanted } from '../../src/features/machine-pools/core/files.ts';
import { generatedData } from '../support/cluster-api.js';
import { base64, bootstrapSecret } from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

const PATH = '/etc/containerd/auth.toml';
const spec = (more) => ({
  files: [{ path: PATH, contentFrom: { secret: { name: 'auth', key: 'key' } }, ...more }],
});
const source = (content) => ({ metadata: { name: 'auth' }, data: { key: base64(content) } });
const differs = (content, data, more) =>
  differingFiles(filesWanted(spec(more), [source(content)]), bootstrapSecret('a/b', data)).length > 0;

const ignition = (content) =>
  JSON.stringify({
    ignition: { version: '2.3.0' },
    storage: { files: [{ path: PATH, contents: { source: `data:,${encodeURIComponent(content)}` } }] },
  });

test.each([
  ['cloud-config', (content) => generatedData({ [PATH]: content })],
  ['Ignition', (content) => ignition(`${content.replaceAll('\r', '')}\n`)],
])('%s holds any content that it was made from, and none with a line more or less', (_, generate) => {
  const line = fc.stringMatching(/^[!-~é€][ -~é€\t]{0,30}$/);
  return forAll([fc.array(line, { minLength: 2 }), fc.constantFrom('\n', '\r\n', '\n\n  ')], (lines, end) => {
    const content = lines.join(end);
    const others = [lines.slice(1), lines.slice(0, -1), [...lines, 'more']].map((each) => each.join(end));
    expect([content, ...others].map((each) => differs(each, generate(content)))).toEqual([
      false,
      true,
      true,
      true,
    ]);
  });
});

test('Ignition holds a base64 file decoded, to the byte', () => {
  const differing = ['first', 'first\n', 'second'].map((each) =>
    differs(base64(each), ignition('first'), { encoding: 'base64' }),
  );
  expect([...differing, differs(base64('first'), ignition('first'))]).toEqual([false, true, true, true]);
});

test.each([
  ['indentation', 'a:\n  b: c\n  d: e', 'a:\n  b: c\nd: e', true],
  ['a space after a password', 'password=a', 'password=a ', true],
  ['only the indentation of the whole', '  a\n  b\n\n', 'a\nb', false],
  [
    'nothing, in a file that has a join token',
    'bootstrapToken:\n  token: abcdef.0123456789abcdef',
    undefined,
    false,
  ],
])('a file that differs in %s', (_, held, wanted = held, expected) => {
  expect(differs(wanted, generatedData({ [PATH]: held }))).toBe(expected);
});

test('a Go template is judged by its literal parts', () => {
  const data = generatedData({ [PATH]: 'version = v1.35.0\npassword = first' });
  const judge = (template) => differs(template, data, { contentFormat: 'Template' });
  const passwords = ['first', 'firs', 'second'];
  expect(passwords.map((each) => judge(`version = {{ .controlPlane.version }}\npassword = ${each}`))).toEqual(
    [false, true, true],
  );
  expect(() => judge('{{ if .controlPlane }}a{{ else }}b{{ end }}')).toThrow('conditions');
});

test('Jinja that is not YAML matters only among the files', () => {
  const data = generatedData({ [PATH]: 'a' });
  expect(differs('a', `${data}{% if a %}\nntp: {}\n{% endif %}\n`)).toBe(false);
  expect(() => differs('a', data.replace('runcmd', '{% endif %}\nruncmd'))).toThrow('does not parse');
});

test("a user's missing password stops the data as a missing file does", () => {
  const users = [{ name: 'core', passwdFrom: { secret: { name: 'auth', key: 'other' } } }];
  expect(() => filesWanted({ users }, [source('a')])).toThrow('the password of core');
});

test.each([
  [[], 'does not exist'],
  [[{ metadata: { name: 'auth' }, data: {} }], 'has no key key'],
])('content that is missing is named', (secrets, reason) => {
  expect(() => filesWanted(spec(), secrets)).toThrow(reason);
});
