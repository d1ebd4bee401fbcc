import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import ts from 'typescript';
import { ROOT } from '../lab/tools.ts';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');

test.each(['fastify', '@kubernetes/client-node', 'node-forge', 'ajv', 'pino'])(
  'the program runs code of %s, which its own source imports',
  async (name) => {
    const { metafile } = await build({
      absWorkingDir: ROOT,
      entryPoints: ['src/main.ts'],
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
      metafile: true,
      write: false,
    });
    // An import of types alone is gone by now.
    const imported = Object.values(metafile.outputs).flatMap(({ imports }) =>
      imports.map(({ path }) => `${path}/`),
    );
    expect(imported.filter((path) => path.startsWith(`${name}/`))).not.toEqual([]);
  },
);

test('the tests are run by jest', () => {
  expect(JSON.parse(read('package.json')).scripts.test).toContain('jest/bin/jest.js');
});

test('no import of the source leads back to its file, not even one of types', () => {
  const done = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) throw new Error([...path.slice(path.indexOf(file)), file].join(' -> '));
    if (done.has(file)) return;
    for (const { fileName } of ts.preProcessFile(read(file)).importedFiles) {
      if (fileName.endsWith('.ts')) visit(join(dirname(file), fileName), [...path, file]);
    }
    done.add(file);
  };
  visit('src/main.ts', []);
  const files = readdirSync(join(ROOT, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'));
  expect([...done].sort()).toEqual(files.map((name) => join('src', name)).sort());
});
