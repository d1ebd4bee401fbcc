import type { Static, TSchema } from '@sinclair/typebox';
import * as objects from '../core/objects.ts';

export interface Resource<T extends objects.KubeObject = objects.KubeObject> {
  readonly kind: string;
  readonly group: string;
  /** The preferred one first. */
  readonly versions: readonly [string, ...string[]];
  readonly plural: string;
  readonly namespaced: boolean;
  readonly schema: TSchema & { static: T };
}

/** Every kind that is declared below. */
export const RESOURCES: Resource[] = [];

const resourceIn =
  (scope: 'Namespaced' | 'Cluster') =>
  <S extends TSchema & { static: objects.KubeObject }>(
    kind: string,
    group: string,
    schema: S,
    versions: Resource['versions'] = ['v1'],
  ): Resource<Static<S>> => {
    const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
    const resource = { kind, group, versions, plural, namespaced: scope === 'Namespaced', schema };
    RESOURCES.push(resource);
    return resource;
  };
const namespaced = resourceIn('Namespaced');
const clusterScoped = resourceIn('Cluster');

export const apiVersionOf = ({ group, versions }: Resource, version = versions[0]): string =>
  group ? `${group}/${version}` : version;

export const secrets = namespaced('Secret', '', objects.Secret);
export const configMaps = namespaced('ConfigMap', '', objects.ConfigMap);
export const serviceAccounts = namespaced('ServiceAccount', '', objects.ServiceAccount);
export const namespaces = clusterScoped('Namespace', '', objects.KubeObject);
export const nodes = clusterScoped('Node', '', objects.KubeObject);
export const pods = namespaced('Pod', '', objects.Pod);
export const events = namespaced('Event', '', objects.KubeObject);

export const workloads = {
  Deployment: namespaced('Deployment', 'apps', objects.Workload),
  StatefulSet: namespaced('StatefulSet', 'apps', objects.Workload),
  DaemonSet: namespaced('DaemonSet', 'apps', objects.Workload),
};

const ADMISSION = 'admissionregistration.k8s.io';
export const validatingWebhooks = clusterScoped(
  'ValidatingWebhookConfiguration',
  ADMISSION,
  objects.WebhookConfiguration,
);
export const mutatingWebhooks = clusterScoped(
  'MutatingWebhookConfiguration',
  ADMISSION,
  objects.WebhookConfiguration,
);

const CONFIG = 'config.openshift.io';
export const clusterVersions = clusterScoped('ClusterVersion', CONFIG, objects.ClusterVersion);
export const clusterOperators = clusterScoped('ClusterOperator', CONFIG, objects.KubeObject);
export const infrastructures = clusterScoped('Infrastructure', CONFIG, objects.Infrastructure);
export const mirrorSets = [
  clusterScoped('ImageDigestMirrorSet', CONFIG, objects.MirrorSet),
  clusterScoped('ImageTagMirrorSet', CONFIG, objects.MirrorSet),
  clusterScoped('ImageContentSourcePolicy', 'operator.openshift.io', objects.MirrorSet, ['v1alpha1']),
];

const MCO = 'machineconfiguration.openshift.io';
export const machineConfigPools = clusterScoped('MachineConfigPool', MCO, objects.MachineConfigPool);
export const machineConfigs = clusterScoped('MachineConfig', MCO, objects.MachineConfig);
export const controllerConfigs = clusterScoped('ControllerConfig', MCO, objects.ControllerConfig);
export const machineOSConfigs = clusterScoped('MachineOSConfig', MCO, objects.MachineOSConfig, [
  'v1',
  'v1alpha1',
]);

export const hosts = namespaced('BareMetalHost', 'metal3.io', objects.Host, ['v1alpha1']);
export const provisionings = clusterScoped('Provisioning', 'metal3.io', objects.Provisioning, ['v1alpha1']);

const CAPI = 'cluster.x-k8s.io';
const capi = <S extends TSchema & { static: objects.KubeObject }>(kind: string, group: string, schema: S) =>
  namespaced(kind, group, schema, ['v1beta2', 'v1beta1']);
export const machinePools = capi('MachinePool', CAPI, objects.MachinePool);
export const capiClusters = capi('Cluster', CAPI, objects.CapiCluster);
export const awsMachinePools = capi('AWSMachinePool', `infrastructure.${CAPI}`, objects.AWSMachinePool);
export const awsManagedMachinePools = capi(
  'AWSManagedMachinePool',
  `infrastructure.${CAPI}`,
  objects.AWSManagedMachinePool,
);
export const awsClusters = capi('AWSCluster', `infrastructure.${CAPI}`, objects.AWSCluster);
export const awsManagedControlPlanes = capi(
  'AWSManagedControlPlane',
  `controlplane.${CAPI}`,
  objects.AWSCluster,
);
