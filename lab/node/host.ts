/** The inside of the namespaces that main.ts makes and enter.sh sets up. */
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { launch } from '../processes.ts';

export const NODE_IP = '10.88.0.1';
export const POD_NETWORK = '10.88.0.0/16';
/** In memory, and gone with the namespaces. */
export const STATE = '/var/lib/lab';

/** Throws unless a kubelet that started here would leave the host alone. */
export function assertConfined(): void {
  const mounts = readFileSync('/proc/self/mounts', 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.split(' '));
  const cgroups = mounts.filter(([, , type]) => type?.startsWith('cgroup')).map(([, target]) => target);
  const writable = ['/', '/proc/sys/vm', '/proc/sys/kernel', ...cgroups].filter(
    (path) => !mounts.findLast(([, target]) => target === path)?.[3]?.startsWith('ro'),
  );
  if (!process.env.REAL_NODE_LOGS || writable.length > 0) {
    throw new Error(
      `The real node runs only under "make test-node". Not read-only here: ${writable.join(', ')}`,
    );
  }
}

/** Writes text, or anything else as JSON, and returns the path. */
export function stateFile(name: string, content: string | object): string {
  const path = join(STATE, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

/** It runs until the namespaces end. */
export function startDaemon(program: string, args: readonly string[]): void {
  launch(program, args, join(process.env.REAL_NODE_LOGS ?? STATE, `${basename(program)}.log`)).unref();
}

/** Returns the standard output, and throws if the command fails. */
export const execute = async (
  command: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv = {},
): Promise<string> =>
  (await promisify(execFile)(command, args, { env: { ...process.env, ...env }, maxBuffer: Infinity })).stdout;
