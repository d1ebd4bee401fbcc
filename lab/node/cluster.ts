/** A whole cluster of one node: the control plane with its controllers, containerd, the kubelet and kube-proxy. */
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { issue } from '../../src/tls/issue.ts';
import { Admin } from '../admin.ts';
import { kubeconfigFor } from '../control-plane.ts';
import { until } from '../processes.ts';
import { tool } from '../tools.ts';
import { assertConfined, NODE_IP, POD_NETWORK, startDaemon, STATE, stateFile } from './host.ts';
import { unpacked } from './programs.ts';

export interface Cluster {
  readonly admin: Admin;
  readonly kubeconfig: string;
}

const SERVICES = '10.96.0.0/16';
const KUBERNETES_SERVICE = '10.96.0.1';
const DAY_MS = 24 * 60 * 60 * 1000;

async function startControlPlane(): Promise<Cluster> {
  const { cert, key } = await issue([NODE_IP, KUBERNETES_SERVICE], DAY_MS);
  const [server, token] = [`https://${NODE_IP}:6443`, randomUUID()];
  const certFile = stateFile('kube-apiserver.crt', cert);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const signingKey = stateFile('service-accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const kubeconfig = stateFile('kubeconfig', kubeconfigFor(server, cert, { token }));

  startDaemon(tool('etcd'), [`--data-dir=${STATE}/etcd`]);
  startDaemon(tool('kube-apiserver'), [
    '--etcd-servers=http://127.0.0.1:2379',
    `--advertise-address=${NODE_IP}`,
    `--tls-cert-file=${certFile}`,
    `--tls-private-key-file=${stateFile('kube-apiserver.key', key)}`,
    `--token-auth-file=${stateFile('tokens.csv', `${token},admin,admin,system:masters\n`)}`,
    '--authorization-mode=RBAC',
    `--service-account-issuer=${server}`,
    `--service-account-key-file=${signingKey}`,
    `--service-account-signing-key-file=${signingKey}`,
    `--service-cluster-ip-range=${SERVICES}`,
    '--kubelet-preferred-address-types=InternalIP',
    '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
  ]);
  const admin = new Admin(server, cert, token);
  await until('the API server', async () => (await admin.send('GET', '/readyz')).ok);

  const common = [`--kubeconfig=${kubeconfig}`, '--leader-elect=false', '--secure-port=0'];
  startDaemon(tool('kube-scheduler'), common);
  startDaemon(tool('kube-controller-manager'), [
    ...common,
    `--root-ca-file=${certFile}`,
    `--service-account-private-key-file=${signingKey}`,
    `--flex-volume-plugin-dir=${STATE}/volume-plugins`,
  ]);
  return { admin, kubeconfig };
}

function startContainerd(sandboxImage: string): void {
  stateFile('cni/pods.conf', {
    cniVersion: '0.4.0',
    name: 'pods',
    type: 'bridge',
    bridge: 'cni0',
    hairpinMode: true,
    ipam: { type: 'host-local', subnet: POD_NETWORK, gateway: NODE_IP, routes: [{ dst: '0.0.0.0/0' }] },
  });
  const config = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${sandboxImage}"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = { bin_dir = "${unpacked('usr/lib/cni')}", conf_dir = "${STATE}/cni" }
`;
  startDaemon('containerd', [`--config=${stateFile('containerd.toml', config)}`]);
}

function startKubelet(kubeconfig: string): void {
  const config = stateFile('kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock',
    // Only this cluster can reach its port.
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: 'AlwaysAllow' },
    featureGates: { KubeletInUserNamespace: true },
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    localStorageCapacityIsolation: false,
    evictionHard: {},
    failSwapOn: false,
    resolvConf: '',
    volumePluginDir: `${STATE}/volume-plugins`,
  });
  startDaemon(tool('kubelet'), [`--config=${config}`, `--kubeconfig=${kubeconfig}`, `--node-ip=${NODE_IP}`]);
  startDaemon(tool('kube-proxy'), [
    `--kubeconfig=${kubeconfig}`,
    '--proxy-mode=iptables',
    `--cluster-cidr=${POD_NETWORK}`,
    // These would be settings of the host's kernel.
    '--conntrack-max-per-core=0',
    '--conntrack-tcp-timeout-established=0',
    '--conntrack-tcp-timeout-close-wait=0',
  ]);
}

export async function startCluster(sandboxImage: string): Promise<Cluster> {
  assertConfined();
  startContainerd(sandboxImage);
  const cluster = await startControlPlane();
  startKubelet(cluster.kubeconfig);
  await until('the node to take pods', async () => {
    const { ok, body } = await cluster.admin.send<{ spec?: { taints?: object[] } }>(
      'GET',
      '/api/v1/nodes/node',
    );
    return ok && !body.spec?.taints;
  });
  return cluster;
}
