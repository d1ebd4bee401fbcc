/** What the real node needs from the network. It is installed first, since the node's namespaces have no network. */
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import {
  condaEnvironment,
  debianPackages,
  installed,
  registryTool,
  ROOT,
  runInstaller,
  tool,
} from '../tools.ts';

const PACKAGES = [
  'containerd',
  'runc',
  'containernetworking-plugins',
  'iptables',
  'iproute2',
  'buildah',
  'busybox-static',
];

/** A path inside the unpacked Debian packages. */
export const unpacked = (path: string): string => join(debianPackages('container-tools', PACKAGES), path);

/** Newer releases of Debian keep nothing in /bin. */
export const busybox = (): string =>
  unpacked(existsSync(unpacked('bin/busybox')) ? 'bin/busybox' : 'usr/bin/busybox');

/** Lets the Dockerfile's `npm ci` run offline. */
export function npmCache(): string {
  const lock = createHash('sha256')
    .update(readFileSync(join(ROOT, 'package-lock.json')))
    .digest('hex');
  const folder = installed(`npm-cache-${lock.slice(0, 12)}`, (into) => {
    for (const file of ['package.json', 'package-lock.json']) {
      copyFileSync(join(ROOT, file), join(into, file));
    }
    runInstaller(
      'npm',
      ['ci', '--ignore-scripts', '--no-audit', '--silent', '--cache', join(into, 'cache')],
      into,
    );
    rmSync(join(into, 'node_modules'), { recursive: true });
  });
  return join(folder, 'cache');
}

/** Debian's install script would make these links. */
const iptablesCommands = () =>
  installed('iptables-commands', (into) => {
    for (const name of ['iptables', 'iptables-save', 'iptables-restore']) {
      symlinkSync(unpacked('usr/sbin/xtables-nft-multi'), join(into, name));
    }
  });

/** Installs whatever is missing, and returns the environment in which the programs find each other. */
export function installPrograms(): NodeJS.ProcessEnv {
  for (const name of [
    'etcd',
    'kube-apiserver',
    'kube-controller-manager',
    'kube-scheduler',
    'kube-proxy',
    'kubelet',
    'kubectl',
  ] as const) {
    tool(name);
  }
  condaEnvironment('node');
  registryTool();
  npmCache();
  const libraries = readdirSync(unpacked('usr/lib')).find((name) => name.includes('-linux-')) ?? '';
  const folders = [
    iptablesCommands(),
    ...['usr/bin', 'usr/sbin', 'bin', 'sbin'].map(unpacked),
    dirname(tool('helm')),
  ];
  return {
    PATH: [...folders, process.env.PATH, '/usr/sbin', '/sbin'].join(delimiter),
    UNPACKED_LIBRARIES: unpacked(join('usr/lib', libraries)),
    XTABLES_LIBDIR: unpacked(join('usr/lib', libraries, 'xtables')),
  };
}
