import type { Static, TSchema } from '@sinclair/typebox';
import * as objects from '../core/objects.ts';

export interface Resource<T extends objects.KubeObject = objects.KubeObject> {
  readonly kind: string;
  readonly group: string;
  /** The preferred one first. */
  readonly versions: readonly [string, ...string[]];
  readonly plural: string;
  readonly schema: TSchema & { static: T };
}

function resource<S extends TSchema & { static: objects.KubeObject }>(
  kind: string,
  group: string,
  schema: S,
  versions: Resource['versions'] = ['v1'],
): Resource<Static<S>> {
  return { kind, group, versions, plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s`, schema };
}

export const apiVersionOf = ({ group, versions }: Resource, version = versions[0]): string =>
  group ? `${group}/${version}` : version;

export const secrets = resource('Secret', '', objects.Secret);
export const configMaps = resource('ConfigMap', '', objects.ConfigMap);
export const serviceAccounts = resource('ServiceAccount', '', objects.ServiceAccount);
export const namespaces = resource('Namespace', '', objects.KubeObject);
export const pods = resource('Pod', '', objects.Pod);
export const events = resource('Event', '', objects.KubeObject);

export const workloads = {
  Deployment: resource('Deployment', 'apps', objects.Workload),
  StatefulSet: resource('StatefulSet', 'apps', objects.Workload),
  DaemonSet: resource('DaemonSet', 'apps', objects.Workload),
};

const ADMISSION = 'admissionregistration.k8s.io';
export const validatingWebhooks = resource(
  'ValidatingWebhookConfiguration',
  ADMISSION,
  objects.WebhookConfiguration,
);
export const mutatingWebhooks = resource(
  'MutatingWebhookConfiguration',
  ADMISSION,
  objects.WebhookConfiguration,
);

const CONFIG = 'config.openshift.io';
export const clusterVersions = resource('ClusterVersion', CONFIG, objects.ClusterVersion);
export const clusterOperators = resource('ClusterOperator', CONFIG, objects.KubeObject);
export const infrastructures = resource('Infrastructure', CONFIG, objects.Infrastructure);
export const mirrorSets = [
  resource('ImageDigestMirrorSet', CONFIG, objects.MirrorSet),
  resource('ImageTagMirrorSet', CONFIG, objects.MirrorSet),
  resource('ImageContentSourcePolicy', 'operator.openshift.io', objects.MirrorSet, ['v1alpha1']),
];
export const machineOSConfigs = resource(
  'MachineOSConfig',
  'machineconfiguration.openshift.io',
  objects.MachineOSConfig,
  ['v1', 'v1alpha1'],
);

export const hosts = resource('BareMetalHost', 'metal3.io', objects.Host, ['v1alpha1']);
export const provisionings = resource('Provisioning', 'metal3.io', objects.Provisioning, ['v1alpha1']);

const CAPI = 'cluster.x-k8s.io';
export const machinePools = resource('MachinePool', CAPI, objects.MachinePool, ['v1beta2', 'v1beta1']);
export const capiClusters = resource('Cluster', CAPI, objects.CapiCluster, ['v1beta2', 'v1beta1']);
export const awsMachinePools = resource('AWSMachinePool', `infrastructure.${CAPI}`, objects.AWSMachinePool, [
  'v1beta2',
  'v1beta1',
]);
