/** A real node, with OpenShift's kinds and namespaces, on which `make deploy` has installed pullguard. */
import { minimalCrds } from '../../lab/crds.ts';
import { CHART } from '../../lab/lab.ts';
import { applyAll } from '../../lab/manifests.ts';
import { startCluster } from '../../lab/node/cluster.ts';
import { assertConfined, execute, stateFile } from '../../lab/node/host.ts';
import { buildahEnvironment, makeStandIns, SANDBOX_IMAGE } from '../../lab/node/images.ts';
import { PRIVATE_REGISTRY, setPassword, startRegistries } from '../../lab/node/registry.ts';
import { ROOT, tool } from '../../lab/tools.ts';
import { globalSecret, KEY, namespace, object, SAMPLE_LOGINS, secret } from '../support/fixtures.js';
import { decoded, eventually, must, sampleCluster } from '../support/lab.js';

const DEPLOYER = { [PRIVATE_REGISTRY]: 'deployer:deployer-password' };
export const REPLICAS = object('apps/v1', 'Deployment', 'pullguard/pullguard');

/** Containers take longer than the lab's processes. */
export const inTime = (assertions) => eventually(assertions, 90_000);

class NodeCluster {
  #logins = { ...SAMPLE_LOGINS };
  #rotations = 0;

  async start(seed, values) {
    assertConfined();
    setPassword(...DEPLOYER[PRIVATE_REGISTRY].split(':'));
    await startRegistries();
    this.buildah = buildahEnvironment(DEPLOYER);
    const [cluster, buildFlags] = await Promise.all([
      startCluster(SANDBOX_IMAGE),
      makeStandIns(this.buildah),
    ]);
    Object.assign(this, cluster, { buildFlags });
    await applyAll(this.admin, [
      ...minimalCrds(),
      // The sample's image service has an image that does not exist.
      ...sampleCluster().map((each) =>
        each.kind === 'Deployment' ? { ...each, spec: { ...each.spec, replicas: 0 } } : each,
      ),
      namespace('pullguard', { 'pod-security.kubernetes.io/enforce': 'restricted' }),
      secret('pullguard/deployer', DEPLOYER),
      ...seed,
    ]);
    await this.deploy({
      VALUES: stateFile('values.json', { imagePullSecrets: [{ name: 'deployer' }], ...values }),
    });
    await this.helm('test', 'pullguard');
  }

  deploy(variables) {
    const all = {
      IMG: `${PRIVATE_REGISTRY}/tools/pullguard:test`,
      CONTAINER_TOOL: 'buildah',
      BUILD_FLAGS: this.buildFlags.join(' '),
      HELM_FLAGS: '--timeout=2m',
      ...variables,
    };
    const args = Object.entries(all).map((entry) => entry.join('='));
    return execute('make', ['-C', ROOT, 'deploy', ...args], { ...this.buildah, KUBECONFIG: this.kubeconfig });
  }

  kubectl = (...args) => execute(tool('kubectl'), args, { KUBECONFIG: this.kubeconfig });
  helm = (...args) =>
    execute(tool('helm'), ['--namespace=pullguard', ...args], { KUBECONFIG: this.kubeconfig });
  upgrade = (...flags) => this.helm('upgrade', 'pullguard', CHART, '--reuse-values', ...flags);
  read = async (manifest) => must(await this.admin.get(manifest));
  content = async (ref) => decoded((await this.read(secret(ref))).data[KEY]);

  /** Changes the password for one registry in the global pull secret, and returns all that it holds then. */
  async rotate(registry, user = 'user') {
    const password = `password-${++this.#rotations}`;
    this.#logins[registry] = `${user}:${password}`;
    const next = globalSecret(this.#logins);
    must(await this.admin.patch(next, { data: next.data }));
    return { password, content: decoded(next.data[KEY]) };
  }

  async podsOf(deployment) {
    const { metadata, spec } = await this.read(deployment);
    const selector = Object.entries(spec.selector.matchLabels).map((entry) => entry.join('='));
    return must(
      await this.admin.send('GET', `/api/v1/namespaces/${metadata.namespace}/pods?labelSelector=${selector}`),
    ).items;
  }

  /** Waits until the Deployment has only pods of its latest template, all ready, and returns them. */
  async settled(deployment) {
    let pods;
    await inTime(async () => {
      const { metadata, spec, status } = await this.read(deployment);
      pods = await this.podsOf(deployment);
      expect([status.observedGeneration, status.updatedReplicas ?? 0]).toEqual([
        metadata.generation,
        spec.replicas,
      ]);
      const isServing = (pod) => !pod.metadata.deletionTimestamp && pod.status.containerStatuses?.[0].ready;
      expect(pods.map(isServing)).toEqual(Array(spec.replicas).fill(true));
    });
    return pods;
  }

  async scale(deployment, replicas) {
    must(await this.admin.patch(deployment, { spec: { replicas } }));
    await this.settled(deployment);
  }

  logOf = async ({ metadata }) => this.kubectl('logs', `--namespace=${metadata.namespace}`, metadata.name);
}

export function useNode({ seed, values }) {
  const cluster = new NodeCluster();
  beforeAll(() => cluster.start(seed, values), 360_000);
  afterAll(async () => {
    if (!cluster.admin) return;
    await cluster.kubectl(
      'cluster-info',
      'dump',
      '--all-namespaces',
      `--output-directory=${process.env.REAL_NODE_LOGS}/cluster`,
    );
    await cluster.admin.close();
  });
  return cluster;
}
