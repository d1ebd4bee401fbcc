/** Finds the real programs that the lab and the tests run, and installs the ones that are missing into .tools. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, symlinkSync } from 'node:fs';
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
  kubectl: `kubernetes-client=${kubernetes}`,
  helm: `kubernetes-helm=${helm}`,
  skopeo: 'skopeo=1.22.0',
  node: 'nodejs=24.16.0',
  jq: 'jq=1.8.2',
  oc: 'openshift-cli=4.20.2',
};

const onPath = (name: string) =>
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);

const run = (command: string, args: string[], cwd?: string) =>
  execFileSync(command, args, { cwd, stdio: ['ignore', 2, 2] });

/** Installs beside the final name and then links to it, since several labs may start at once. */
function installed(name: string, install: (folder: string) => void): string {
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

export function tool(name: keyof typeof PACKAGES): string {
  const found = isOldest ? undefined : onPath(name);
  if (found) return found;
  const spec = PACKAGES[name];
  const folder = installed(spec.replace('=', '-'), (into) => {
    const conda = ['micromamba', 'mamba', 'conda'].map(onPath).find(Boolean);
    if (!conda) {
      throw new Error(
        `${name} is not on PATH. Install it (conda-forge has ${spec}), or install micromamba, mamba or conda to have that done for you.`,
      );
    }
    run(conda, [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      join(into, 'env'),
      '--override-channels',
      '--channel',
      'conda-forge',
      spec,
    ]);
  });
  return join(folder, 'env/bin', name);
}

/** Debian's package, unpacked without root and without touching the system's package lists. */
export function registryTool(): string {
  const found = onPath('docker-registry') ?? onPath('registry');
  if (found) return found;
  const folder = installed('docker-registry', (into) => {
    if (!onPath('apt-get')) {
      throw new Error('docker-registry is not on PATH. Install the CNCF Distribution registry.');
    }
    mkdirSync(join(into, 'lists/partial'), { recursive: true });
    const options = ['-qq', '-o', `Dir::State::Lists=${into}/lists`, '-o', `Dir::Cache=${into}/lists`];
    run('apt-get', [...options, 'update']);
    run('apt-get', [...options, 'download', 'docker-registry'], into);
    run('sh', ['-c', 'dpkg-deb --extract docker-registry_*.deb . && rm -r lists'], into);
  });
  return join(folder, 'usr/bin/docker-registry');
}
