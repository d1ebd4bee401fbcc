import * as fc from 'fast-check';
import { dump } from 'js-yaml';
import { tool } from '../../lab/tools.ts';
import { parseDocuments } from '../../src/core/yaml/parse.ts';
import { run } from '../support/programs.js';
import { anyJson, forAll } from '../support/seeded.js';

const HEAD = 'apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\n';
const withoutNulls = (_, value) => value ?? undefined;

/** Undefined if `oc` refuses the text. */
async function asOcReads(text) {
  const args = ['patch', '--local', '--filename=-', '--type=merge', '--patch={}', '--output=json'];
  const { code, stdout } = await run(tool('oc'), args, { input: text });
  return code === 0 ? stdout.split(/^(?=\{)/m).map((json) => JSON.parse(json, withoutNulls)) : undefined;
}
const asWeRead = (text) => parseDocuments(text, 'file').map(({ value }) => value);

test.each(
  Object.entries({
    'a quoted scalar that closes at the indentation of its key':
      'a:\n  b: \'{\n    "c": 1\n  }\'\n  d: "e\nf"',
    'a flow collection that closes in the first column': 'a:\n  b: [\n    1,\n  2\n]\n  c: {\n d: 1,\n}',
    'an anchor that is used 150 times': `a: &a {b: c}\nd:\n${'- *a\n'.repeat(150)}`,
    'merge keys': 'a: &a {b: 1, c: 2}\nd: &d {e: 3}\nf:\n  <<: [*a, *d]\n  c: 4',
    'an anchor that is defined twice': 'a: &x 1\nb: *x\nc: &x 2\nd: *x',
    booleans: 'a: [y, N, yes, No, ON, off, True, FALSE, oN, yEs, "no"]\non: 1\nn: 2',
    numbers:
      'a: [0644, 0o17, 089, 0x1F, 0b11, 1_000, +1, -0x1, 1e3, 1.5, .5, 1., 4.20, 1e999, 0x, _1, 1.2.3]',
    'dates and times': 'a: [2026-05-01, 2026-05-01T09:00:00Z, 1:30, 52:54:00:12:34:56, =]',
    tags: 'a: !!str 1\nb: !vault text\nc: !Ref [d]\ne: !!binary aGk=\nf: !!int "3"\ng: !custom {h: i}\nj: !!float 1',
    'a repeated key': 'a: 1\nb: {c: 1}\na: 2\nb: {d: 1}',
    'nulls and empty values': 'a:\nb: ~\nc: Null\nd: ""\ne: {}',
    'block scalars': 'a: |\n  b\n   c\n\nd: >-\n  e\n  f\n\n  g\nh: |+\n  i\n\nj: |2\n    k\n',
    escapes: 'a: "\\x41\\u00e9\\t\\_\\\n  b"',
    'tabs after a colon and at the end of a line': 'a:\tb\t\nc: [d,\te]',
    'several documents, and comments': `a: 1\n--- # b\n---\n# c\n${HEAD}a: 2\n...\n`,
    'CR alone': 'a: |\r  b\r  c\rd: e\r',
  }),
)('we read %s as oc does', async (_, body) => {
  const expected = await asOcReads(HEAD + body + '\n');
  expect(expected).toBeDefined();
  expect(asWeRead(HEAD + body + '\n')).toEqual(expected);
});

test('we read JSON objects one after another as oc does', async () => {
  const object = {
    apiVersion: 'example.com/v1',
    kind: 'Sample',
    metadata: { name: 'a' },
    b: '}\n{',
    c: ['😀', 'no'],
  };
  const text = [JSON.stringify(object), JSON.stringify(object, null, '\t'), JSON.stringify(object)].join(
    '\r\n',
  );
  expect(asWeRead(text)).toEqual(await asOcReads(text));
});

test('we give every plain scalar the type that oc does', async () => {
  const scalar = fc.string({ unit: fc.constantFrom(...'001789_.+-eExXobyn'), minLength: 1, maxLength: 5 });
  const scalars = (await fc.sample(scalar, { seed: 1, numRuns: 5000 })).filter((each) => each !== '-');
  const text = HEAD + scalars.map((each) => `"(${each})": ${each}\n`).join('');
  // JSON has no negative zero.
  expect(JSON.parse(JSON.stringify(asWeRead(text)))).toEqual(
    JSON.parse(JSON.stringify(await asOcReads(text))),
  );
});

test.each([
  ['a: {{ b }}', 4, 'a value that starts with {{ needs quotes'],
  ['a: b: c', 4, 'a value with ": " that needs quotes'],
  ['a: 1\nb: [c', 5, 'bracket'],
  ['a: "\\q"', 4, 'backslash'],
  ['a: &a [*a]', 1, 'nested deeper'],
  ['a:\u00a0b\nc: d', 5, 'no-break space'],
  ['```', 4, 'Markdown'],
  ['// a\nb: c', 5, 'comment'],
  ['a: \x01', 4, 'control character'],
])('we refuse %j, as oc does', async (body, line, cause) => {
  expect(await asOcReads(`${HEAD}${body}\n`)).toBeUndefined();
  expect(() => asWeRead(`${HEAD}${body}\n`)).toThrow(
    new RegExp(`^file:${line}: .*${cause.replaceAll('{', '\\{')}`),
  );
});

test('deep nesting is refused at once, wherever it starts', () => {
  expect(() => asWeRead(`a: ${'['.repeat(2_000_000)}`)).toThrow('nested deeper than 200');
});

test('any JSON is read as a document, without polluting a prototype', () =>
  forAll([anyJson, fc.constantFrom('', '---\n')], (text, start) => {
    expect(parseDocuments(start + text, 'file')).toHaveLength(1);
    expect(Object.keys(Object.prototype)).toEqual([]);
  }));

describe.each([
  ['YAML', (value) => `# comment\n---\na: 1\n---\n\n${dump(value)}`],
  ['YAML with CRLF', (value) => dump(value, { noArrayIndent: true }).replaceAll('\n', '\r\n')],
  ['JSON', (value) => JSON.stringify(value, null, 2)],
])('in %s', (_, print) => {
  const step = fc.oneof(fc.constantFrom('a', 'ab', '.c', 'd/e', 'f g'), fc.nat(2));
  const nest = (inner, key) =>
    typeof key === 'number'
      ? [...Array(key).fill({ wanted: 'a' }), inner]
      : { z: [key], [key]: inner, last: key };

  test('a path leads to the line of its key, and a missing one to the nearest', () =>
    forAll([fc.array(step, { maxLength: 6 })], (path) => {
      const text = print(path.reduceRight(nest, { first: 'wanted', wanted: 'here' }));
      const { lineOf } = parseDocuments(text, 'file').at(-1);
      const line = text.split('\n').findIndex((each) => each.includes('here')) + 1;
      expect([lineOf([...path, 'wanted']), lineOf([...path, 'wanted', 'missing'])]).toEqual([line, line]);
    }));
});
