/** Runs a command, the tests of `make test-node`, in new namespaces in which a real kubelet cannot touch the host. */
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../tools.ts';
import { installPrograms } from './programs.ts';

/** Wide enough for the UIDs that OpenShift gives to pods. */
const ID_MAP = '0 0 2147483647';

if (process.getuid?.() !== 0) {
  console.error(
    'The real node needs root, to map a range of user IDs. Run: sudo env "PATH=$PATH" make test-node',
  );
  process.exit(2);
}

const programs = installPrograms();
const logs = realpathSync(mkdtempSync(join(tmpdir(), 'pullguard-node-')));
// The names in npm's cache include the registry.
const registry = execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim();

// The shell says when it is in its user namespace, and waits there until the IDs are mapped.
const handshake = 'echo >&3; read -r _; exec "$@" 3>&-';
const namespaces = ['--mount', '--pid', '--net', '--uts', '--ipc', '--mount-proc', '--fork', '--kill-child'];
const enter = ['unshare', ...namespaces, join(ROOT, 'lab/node/enter.sh'), logs, ...process.argv.slice(2)];
const child = spawn('unshare', ['--user', 'sh', '-ec', handshake, 'sh', ...enter], {
  stdio: ['pipe', 'inherit', 'inherit', 'pipe'],
  env: { ...programs, REAL_NODE_LOGS: logs, npm_config_registry: registry },
});
// Every process of the namespaces ends with their first.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => child.kill('SIGKILL'));
child.stdio[3]?.once('data', () => {
  for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${String(child.pid)}/${map}`, ID_MAP);
  child.stdin?.end('\n');
});

const [code] = (await once(child, 'exit')) as [number | null];
if (code === 0 && !process.env.KEEP_LABS) rmSync(logs, { recursive: true });
else console.error(`The node's logs are in ${logs}`);
process.exitCode = code ?? 1;
