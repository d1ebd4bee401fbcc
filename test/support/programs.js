import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { BUNDLE } from '../../lab/replica.ts';
import { tool } from '../../lab/tools.ts';
import { scratchFolder } from './lab.js';

/** Never with the caller's own cluster, proxy or CAs. */
const isolated = () => ({
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/_proxy$|^NODE_EXTRA_CA_CERTS$/i.test(name)),
  ),
  KUBECONFIG: '/nonexistent',
});

export async function run(command, args, { input = '', env, ...options } = {}) {
  const child = spawn(command, args, { env: { ...isolated(), ...env }, ...options });
  child.stdin.on('error', () => {}).end(input);
  const [stdout, stderr, [code]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code, stdout, stderr };
}

export const pullguard = (args, options) => run(process.execPath, [BUNDLE, ...args], options);

const folders = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

export function folderWith(files = {}) {
  const folder = scratchFolder();
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o700 });
  }
  return folder;
}

// Registries in fixtures are never contacted, so logging in only writes the entry. Like podman, it keeps only `auth`.
const PODMAN = `#!${process.execPath}
const fs = require('node:fs');
const [file, scope] = process.argv.slice(4);
const { auths = {} } = fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)) : {};
const kept = Object.fromEntries(Object.entries(auths).map(([key, { auth }]) => [key, { auth }]));
fs.writeFileSync(file, JSON.stringify({ auths: { ...kept, [scope]: { auth: btoa(process.env.PODMAN_LOGIN ?? 'logged:in') } } }));
`;

/** A folder to work in, and a shell there with the real oc and jq, as an admin has. */
export function adminShell(cluster, files) {
  const cwd = folderWith(files);
  const home = folderWith({
    'bin/podman': PODMAN,
    'bin/pullguard': `#!/bin/sh\nexec "${process.execPath}" "${BUNDLE}" "$@" $MORE_FLAGS\n`,
  });
  symlinkSync('pullguard', join(home, 'bin/kubectl-pullguard'));
  for (const name of ['oc', 'jq']) symlinkSync(tool(name), join(home, 'bin', name));
  const env = {
    KUBECONFIG: cluster?.lab.plane.kubeconfig ?? '/nonexistent',
    HOME: home,
    TMPDIR: home,
    XDG_STATE_HOME: '',
    PATH: `${home}/bin:${process.env.PATH}`,
  };
  return {
    cwd,
    home,
    sh: (command, options) =>
      run('sh', ['-c', command], { cwd, ...options, env: { ...env, ...options?.env } }),
    read: (name) => readFileSync(join(cwd, name), 'utf8'),
  };
}

/** Runs a suggested command as an admin who pastes it would. Its `rotate` asks neither them nor a fixture's registry. */
export async function runFix(cluster, command, files) {
  expect(
    await adminShell(cluster, files).sh(command, { env: { MORE_FLAGS: '--no-verify --yes' } }),
  ).toMatchObject({ code: 0 });
}
