/** Finds the real programs that the lab and the tests run, and installs the ones that are missing into .tools. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('..', import.meta.url));
const TOOLS = join(ROOT, '.tools');

/** LAB_PROFILE=oldest is OpenShift 4.12's Kubernetes, with Helm 3. It ignores PATH, since the versions are its point. */
export const isOldest = process.env.LAB_PROFILE === 'oldest';
const [kubernetes, helm] = isOldest ? ['1.25.3', '3.19.0'] : ['1.34.3', '4.2.0'];

const PACKAGES = {
  etcd: 'etcd=3.4.16',
  'kube-apiserver': `kubernetes-server=${kubernetes}`,
  'kube-controller-manager': `kubernetes-server=${kubernetes}`,
  'kube-scheduler': `kubernetes-server=${kubernetes}`,
  'kube-proxy': `kubernetes-server=${kubernetes}`,
  kubelet: `kubernetes-server=${kubernetes}`,
  kubectl: `kubernetes-client=${kubernetes}`,
  helm: `kubernetes-helm=${helm}`,
  skopeo: 'skopeo=1.22.0',
  node: 'nodejs=26.10.0',
  jq: 'jq=1.8.2',
  oc: 'openshift-cli=4.20.2',
  actionlint: 'actionlint=1.7.12',
  shellcheck: 'shellcheck=0.11.0',
};

const onPath = (name: string) =>
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

export const runInstaller = (command: string, args: string[], cwd?: string) =>
  execFileSync(command, args, { cwd, stdio: ['ignore', 2, 2] });

/** Installs beside the final name and then links to it, since several labs may start at once. */
export function installed(name: string, install: (folder: string) => void): string {
  const link = join(TOOLS, name);
  if (existsSync(link)) return link;
  process.stderr.write(`Installing ${name} into .tools\n`);
  mkdirSync(TOOLS, { recursive: true });
  const folder = mkdtempSync(`${link}-`);
  install(folder);
  symlinkSync(basename(folder), `${folder}.link`);
  renameSync(`${folder}.link`, link);
  return link;
}

type Tool = keyof typeof PACKAGES;

/** The folder of conda-forge's package, whatever is on PATH. */
export function condaEnvironment(name: Tool): string {
  const spec = PACKAGES[name];
  const folder = installed(spec.replace('=', '-'), (into) => {
    const conda = ['micromamba', 'mamba', 'conda'].map(onPath).find(Boolean);
    if (!conda) {
      throw new Error(
        `${name} is missing. Install micromamba, mamba or conda, to have conda-forge's ${spec} installed for you.`,
      );
    }
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    runInstaller(conda, ['create', '--yes', '--quiet', '--prefix', join(into, 'env'), ...channel, spec]);
  });
  return join(folder, 'env');
}

export const tool = (name: Tool): string =>
  (isOldest ? undefined : onPath(name)) ?? join(condaEnvironment(name), 'bin', name);

/** Debian's packages, and what they need that the system lacks, unpacked without touching the system. */
export function debianPackages(name: string, packages: readonly string[]): string {
  return installed(name, (into) => {
    if (!onPath('apt-get')) {
      throw new Error(`${packages.join(', ')} must come from apt-get, which is not on PATH.`);
    }
    const apt = join(into, 'apt');
    for (const folder of ['lists', 'archives']) mkdirSync(join(apt, folder, 'partial'), { recursive: true });
    const options = [`Dir::State::Lists=${apt}/lists`, `Dir::Cache=${apt}`, 'Debug::NoLocking=true'];
    const aptGet = (...args: string[]) =>
      runInstaller('apt-get', ['-qq', ...options.flatMap((each) => ['-o', each]), ...args]);
    aptGet('update');
    aptGet('install', '--download-only', '--reinstall', '--no-install-recommends', ...packages);
    for (const archive of readdirSync(join(apt, 'archives')).filter((file) => file.endsWith('.deb'))) {
      runInstaller('dpkg-deb', ['--extract', join(apt, 'archives', archive), into]);
    }
    rmSync(apt, { recursive: true });
  });
}

export const registryTool = (): string =>
  onPath('docker-registry') ??
  onPath('registry') ??
  join(debianPackages('docker-registry', ['docker-registry']), 'usr/bin/docker-registry');

/** conda-forge's Prometheus comes without it. */
export const promtool = (): string =>
  onPath('promtool') ?? join(debianPackages('prometheus', ['prometheus']), 'usr/bin/promtool');
