/** A real etcd and kube-apiserver, on loopback. */
import { execFile, type ChildProcess } from 'node:child_process';
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { KeyPair } from '../src/core/certificates.ts';
import { issue } from '../src/tls/issue.ts';
import { Admin } from './admin.ts';
import { claimNetwork } from './network.ts';
import { end, freePort, isRunning, launch, until } from './processes.ts';
import { tool } from './tools.ts';

const HOST = '127.0.0.1';
const YEAR_MS = 365 * 24 * 60 * 60 * 1000;

export function kubeconfigFor(server: string, ca: string, user: object): string {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      { name: 'lab', cluster: { server, 'certificate-authority-data': Buffer.from(ca).toString('base64') } },
    ],
    users: [{ name: 'lab', user }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    'current-context': 'lab',
  });
}

export interface ControlPlane {
  readonly server: string;
  /** The API server's, good for anything else on 127.0.0.1 too. The certificate is followed by its CA's. */
  readonly identity: KeyPair;
  readonly kubeconfig: string;
  readonly admin: Admin;
  /** The first two octets of this lab's own loopback addresses. Services have the lower half, and pods the upper. */
  readonly network: string;
  restartApiServer(): Promise<void>;
  /** Takes a snapshot of etcd. Returns the way to restore it, which restarts etcd and the API server. */
  backUp(): Promise<() => Promise<void>>;
  stop(): Promise<void>;
}

export async function startControlPlane(dir: string): Promise<ControlPlane> {
  const [etcdProgram, apiServerProgram] = [tool('etcd'), tool('kube-apiserver')];
  const file = (name: string, content: string) => {
    writeFileSync(join(dir, name), content, { mode: 0o600 });
    return join(dir, name);
  };
  const claim = await claimNetwork();
  const network = claim.prefix;
  // Each on an address of its own, since a port that is free now may be given out again before etcd has bound it.
  const urlOn = async (host: string) => `http://${host}:${await freePort(host)}`;
  const [clients, peers] = [await urlOn(`${network}.255.253`), await urlOn(`${network}.255.252`)];
  const data = join(dir, 'etcd');
  const member = [
    `--data-dir=${data}`,
    `--initial-advertise-peer-urls=${peers}`,
    `--initial-cluster=default=${peers}`,
  ];
  const startEtcd = () =>
    launch(
      etcdProgram,
      [
        ...member,
        `--listen-client-urls=${clients}`,
        `--advertise-client-urls=${clients}`,
        `--listen-peer-urls=${peers}`,
        '--unsafe-no-fsync',
      ],
      join(dir, 'etcd.log'),
    );
  const etcdctl = (...args: string[]) => promisify(execFile)(join(dirname(etcdProgram), 'etcdctl'), args);
  rmSync(data, { recursive: true, force: true });
  let etcd = startEtcd();

  const identity = await issue([HOST], YEAR_MS);
  const token = randomBytes(16).toString('hex');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signingKey = file('service-accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  const port = await freePort(HOST);
  const args = [
    `--etcd-servers=${clients}`,
    `--bind-address=${HOST}`,
    `--advertise-address=${HOST}`,
    `--secure-port=${port}`,
    `--tls-cert-file=${file('kube-apiserver.crt', identity.cert)}`,
    `--tls-private-key-file=${file('kube-apiserver.key', identity.key)}`,
    `--token-auth-file=${file('tokens.csv', `${token},admin,admin,system:masters\n`)}`,
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    // Every ClusterIP is then a loopback address, which a local process can serve.
    `--service-cluster-ip-range=${network}.0.0/17`,
    '--endpoint-reconciler-type=none',
    '--kubelet-preferred-address-types=InternalIP',
    // As on OpenShift.
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
    // Both need controllers that the lab lacks. The second also fails writes on a host that stalls for ten seconds.
    '--disable-admission-plugins=ServiceAccount,ResourceQuota',
  ];
  const server = `https://${HOST}:${port}`;
  const admin = new Admin(server, identity.cert, token);
  const log = join(dir, 'kube-apiserver.log');
  let apiServer: ChildProcess | undefined;

  const startApiServer = async () => {
    const started = (apiServer = launch(apiServerProgram, args, log));
    await until(
      `the API server (see ${log})`,
      async () => !isRunning(started) || (await admin.send('GET', '/readyz')).ok,
    );
    if (!isRunning(started)) throw new Error(`the API server stopped; see ${log}`);
  };
  await startApiServer();

  return {
    server,
    identity,
    admin,
    network,
    kubeconfig: file('kubeconfig', kubeconfigFor(server, identity.cert, { token })),
    restartApiServer: () => end(apiServer).then(startApiServer),
    async backUp() {
      const snapshot = join(dir, 'etcd.snapshot');
      await etcdctl('snapshot', 'save', snapshot, `--endpoints=${clients}`);
      return async () => {
        await Promise.all([end(apiServer), end(etcd)]);
        rmSync(data, { recursive: true });
        await etcdctl('snapshot', 'restore', snapshot, ...member);
        etcd = startEtcd();
        await startApiServer();
      };
    },
    async stop() {
      await Promise.all([admin.close(), end(apiServer), end(etcd)]);
      claim.release();
    },
  };
}
