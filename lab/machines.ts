/** Plays the Machine Config Operator and its nodes, in the shapes of test/fixtures/rollout. */
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Admin } from './admin.ts';
import { applyAll } from './manifests.ts';
import { imageServicePod, object } from './objects.ts';

export const MCO_API = 'machineconfiguration.openshift.io/v1';

/** A pool of one node, which has held this pull secret for so long. */
export function settlePool(
  { admin }: { admin: Admin },
  name: string,
  content: string,
  { agoMs = 600_000, paused = false, padding = 0 } = {},
): Promise<void> {
  const configuration = {
    name: `rendered-${name}-${createHash('sha256').update(content).digest('hex').slice(0, 32)}`,
  };
  const source = `data:,${encodeURIComponent(`${JSON.stringify(JSON.parse(content))}\n`)}`;
  const labels = { [`node-role.kubernetes.io/${name}`]: '' };
  const lastTransitionTime = new Date(Date.now() - agoMs).toISOString().replace(/\.\d+/, '');
  return applyAll(admin, [
    object(MCO_API, 'MachineConfig', configuration.name, {
      spec: {
        config: {
          ignition: { version: '3.5.0' },
          storage: {
            files: [
              { path: '/var/lib/kubelet/config.json', contents: { source } },
              { path: '/etc/other', contents: { source: `data:,${'x'.repeat(padding)}` } },
            ],
          },
        },
      },
    }),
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
