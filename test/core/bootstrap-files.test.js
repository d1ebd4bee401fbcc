import fc from 'fast-check';
import { differingFiles, filesWanted } from '../../src/features/machine-pools/core/files.ts';
import { generatedData } from '../support/cluster-api.js';
import { base64, bootstrapSecret } from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

const PATH = '/etc/containerd/auth.toml';
const spec = (more) => ({
  files: [{ path: PATH, contentFrom: { secret: { name: 'auth', key: 'key' } }, ...more }],
});
const writtenAt = (secret, time) => ({
  ...secret,
  metadata: { ...secret.metadata, managedFields: [{ time, fieldsV1: { 'f:data': {} } }] },
});
const source = (content) => ({ metadata: { name: 'auth' }, data: { key: base64(content) } });
const differs = (content, data) =>
  differingFiles(filesWanted(spec(), [source(content)]), bootstrapSecret('a/b', data)).length > 0;

const ignition = (content) =>
  JSON.stringify({
    ignition: { version: '2.3.0' },
    storage: { files: [{ path: PATH, contents: { source: `data:,${encodeURIComponent(content)}` } }] },
  });

test.each([
  ['cloud-config', (content) => generatedData({ [PATH]: content })],
  ['Ignition', (content) => ignition(`${content.trimEnd()}\n`)],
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

test('Ignition holds a base64 file decoded', () => {
  expect(['first', 'second'].map((each) => differs(base64(each), ignition('first')))).toEqual([false, true]);
});

test('a Go template is judged by when its Secret was written', () => {
  const data = writtenAt(
    bootstrapSecret('a/b', generatedData({ [PATH]: 'v1.35.0' })),
    '2026-01-02T00:00:00Z',
  );
  const wanted = (time) =>
    filesWanted(spec({ contentFormat: 'Template' }), [
      writtenAt(source('{{ .controlPlane.version }}'), time),
    ]);
  expect(['2026-01-01', '2026-01-03'].map((time) => differingFiles(wanted(time), data))).toEqual([
    [],
    [PATH],
  ]);
});

test('data that does not parse is not taken to differ, or to match', () => {
  expect(() => differs('a', '#cloud-config\n{% if a %}\nwrite_files: []\n{% endif %}\n')).toThrow(
    'does not parse',
  );
});

test.each([
  [[], 'does not exist'],
  [[{ metadata: { name: 'auth' }, data: {} }], 'has no key key'],
])('content that is missing is named', (secrets, reason) => {
  expect(() => filesWanted(spec(), secrets)).toThrow(reason);
});
