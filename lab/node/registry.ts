/** Real registries on the node's loopback, where containerd and buildah accept plain HTTP. */
import { hashSync } from 'bcryptjs';
import { until } from '../processes.ts';
import { registryTool } from '../tools.ts';
import { startDaemon, STATE, stateFile } from './host.ts';

/** Asks for a password. */
export const PRIVATE_REGISTRY = '127.0.0.1:5000';
/** Holds only the sandbox image, which containerd pulls without a credential. */
export const OPEN_REGISTRY = '127.0.0.1:5001';

const hashes = new Map<string, string>();

/** The user's old password stops working at once, since the registry checks this file on every request. */
export function setPassword(user: string, password: string): void {
  hashes.set(user, hashSync(password, 4));
  stateFile('htpasswd', [...hashes].map((entry) => `${entry.join(':')}\n`).join(''));
}

async function start(addr: string, auth?: object): Promise<void> {
  const name = `registry-${new URL(`http://${addr}`).port}`;
  const storage = { filesystem: { rootdirectory: `${STATE}/${name}` } };
  startDaemon(registryTool(), [
    'serve',
    stateFile(`${name}.json`, { version: '0.1', http: { addr }, storage, auth }),
  ]);
  await until(`the registry at ${addr}`, async () => (await fetch(`http://${addr}/`)).ok);
}

export async function startRegistries(): Promise<void> {
  await start(PRIVATE_REGISTRY, { htpasswd: { realm: 'lab', path: `${STATE}/htpasswd` } });
  await start(OPEN_REGISTRY);
}
