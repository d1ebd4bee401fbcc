/**
 * Stand-ins for Cluster API's controllers, kubeadm's bootstrap provider and the AWS provider, with the faults of the
 * real ones. A machine joins unless its data has the word BROKEN.
 */
import { randomBytes } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { awsMachinePool, base64, bootstrapSecret, machinePool, object } from './fixtures.js';
import { decoded, must, sleep } from './lab.js';

export const OPT_IN = 'pullguard.dev/refresh-on-bootstrap-change';
export const AUTH_FILE = '/etc/containerd/auth.toml';
const BOOTSTRAP = 'bootstrap.cluster.x-k8s.io';
const LAST_APPLIED_TAGS = 'sigs.k8s.io/cluster-api-provider-aws-last-applied-tags';

const newToken = () => `${randomBytes(3).toString('hex')}.${randomBytes(8).toString('hex')}`;
const joins = ({ data }) => !data.includes('BROKEN');
const indent = (text) => text.replace(/^|(?<=\n)/g, '      ');

const ARGUMENTS = {
  v1beta3: (labels) => `    node-labels: ${labels}`,
  v1beta4: (labels) => `  - name: node-labels\n    value: ${labels}`,
};

/** In the layout of kubeadm's provider. */
export function generatedData(files, { token = newToken(), version = 'v1beta3', labels = 'a=b' } = {}) {
  const join = `---
apiVersion: kubeadm.k8s.io/${version}
discovery:
  bootstrapToken:
    apiServerEndpoint: api.example.com:6443
    token: ${token}
kind: JoinConfiguration
nodeRegistration:
  kubeletExtraArgs:
${ARGUMENTS[version](labels)}
`;
  const entries = Object.entries({ ...files, '/run/kubeadm/kubeadm-join-config.yaml': join }).map(
    ([path, content]) => `-   path: ${path}\n    content: |\n${indent(content)}\n`,
  );
  return `## template: jinja\n#cloud-config\n\nwrite_files:\n${entries.join('')}runcmd:\n  - kubeadm join\n`;
}

class StandIn {
  #running = true;
  #loop;
  /** While it is set, no machine is replaced. */
  held = false;
  made = 0;

  constructor({ admin }, name, { clusterName = name, namespace = 'capi', replicas = 2, ...options } = {}) {
    Object.assign(this, {
      admin,
      name,
      clusterName,
      namespace,
      replicas,
      options,
      ref: `${namespace}/${name}`,
    });
    this.source = object('v1', 'Secret', `${this.ref}-auth`);
    this.files = [{ path: AUTH_FILE, contentFrom: { secret: { name: `${name}-auth`, key: 'auth' } } }];
  }

  setContent = (text) => this.admin.apply({ ...this.source, data: { auth: base64(`${text}\n`) } });
  read = async (manifest = this.manifest) => must(await this.admin.get(manifest));
  patch = async (patch, manifest = this.manifest) => must(await this.admin.patch(manifest, patch));

  /** Undefined while the Secret is missing. */
  async generate(options) {
    const { ok, body } = await this.admin.get(this.source);
    return ok ? generatedData({ [AUTH_FILE]: decoded(body.data.auth) }, options) : undefined;
  }

  async setStatus(manifest, status) {
    if (isDeepStrictEqual(status, this.written?.[manifest.kind])) return;
    must(await this.admin.patch(manifest, { status }, { subresource: 'status' }));
    this.written = { ...this.written, [manifest.kind]: status };
  }

  run() {
    this.#running = true;
    this.#loop = (async () => {
      for (; this.#running; await sleep(150)) await this.tick();
    })();
    return this;
  }

  async stop() {
    this.#running = false;
    await this.#loop;
  }
}

/** A MachinePool with a KubeadmConfig and an AWSMachinePool. */
export class AwsPool extends StandIn {
  instances = [];
  refreshes = 0;
  /** What AWS answers to a request for a refresh, if it refuses. */
  refusal;
  #refreshing = [];
  #lookedAt;

