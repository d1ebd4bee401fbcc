/** Stand-ins for public images, since no outside registry can be reached. */
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { authFile, type Logins } from '../objects.ts';
import { condaEnvironment } from '../tools.ts';
import { execute, STATE, stateFile } from './host.ts';
import { busybox, npmCache } from './programs.ts';
import { OPEN_REGISTRY, PRIVATE_REGISTRY } from './registry.ts';

export const SANDBOX_IMAGE = `${OPEN_REGISTRY}/pause:1`;
export const SHELL_IMAGE = `${PRIVATE_REGISTRY}/apps/shell:1`;
const NODE_IMAGE = 'localhost/node:26';

/** The environment in which buildah works inside the namespaces, and pushes with these logins. */
export function buildahEnvironment(logins: Logins): NodeJS.ProcessEnv {
  stateFile('buildah/.config/containers/policy.json', { default: [{ type: 'insecureAcceptAnything' }] });
  const insecure = [PRIVATE_REGISTRY, OPEN_REGISTRY].map(
    (host) => `[[registry]]\nlocation = "${host}"\ninsecure = true\n`,
  );
  return {
    HOME: `${STATE}/buildah`,
    BUILDAH_ISOLATION: 'chroot',
    STORAGE_DRIVER: 'vfs',
    CONTAINERS_REGISTRIES_CONF: stateFile('buildah/registries.conf', insecure.join('')),
    REGISTRY_AUTH_FILE: stateFile('buildah/auth.json', authFile(logins)),
  };
}

function addShell(root: string): void {
  for (const folder of ['bin', 'usr/bin', 'tmp']) mkdirSync(join(root, folder), { recursive: true });
  cpSync(busybox(), join(root, 'bin/busybox'));
  for (const path of ['bin/sh', 'bin/cat', 'bin/sleep', 'usr/bin/env']) {
    symlinkSync('/bin/busybox', join(root, path));
  }
}

/** conda-forge's Node and npm, and the libraries that they load. */
async function addNode(root: string): Promise<void> {
  const conda = condaEnvironment('node');
  const copy = (from: string, to: string) =>
    cpSync(from, join(root, to), { recursive: true, dereference: true });
  copy(join(conda, 'bin/node'), 'usr/local/bin/node');
  copy(join(conda, 'lib/node_modules/npm'), 'usr/local/lib/node_modules/npm');
  symlinkSync('../lib/node_modules/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  for (const [library] of (await execute('ldd', [join(conda, 'bin/node')])).matchAll(/\/\S+(?= \(0x)/g)) {
    copy(library, library.includes('/env/') ? join('usr/local/lib', basename(library)) : library);
  }
}

async function build(
  name: string,
  root: string,
  instructions: string,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const file = stateFile(
    'Containerfile',
    `FROM scratch\nCOPY . /\nENV PATH=/usr/local/bin:/usr/bin:/bin\n${instructions}\n`,
  );
  await execute('buildah', ['build', '--file', file, '--tag', name, root], env);
}

/** Pushes the sandbox and shell images, and returns the flags with which the project's Dockerfile builds here. */
export async function makeStandIns(env: NodeJS.ProcessEnv): Promise<string[]> {
  const root = join(STATE, 'image');
  addShell(root);
  await build(SHELL_IMAGE, root, 'ENTRYPOINT ["/bin/sleep", "86400"]', env);
  for (const name of [SHELL_IMAGE, SANDBOX_IMAGE]) await execute('buildah', ['push', SHELL_IMAGE, name], env);

  await addNode(root);
  const npm = `npm_config_offline=true npm_config_cache=/cache npm_config_registry=${process.env.npm_config_registry ?? ''}`;
  await build(NODE_IMAGE, root, `ENV ${npm}`, env);
  // A copy, because npm writes to its cache.
  cpSync(npmCache(), join(STATE, 'npm-cache'), { recursive: true });
  return [`--build-arg=BASE_IMAGE=${NODE_IMAGE}`, `--volume=${STATE}/npm-cache:/cache`];
}
