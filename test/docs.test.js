import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../lab/tools.ts';
import { CATALOGUE } from '../src/core/findings.ts';
import { parseValues } from '../src/core/values/parse.ts';
import { ACTIONS } from '../src/runtime/recorder.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const rows = (text) =>
  [...text.matchAll(/^\| `([\w-]+)` +\| (\w*)/gm)].map(([, first, second]) => [first, second]);

test('the table of findings is the catalogue', () => {
  expect(Object.fromEntries(rows(read('docs/findings.md')))).toEqual(CATALOGUE);
});

test('every finding code is in a test', () => {
  const tests = filesIn('test', '.test.js').map(read).join();
  expect(Object.keys(CATALOGUE).filter((code) => !tests.includes(code))).toEqual([]);
});

test('the table of actions is complete', () => {
  expect(rows(read('docs/audit.md').split('## Actions')[1]).map(([action]) => action)).toEqual(
    Object.keys(ACTIONS),
  );
});

test("CI runs the README's first commands, as they are typed there", () => {
  const [, block] = /```sh\n([^`]*)\n```/.exec(read('README.md'));
  const commands = block.split('\n').map((line) => line.replace(/ +#.*/, ''));
  expect(commands).toContain('make demo');
  expect(read('.ci/run').split('\n')).toEqual(expect.arrayContaining(commands));
});

test('the table of annotations is complete', () => {
  const files = [...filesIn('src', '.ts'), ...filesIn('charts/pullguard/templates', 'l')];
  const namesIn = (text) => new Set(text.match(/pullguard\.dev\/[a-z][a-z-]+/g));
  expect(namesIn(read('docs/architecture.md'))).toEqual(namesIn(files.map(read).join()));
});

test('the recipes are valid values', () => {
  const recipes = [...read('docs/dependents.md').matchAll(/```yaml\n([^`]*)```/g)];
  expect(recipes.map(([, text]) => parseValues(text, 'recipe').dependents.length)).toEqual([
    1, 1, 1, 2, 2, 1,
  ]);
});

test.each(['README.md', 'certs/README.md', ...filesIn('docs', '.md')])(
  'the links of %s lead somewhere',
  (page) => {
    const anchorsOf = (path) =>
      read(path)
        .match(/^#+ .*/gm)
        .map((heading) =>
          heading
            .toLowerCase()
            .replace(/^#+ |[^\w -]/g, '')
            .replaceAll(' ', '-'),
        );
    const broken = [...read(page).matchAll(/\]\(([^)#:]*)#?([^):]*)\)/g)].filter(([, target, anchor]) => {
      const path = target ? join(dirname(page), target) : page;
      return !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor));
    });
    expect(broken.map(([link]) => link)).toEqual([]);
  },
);