  async start(content = 'first') {
    const { ref, name, clusterName, replicas, options } = this;
    this.token = newToken();
    const discovery = options.discoveryFile
      ? { file: { kubeConfigPath: '/etc/d.conf' } }
      : { bootstrapToken: { token: this.token } };
    this.config = object(`${BOOTSTRAP}/v1beta2`, 'KubeadmConfig', ref, {
      spec: { files: this.files, joinConfiguration: { discovery } },
    });
    this.aws = awsMachinePool(ref, { awsLaunchTemplate: { ami: { id: 'ami-1' } } });
    this.manifest = machinePool(ref, undefined, undefined, clusterName);
    this.manifest.spec.replicas = replicas;
    this.manifest.spec.template.spec.bootstrap.configRef = {
      apiGroup: BOOTSTRAP,
      kind: 'KubeadmConfig',
      name,
    };
    await this.setContent(content);
    await this.admin.apply(this.config);
    await this.#writeData();
    await this.admin.apply(this.aws);
    await this.admin.apply(this.manifest);
    this.template = { data: await this.#data(), ami: 'ami-1' };
    await this.tick();
    return this.run();
  }

  #data = async () => decoded((await this.read(bootstrapSecret(this.ref, ''))).data.value);
  #tokenSecret = () => object('v1', 'Secret', `kube-system/bootstrap-token-${this.token.split('.')[0]}`);

  async #writeData(options) {
    const token = newToken();
    const data = await this.generate({ token, ...options });
    if (!data) return;
    this.token = token;
    await this.admin.apply(this.#tokenSecret());
    await this.admin.apply(bootstrapSecret(this.ref, data));
    if (this.options.discoveryFile) return;
    await this.admin.patch(this.config, {
      spec: { joinConfiguration: { discovery: { bootstrapToken: { token } } } },
    });
  }

  /** The token's ten minutes are up. It is only extended while the pool lacks a node. */
  async regenerate(options) {
    const { spec, status } = await this.read();
    if (!this.options.discoveryFile && (status.nodeRefs ?? []).length === spec.replicas) {
      await this.#writeData(options);
    }
  }

  async change(content) {
    await this.setContent(content);
    await this.regenerate();
  }

  launch() {
    this.instances.push({ id: `aws:///zone/i-${this.name}-${++this.made}`, data: this.template.data });
  }

  /** As when it is cancelled or fails, which shows nowhere. */
  dropRefresh() {
    this.#refreshing = [];
  }

  async tick() {
    const [pool, aws, config] = await Promise.all(
      [this.manifest, this.aws, this.config].map((each) => this.read(each)),
    );
    if (!isDeepStrictEqual(config.metadata.annotations, this.configAnnotations)) {
      this.configAnnotations = config.metadata.annotations;
      if (!(await this.admin.get(this.#tokenSecret())).ok) await this.#writeData();
    }
    // An instance that cannot join passes AWS's health checks all the same.
    const next = this.held ? undefined : this.#refreshing.shift();
    this.instances = this.instances.filter((each) => each !== next).slice(0, pool.spec.replicas);
    while (this.instances.length < pool.spec.replicas) this.launch();
    // The provider watches no Secret and no instance.
    const seen = [
      pool.metadata.annotations,
      pool.spec.replicas,
      aws.spec.additionalTags,
      aws.spec.awsLaunchTemplate,
    ];
    if (!isDeepStrictEqual(seen, this.#lookedAt)) await this.#look(aws);
    this.#lookedAt = seen;
    await this.#followList(pool);
  }

  async #look({ metadata, spec: { additionalTags = {}, awsLaunchTemplate } }) {
    const applied = JSON.parse(metadata.annotations?.[LAST_APPLIED_TAGS] ?? '{}');
    const startsRefresh =
      !isDeepStrictEqual(applied, additionalTags) || awsLaunchTemplate.ami.id !== this.template.ami;
    this.template = { data: await this.#data(), ami: awsLaunchTemplate.ami.id };
    if (startsRefresh) {
      const [status, message] = [this.refusal ? 'False' : 'True', this.refusal];
      const lastTransitionTime = '2026-01-01T00:00:00Z';
      await this.setStatus(this.aws, {
        conditions: [
          { type: 'PostLaunchTemplateUpdateOperationSuccess', status, message, lastTransitionTime },
        ],
      });
      if (this.refusal) return;
      this.refreshes++;
      this.#refreshing = [...this.instances];
    }
    this.listed =
      this.options.listsNothing && !startsRefresh && this.refreshes === 0 ? [] : [...this.instances];
    await this.patch(
      {
        metadata: { annotations: { [LAST_APPLIED_TAGS]: JSON.stringify(additionalTags) } },
        spec: { providerIDList: this.listed.map(({ id }) => id) },
      },
      this.aws,
    );
  }

  /** The spec is written first. Only the phase and the deprecated count tell the truth. */
  async #followList(pool) {
    const providerIDList = this.listed.map(({ id }) => id);
    const isSame = isDeepStrictEqual(providerIDList, pool.spec.providerIDList ?? []);
    const { metadata, spec } = isSame ? pool : await this.patch({ spec: { providerIDList } });
    if (!isSame) await sleep(50);
    const nodes = this.listed.filter(joins).map(({ id }) => ({ name: id.split('/').at(-1) }));
    await this.setStatus(this.manifest, {
      observedGeneration: metadata.generation,
      phase: nodes.length === spec.replicas ? 'Running' : 'ScalingUp',
      replicas: providerIDList.length,
      readyReplicas: providerIDList.length,
      nodeRefs: nodes.length > 0 || providerIDList.length === 0 ? nodes : pool.status?.nodeRefs?.slice(0, 1),
      deprecated: { v1beta1: { readyReplicas: nodes.length || null } },
    });
  }
}

/** A MachineDeployment or, with `kind`, a control plane. Neither notices a change to a Secret. */
export class Group extends StandIn {
  machines = [];
  rollouts = 0;
  #revision;

  async start(content = 'first') {
    const { ref, name, clusterName, replicas, files } = this;
    const { kind = 'MachineDeployment', version = 'v1beta2', optedIn = true, labels } = this.options;
    const metadata = {
      annotations: optedIn ? { [OPT_IN]: 'true' } : {},
      labels: { 'cluster.x-k8s.io/cluster-name': clusterName, ...labels },
    };
    this.configTemplate = object(`${BOOTSTRAP}/v1beta2`, 'KubeadmConfigTemplate', ref, {
      spec: { template: { spec: { files } } },
    });
    const referTo = (group, kind) => ({
      kind,
      name,
      ...(version === 'v1beta2' ? { apiGroup: group } : { apiVersion: `${group}/${version}` }),
    });
    this.machineSpec = {
      clusterName,
      infrastructureRef: referTo('infrastructure.cluster.x-k8s.io', 'AnyMachineTemplate'),
    };
    const template = {
      spec: {
        ...this.machineSpec,
        version: 'v1.30.0',
        bootstrap: { configRef: referTo(BOOTSTRAP, 'KubeadmConfigTemplate') },
      },
    };
    const isDeployment = kind === 'MachineDeployment';
    this.label = { [`cluster.x-k8s.io/${isDeployment ? 'deployment' : 'control-plane'}-name`]: name };
    this.manifest = isDeployment
      ? object(`cluster.x-k8s.io/${version}`, kind, ref, {
          metadata,
          spec: { clusterName, replicas, selector: { matchLabels: this.label }, template },
        })
      : object(`controlplane.cluster.x-k8s.io/${version}`, kind, ref, {
          metadata,
          spec: { replicas, kubeadmConfigSpec: { files } },
        });
    await this.setContent(content);
    await this.admin.apply(this.configTemplate);
    await this.admin.apply(this.manifest);
    for (let count = 0; count < replicas; count++) await this.tick();
    return this.run();
  }

  async #add() {
    const name = `${this.name}-${++this.made}`;
    const data = await this.generate();
    if (!data) return;
    const ref = `${this.namespace}/${name}`;
    await this.admin.apply(bootstrapSecret(ref, data));
    const manifest = object(`cluster.x-k8s.io/${this.options.version ?? 'v1beta2'}`, 'Machine', ref, {
      metadata: { labels: this.label },
      spec: { ...this.machineSpec, providerID: `any://${name}`, bootstrap: { dataSecretName: name } },
    });
    const { metadata } = await this.admin.apply(manifest);
    this.machines.push({ manifest, data, revision: this.#revision, createdAt: metadata.creationTimestamp });
  }

  /** One more Machine at a time, and an old one goes only when enough others are available. */
  async tick() {
    const { metadata, spec } = await this.read();
    const after = spec.rollout?.after ?? spec.rolloutAfter;
    const isDue =
      after && Date.parse(after) < Date.now() && this.machines.some(({ createdAt }) => createdAt < after);
    const revision = [spec.template?.spec.version, isDue ? after : this.#revision?.split(' ')[1]].join(' ');
    if (this.#revision && revision !== this.#revision) this.rollouts++;
    this.#revision = revision;

    const old = this.machines.filter((each) => each.revision !== revision);
    const available = () => this.machines.filter(joins).length;
    const spare = old.find((each) => !joins(each)) ?? (available() > spec.replicas ? old[0] : undefined);
    if (spare && !this.held) {
      for (const each of [
        spare.manifest,
        bootstrapSecret(`${this.namespace}/${spare.manifest.metadata.name}`, ''),
      ]) {
        must(await this.admin.delete(each));
      }
      this.machines = this.machines.filter((each) => each !== spare);
    } else if (this.machines.length < spec.replicas + Number(old.length > 0 && !this.held)) {
      await this.#add();
    }
    const upToDate = this.machines.filter((each) => each.revision === revision).length;
    const isReady = available() === this.machines.length;
    const condition = {
      type: 'MachinesReady',
      status: isReady ? 'True' : 'False',
      reason: 'Seen',
      message: isReady ? '' : '* NodeHealthy: Waiting for a Node',
    };
    await this.setStatus(this.manifest, {
      observedGeneration: metadata.generation,
      replicas: this.machines.length,
      availableReplicas: available(),
      [this.options.version === 'v1beta1' ? 'updatedReplicas' : 'upToDateReplicas']: upToDate,
      conditions: [{ ...condition, lastTransitionTime: '2026-01-01T00:00:00Z' }],
    });
  }
}
