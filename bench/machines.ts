/** `status` and `trace` on clusters of each kind of machine, beside kubectl's listing of the same objects. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Manifest } from '../lab/admin.ts';
import { Lab, sampleCluster } from '../lab/lab.ts';
import { settlePool } from '../lab/machines.ts';
import { applyAll } from '../lab/manifests.ts';
import * as make from '../lab/objects.ts';
import { BUNDLE } from '../lab/replica.ts';
import { tool } from '../lab/tools.ts';
import { measureProgram, nextLogins, printHeader, printRow, show, times } from './measure.ts';

const COUNT = 2000;
const POOLS = 5;
const DEPLOYMENTS = 100;

const conditions = (...types: string[]) =>
  types.map((type) => ({
    type,
    status: type.endsWith('Pressure') ? 'False' : 'True',
    reason: `Has${type}`,
    message: `the machine reports ${type} as it should`,
    lastTransitionTime: '2026-01-01T00:00:00Z',
  }));
const addresses = (index: number) => [
  { type: 'InternalIP', address: `10.0.${index >> 8}.${index & 255}` },
  { type: 'Hostname', address: `node-${index}` },
];

/** A kubelet reports its 50 largest images. */
const images = times(50, (index) => ({
  names: [`quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:${`${index}`.padStart(64, 'a')}`],
  sizeBytes: 400_000_000,
}));

const node = (index: number, { metadata: { labels, annotations } }: Manifest) =>
  make.object('v1', 'Node', `node-${index}`, {
    metadata: { labels, annotations },
    spec: { providerID: `cloud:///${index}` },
    status: {
      images,
      addresses: addresses(index),
      conditions: conditions('MemoryPressure', 'DiskPressure', 'PIDPressure', 'Ready'),
    },
  });

const machine = (index: number) =>
  make.object('machine.openshift.io/v1beta1', 'Machine', `${make.MACHINE_API}/machine-${index}`, {
    spec: {
      providerID: `cloud:///${index}`,
      providerSpec: { value: { userDataSecret: { name: 'worker-user-data' } } },
    },
    status: {
      phase: 'Running',
      nodeRef: { name: `node-${index}` },
      addresses: addresses(index),
      conditions: conditions('Drainable', 'InstanceExists', 'Terminable'),
    },
  });

const host = (index: number) =>
  make.host(
    `host-${index}`,
    { consumerRef: { kind: 'Machine', name: `machine-${index}` } },
    {
      status: {
        provisioning: { state: 'provisioned' },
        hardware: {
          hostname: `node-${index}`,
          cpu: { flags: times(100, (flag) => `flag${flag}`) },
          nics: times(4, (nic) => ({ name: `eth${nic}`, mac: '52:54:00:00:00:00' })),
        },
      },
    },
  );

const capiMachine = (index: number) => [
  make.object('cluster.x-k8s.io/v1beta2', 'Machine', `capi/machine-${index}`, {
    metadata: { labels: { 'cluster.x-k8s.io/deployment-name': `deployment-${index % DEPLOYMENTS}` } },
    spec: { providerID: `other:///${index}`, bootstrap: { dataSecretName: `machine-${index}` } },
  }),
  make.bootstrapSecret(
    `capi/machine-${index}`,
    make.cloudConfig(`abcdef.${`${index}`.padStart(16, '0')}`, 'mirror = "none"'),
  ),
];

function deployment(index: number) {
  const name = `deployment-${index}`;
  const files = [
    { path: '/etc/containerd/registries.toml', contentFrom: { secret: { name, key: 'value' } } },
  ];
  return [
    make.object('v1', 'Secret', `capi/${name}`, { stringData: { value: 'mirror = "none"' } }),
    make.object('bootstrap.cluster.x-k8s.io/v1beta2', 'KubeadmConfigTemplate', `capi/${name}`, {
      spec: { template: { spec: { files } } },
    }),
    make.object('cluster.x-k8s.io/v1beta2', 'MachineDeployment', `capi/${name}`, {
      spec: { template: { spec: { bootstrap: { configRef: { kind: 'KubeadmConfigTemplate', name } } } } },
    }),
  ];
}

export async function machines(dir: string): Promise<void> {
  printHeader(`${show(COUNT)} machines`, '`status`', '`trace`', 'kubectl');
  const [old, current] = [0, 1].map(() => make.authFile(nextLogins())) as [string, string];
  const lab = await Lab.start({ dir, seed: [...sampleCluster(), make.namespace('capi')] });
  writeFileSync(join(dir, 'old.json'), old);
  await lab.admin.apply(make.globalSecret(current));
  const there = ['--kubeconfig', lab.plane.kubeconfig];
  const kinds: string[] = [];
  const measure = async (what: string, kind: string, objects: Manifest[]) => {
    await applyAll(lab.admin, objects);
    kinds.push(kind);
    const results = [
      await measureProgram(process.execPath, [BUNDLE, 'status', ...there]),
      await measureProgram(process.execPath, [BUNDLE, 'trace', join(dir, 'old.json'), ...there]),
      await measureProgram(tool('kubectl'), [
        'get',
        kinds.join(),
        '-A',
        '-o',
        'json',
        `--cache-dir=${dir}/cache`,
        ...there,
      ]),
    ];
    printRow(what, ...results.map(({ ms, mib }) => `${show(ms)} ms, ${show(mib)} MiB`));
  };

  const nodes: Manifest[] = [];
  for (let pool = 0; pool < POOLS; pool++) {
    await settlePool(lab, `pool-${pool}`, current, { padding: 175_000 });
    const { body: first } = await lab.admin.get(make.object('v1', 'Node', `pool-${pool}-0`));
    nodes.push(...times(COUNT / POOLS, (index) => node(pool * (COUNT / POOLS) + index, first)));
  }
  await measure('Nodes', 'nodes', nodes);
  await measure('each with a Machine', 'machines.machine.openshift.io', times(COUNT, machine));
  await measure('and with a host', 'baremetalhosts', times(COUNT, host));
  await measure(
    'and as many more of Cluster API',
    'machines.cluster.x-k8s.io,secrets',
    times(COUNT, capiMachine).flat(),
  );
  await measure(
    `in ${DEPLOYMENTS} MachineDeployments`,
    'machinedeployments,kubeadmconfigtemplates',
    times(DEPLOYMENTS, deployment).flat(),
  );
  await lab.stop();
}
