/** Plays the Machine Config Operator and its nodes, in the shapes of test/fixtures/rollout. */
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { must, type Admin, type Manifest } from './admin.ts';
import { applyAll } from './manifests.ts';
import { imageServicePod, object } from './objects.ts';

export const MCO_API = 'machineconfiguration.openshift.io/v1';

export interface Redirect {
  readonly source: string;
  readonly mirror: string;
  readonly by?: 'digest' | 'tag';
}

/** As the operator writes it. */
const registriesConf = (redirects: readonly Redirect[]) =>
  [
    'unqualified-search-registries = ["registry.access.redhat.com", "docker.io"]\nshort-name-mode = ""\n',
    ...redirects.map(
      ({ source, mirror, by = 'digest' }) =>
        `[[registry]]\n  prefix = ""\n  location = "${source}"\n\n` +
        `  [[registry.mirror]]\n    location = "${mirror}"\n    pull-from-mirror = "${by}-only"\n`,
    ),
  ].join('\n');

interface Rendering {
  readonly mirrors?: readonly Redirect[];
  readonly padding?: number;
}

/** Named after its content. */
export function renderedConfig(
  pool: string,
  content: string,
  { mirrors = [], padding = 0 }: Rendering = {},
): Manifest {
  const files = Object.entries({
    '/var/lib/kubelet/config.json': `data:,${encodeURIComponent(`${JSON.stringify(JSON.parse(content))}\n`)}`,
    '/etc/containers/registries.conf': `data:text/plain;charset=utf-8;base64,${btoa(registriesConf(mirrors))}`,
    '/etc/other': `data:,${'x'.repeat(padding)}`,
  }).map(([path, source]) => ({ path, contents: { source } }));
  const hash = createHash('sha256').update(JSON.stringify(files)).digest('hex').slice(0, 32);
  return object(MCO_API, 'MachineConfig', `rendered-${pool}-${hash}`, {
    spec: { config: { ignition: { version: '3.5.0' }, storage: { files } } },
  });
}

/** A pool of one node, which has held this pull secret and these mirrors for so long. */
export function settlePool(
  { admin }: { admin: Admin },
  name: string,
  content: string,
  { agoMs = 600_000, paused = false, ...rendering }: Rendering & { agoMs?: number; paused?: boolean } = {},
): Promise<void> {
  const rendered = renderedConfig(name, content, rendering);
  const configuration = { name: rendered.metadata.name };
  const labels = { [`node-role.kubernetes.io/${name}`]: '' };
  const lastTransitionTime = new Date(Date.now() - agoMs).toISOString().replace(/\.\d+/, '');
  return applyAll(admin, [
    rendered,
    object('v1', 'Node', `${name}-0`, {
      metadata: {
        labels,
        annotations: { 'machineconfiguration.openshift.io/currentConfig': configuration.name },
      },
    }),
    object(MCO_API, 'MachineConfigPool', name, {
      spec: { paused, configuration, nodeSelector: { matchLabels: labels } },
      status: {
        configuration,
        machineCount: 1,
        updatedMachineCount: 1,
        conditions: [{ type: 'Updated', status: 'True', lastTransitionTime, message: '', reason: '' }],
      },
    }),
  ]);
}

/** Kubernetes records times to the second. */
export const nextSecond = (): Promise<void> => sleep(1010 - (Date.now() % 1000));

/** A new pod of the image service, which starts later than anything written so far. */
export async function startImageService({ admin }: { admin: Admin }, name: string): Promise<void> {
  await nextSecond();
  await admin.apply(imageServicePod(name));
}

/** As Cluster API leaves a MachinePool that has these instances, once they have joined or failed to. */
export async function setInstances(
  admin: Admin,
  pool: Manifest,
  ids: string[],
  joined = true,
): Promise<void> {
  must(await admin.patch(pool, { spec: { replicas: ids.length, providerIDList: ids } }));
  const v1beta1 = { readyReplicas: joined ? ids.length : 0 };
  const status = { phase: joined ? 'Running' : 'ScalingUp', deprecated: { v1beta1 } };
  must(await admin.patch(pool, { status }, { subresource: 'status' }));
}
