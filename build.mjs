// Bundles the program into the one file that the image, the npm package and the lab all run.
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';

const root = import.meta.dirname;
const target = join(root, 'dist/pullguard.mjs');

const { outputFiles } = await build({
  entryPoints: [join(root, 'src/main.ts')],
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // V8 keeps the source text in memory. Names stay, for the sake of stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
  write: false,
});

// Renamed into place, since another lab may be starting a replica from this file.
await mkdir(join(root, 'dist'), { recursive: true });
await writeFile(`${target}.${process.pid}`, outputFiles[0].contents, { mode: 0o755 });
await rename(`${target}.${process.pid}`, target);
