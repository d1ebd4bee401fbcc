import type { Static, TSchema } from '@sinclair/typebox';
import * as objects from '../core/objects.ts';
import type { WorkloadKind } from '../core/values/settings.ts';

export interface Resource<T extends objects.KubeObject = objects.KubeObject> {
  readonly kind: string;
  readonly group: string;
  /** The preferred one first. */
  readonly versions: readonly [string, ...string[]];
  readonly plural: string;
  readonly shortNames?: readonly string[];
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

/** As kubectl and RBAC name a kind, or else its group. */
export const qualifiedName = ({ plural, group }: { plural?: string; group: string }): string =>
  [plural, group].filter(Boolean).join('.');

export const apiVersionOf = ({ group, versions }: Resource, version = versions[0]): string =>
  group ? `${group}/${version}` : version;

const builtIn = <T extends objects.KubeObject>(kind: string, group = '', declare = namespaced) =>
  declare(kind, group, objects.BuiltInShape) as Resource as Resource<T>;

export const secrets = builtIn<objects.Secret>('Secret');
export const configMaps = builtIn<objects.ConfigMap>('ConfigMap');
export const serviceAccounts = builtIn<objects.ServiceAccount>('ServiceAccount');
export const pods = builtIn<objects.Pod>('Pod');
export const namespaces = clusterScoped('Namespace', '', objects.KubeObject);
export const nodes = builtIn<objects.Node>('Node', '', clusterScoped);
export const signingRequests = builtIn<objects.CertificateSigningRequest>(
  'CertificateSigningRequest',
  'certificates.k8s.io',
  clusterScoped,
);
export const events = namespaced('Event', '', objects.KubeObject);

export const deployments = builtIn<objects.Deployment>('Deployment', 'apps');
export const workloads: Record<WorkloadKind, Resource<objects.Workload>> = {
  Deployment: deployments,
  StatefulSet: builtIn('StatefulSet', 'apps'),
  DaemonSet: builtIn('DaemonSet', 'apps'),
};

export const cronJobs = builtIn<objects.CronJob>('CronJob', 'batch');
export const buildConfigs = namespaced('BuildConfig', 'build.openshift.io', objects.BuildConfig);

const RBAC = 'rbac.authorization.k8s.io';
export const roles = namespaced('Role', RBAC, objects.KubeObject);
export const roleBindings = namespaced('RoleBinding', RBAC, objects.KubeObject);
export const clusterRoleBindings = builtIn<objects.ClusterRoleBinding>(
  'ClusterRoleBinding',
  RBAC,
  clusterScoped,
);

const webhooks = (kind: string) =>
  builtIn<objects.WebhookConfiguration>(kind, 'admissionregistration.k8s.io', clusterScoped);
export const validatingWebhooks = webhooks('ValidatingWebhookConfiguration');
export const mutatingWebhooks = webhooks('MutatingWebhookConfiguration');

export const admissionPolicies = ['ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'].map(
  (kind) => builtIn(kind, 'admissionregistration.k8s.io', clusterScoped),
);

const CONFIG = 'config.openshift.io';
export const clusterVersions = clusterScoped('ClusterVersion', CONFIG, objects.ClusterVersion);
export const clusterOperators = clusterScoped('ClusterOperator', CONFIG, objects.KubeObject);
export const infrastructures = clusterScoped('Infrastructure', CONFIG, objects.Infrastructure);
export const imageConfigs = clusterScoped('Image', CONFIG, objects.ImageConfig);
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
export const bootImages = namespaced('PreprovisioningImage', 'metal3.io', objects.PreprovisioningImage, [
  'v1alpha1',
]);
export const infraEnvs = namespaced('InfraEnv', 'agent-install.openshift.io', objects.InfraEnv, ['v1beta1']);
export const agents = namespaced('Agent', 'agent-install.openshift.io', objects.Agent, ['v1beta1']);
export const machineApiMachines = namespaced('Machine', 'machine.openshift.io', objects.Machine, ['v1beta1']);

const CAPI = 'cluster.x-k8s.io';
const capi = <S extends TSchema & { static: objects.KubeObject }>(kind: string, group: string, schema: S) =>
  namespaced(kind, group, schema, ['v1beta2', 'v1beta1']);
export const machinePools = capi('MachinePool', CAPI, objects.MachinePool);
export const machineDeployments = capi('MachineDeployment', CAPI, objects.MachineGroup);
export const kubeadmControlPlanes = capi('KubeadmControlPlane', `controlplane.${CAPI}`, objects.MachineGroup);
export const kubeadmConfigs = capi('KubeadmConfig', `bootstrap.${CAPI}`, objects.KubeadmConfig);
export const kubeadmConfigTemplates = capi(
  'KubeadmConfigTemplate',
  `bootstrap.${CAPI}`,
  objects.KubeadmConfigTemplate,
);
export const capiMachines = capi('Machine', CAPI, objects.Machine);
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
