// Bundles the program into the one file that the image, the npm package and the lab all run.
import { mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';

const root = import.meta.dirname;

/** Leaves out what would be loaded and never used, which is a fifth of every start and 10 MiB. */
const lean = {
  name: 'lean',
  setup({ onResolve, onLoad }) {
    // client-node's KubeConfig takes two names from an index of every generated model.
    onLoad({ filter: /client-node.dist.gen.index\.js$/ }, () => ({
      contents: "export { createConfiguration } from './configuration.js'; export * from './servers.js';",
    }));
    // To import one of Node's modules, unlike to require it, loads all its lazy parts, such as a second undici.
    onResolve({ filter: /^(node:|http$)/ }, ({ kind, path }) =>
      kind === 'import-statement' ? { path, namespace: 'required' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: ['src/main.ts'],
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node26',
  // V8 keeps the source in memory, at two bytes a character if a comment has one beyond ASCII.
  // Names stay, for the sake of stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  lineLimit: 200,
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  plugins: [lean],
  metafile: true,
  write: false,
});

async function licenceOf(folder) {
  const name = (await readdir(join(root, folder))).find((file) => /^licen[cs]e/i.test(file));
  const text = name
    ? await readFile(join(root, folder, name), 'utf8')
    : JSON.parse(await readFile(join(root, folder, 'package.json'))).license;
  return `# ${folder.split('node_modules/').at(-1)}\n\n${text}\n`;
}

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
);
const notices = (await Promise.all([...packages].sort().map(licenceOf))).join('\n');

await mkdir(join(root, 'dist'), { recursive: true });
await writeFile(join(root, 'dist/NOTICES.txt'), notices);
// Renamed into place, since another lab may be starting a replica from this file.
const target = join(root, 'dist/pullguard.mjs');
await writeFile(`${target}.${process.pid}`, outputFiles[0].contents, { mode: 0o755 });
await rename(`${target}.${process.pid}`, target);
