// npm runs this before it packs the package, and after it installs a checkout's dependencies.
import { execSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const root = import.meta.dirname;
const { npm_config_global: isGlobal, npm_config_cache: cache, npm_package_name: name } = process.env;

// For a global install from git, npm clones into its cache and runs `npm install` there, but leaves --global on.
// That installs none of the tools, and puts a link to the clone, which is about to be deleted, in the package's place.
if (isGlobal && root.startsWith(realpathSync(cache))) {
  const destination = join(execSync('npm root --global', { encoding: 'utf8' }).trim(), name);
  if (existsSync(destination) && realpathSync(destination) === root) {
    unlinkSync(destination);
    mkdirSync(destination);
  }
}

if (!existsSync(join(root, 'node_modules/esbuild'))) {
  execSync('npm ci --global=false --prefix=. --include=dev --ignore-scripts --no-audit', {
    cwd: root,
    stdio: ['ignore', 2, 2],
  });
}

await import('./build.mjs');
