/**
 * The kinds of object. A built-in kind has client-node's type. For a custom one, the fields that pullguard reads are
 * at once its type, and a schema for the edges.
 */
import type * as k8s from '@kubernetes/client-node';
import { Type, type Static, type TProperties, type TSchema } from '@sinclair/typebox';

/** As a manifest has it: any field may be missing, and a time is text. */
type Json<T> = unknown extends T
  ? object
  : T extends Date
    ? string
    : T extends (infer Item)[]
      ? Json<Item>[]
      : string extends keyof T
        ? T
        : { [Key in keyof T]?: Json<T[Key]> };
type Metadata = Json<k8s.V1ObjectMeta> & { name: string };
type BuiltIn<T> = Omit<Json<T>, 'metadata'> & { metadata: Metadata };

export type KubeObject = BuiltIn<k8s.KubernetesObject>;
/** Go writes an empty value as null. */
export type Secret = BuiltIn<Omit<k8s.V1Secret, 'data'> & { data?: Record<string, string | null> }>;
export type ConfigMap = BuiltIn<k8s.V1ConfigMap>;
export type ServiceAccount = BuiltIn<k8s.V1ServiceAccount>;
export type Pod = BuiltIn<k8s.V1Pod>;
export type Node = BuiltIn<k8s.V1Node>;
export type CertificateSigningRequest = BuiltIn<k8s.V1CertificateSigningRequest>;
export type CronJob = BuiltIn<k8s.V1CronJob>;
export type Deployment = BuiltIn<k8s.V1Deployment>;
export type Workload = Deployment | BuiltIn<k8s.V1StatefulSet> | BuiltIn<k8s.V1DaemonSet>;
export type ClusterRoleBinding = BuiltIn<k8s.V1ClusterRoleBinding>;
export type WebhookConfiguration = BuiltIn<k8s.V1ValidatingWebhookConfiguration>;

const text = Type.String();
const flag = Type.Boolean();
const list = <T extends TSchema>(item: T) => Type.Array(item);
const some = <P extends TProperties>(properties: P) => Type.Partial(Type.Object(properties));
const orNull = <T extends TSchema>(schema: T) => Type.Union([schema, Type.Null()]);
const textMap = Type.Record(text, text);
const named = some({ name: text });

const condition = { type: text, status: text, lastTransitionTime: orNull(text) };
const conditions = list(some(condition));
const conditionsWithReasons = list(some({ ...condition, reason: text, message: text }));
const count = Type.Number();
const managedFields = list(some({ time: text, fieldsV1: Type.Object({}) }));
const metadata = Type.Unsafe<Metadata>(
  Type.Object(
    {
      name: text,
      ...some({ namespace: text, labels: textMap, annotations: textMap, managedFields }).properties,
    },
    { additionalProperties: Type.Unknown() },
  ),
);

const object = <P extends TProperties>(body: P) =>
  Type.Object({ metadata, ...some({ apiVersion: text, kind: text }).properties, ...some(body).properties });

export const KubeObject = object({});

/** What is checked of a built-in object that comes from a file or a review, and not from the API server. */
export const BuiltInShape = object({
  type: text,
  immutable: flag,
  data: Type.Record(text, orNull(text)),
  imagePullSecrets: list(named),
  spec: some({
    template: some({
      spec: some({ containers: list(some({ env: list(some({ name: text, value: text })) })) }),
    }),
  }),
});

export const ClusterVersion = object({
  spec: some({ desiredUpdate: some({ version: text }) }),
  status: some({ desired: some({ version: text, image: text }) }),
});
export const Infrastructure = object({ status: some({ controlPlaneTopology: text }) });
export const ImageConfig = object({
  spec: some({ registrySources: some({ blockedRegistries: list(text), allowedRegistries: list(text) }) }),
});
export type ImageConfig = Static<typeof ImageConfig>;
const pulling = some({ pullSecret: named });
export const BuildConfig = object({
  spec: some({
    output: some({ pushSecret: named }),
    strategy: some({ dockerStrategy: pulling, sourceStrategy: pulling, customStrategy: pulling }),
  }),
});
export const Provisioning = object({ spec: some({ watchAllNamespaces: flag }) });

const mirrorList = list(some({ source: text, mirrors: list(text), mirrorSourcePolicy: text }));
export const MirrorSet = object({
  spec: some({
    imageDigestMirrors: mirrorList,
    repositoryDigestMirrors: mirrorList,
    imageTagMirrors: mirrorList,
  }),
});
export type MirrorSet = Static<typeof MirrorSet>;

export const MachineConfigPool = object({
  spec: some({
    paused: flag,
    maxUnavailable: Type.Union([Type.Number(), text]),
    nodeSelector: Type.Unsafe<k8s.V1LabelSelector>(Type.Unknown()),
    configuration: named,
  }),
  status: some({
    configuration: named,
    machineCount: count,
    updatedMachineCount: count,
    conditions,
  }),
});
export type MachineConfigPool = Static<typeof MachineConfigPool>;

// Its Ignition configuration is parsed where it is read.
export const MachineConfig = object({ spec: some({ config: Type.Unknown() }) });
export type MachineConfig = Static<typeof MachineConfig>;

export const ControllerConfig = object({ spec: some({ internalRegistryPullSecret: orNull(text) }) });

const buildFields = {
  renderedImagePushSecret: named,
  baseImagePullSecret: named,
  containerFile: list(some({ content: text })),
};
export const MachineOSConfig = object({
  spec: some({
    machineConfigPool: named,
    ...buildFields,
    renderedImagePushSpec: text,
    // v1alpha1
    buildInputs: some({
      ...buildFields,
      renderedImagePushspec: text,
      baseOSImagePullspec: text,
      baseOSExtensionsImagePullspec: text,
    }),
    buildOutputs: some({ currentImagePullSecret: named }),
  }),
});
export type MachineOSConfig = Static<typeof MachineOSConfig>;

const reference = some({ kind: text, namespace: text, name: text });
const deployment = {
  image: some({ url: text, format: text, ociAuthSecretName: text }),
  customDeploy: some({ method: text }),
};
export const Host = object({
  spec: some({
    ...deployment,
    online: flag,
    bmc: some({ address: text }),
    externallyProvisioned: flag,
    automatedCleaningMode: text,
    inspectionMode: text,
    raid: Type.Unknown(),
    firmware: Type.Unknown(),
    consumerRef: reference,
    userData: reference,
  }),
  status: some({
    operationalStatus: text,
    errorCount: count,
    poweredOn: flag,
    lastUpdated: orNull(text),
    hardware: some({ hostname: text, nics: list(some({ ip: text })) }),
    provisioning: some({ ...deployment, state: text }),
    operationHistory: Type.Record(text, some({ start: orNull(text) })),
  }),
});
export type Host = Static<typeof Host>;
export const PreprovisioningImage = object({ status: some({ imageUrl: text }) });
export const Agent = object({ status: some({ conditions }) });
export type Agent = Static<typeof Agent>;
export const InfraEnv = object({ spec: some({ pullSecretRef: named }) });

/** Of the Machine API, or of Cluster API. */
export const Machine = object({
  spec: some({
    providerID: text,
    // The Machine API's providers have two names for it.
    providerSpec: some({ value: some({ userDataSecret: named, userData: named }) }),
    bootstrap: some({ dataSecretName: text }),
    infrastructureRef: reference,
  }),
  status: some({ phase: text, nodeRef: named, addresses: list(some({ address: text })), conditions }),
});
export type Machine = Static<typeof Machine>;

const machineTemplate = some({
  spec: some({
    version: text,
    bootstrap: some({ dataSecretName: text, configRef: reference }),
    infrastructureRef: reference,
  }),
});

export const MachinePool = object({
  spec: some({ clusterName: text, replicas: count, providerIDList: list(text), template: machineTemplate }),
  status: some({
    observedGeneration: count,
    phase: text,
    nodeRefs: list(named),
    readyReplicas: count,
    deprecated: some({ v1beta1: some({ readyReplicas: count }) }),
  }),
});
export type MachinePool = Static<typeof MachinePool>;

const fromSecret = some({ secret: some({ name: text, key: text }) });
/** All but the join token is kept, since an edit of any field has to reach the data. */
const whole = <P extends TProperties>(properties: P) =>
  Type.Partial(Type.Object(properties), { additionalProperties: Type.Unknown() });

const kubeadmSpec = whole({
  files: list(
    whole({ path: text, content: text, contentFrom: fromSecret, contentFormat: text, encoding: text }),
  ),
  users: list(whole({ name: text, passwdFrom: fromSecret })),
  joinConfiguration: whole({
    discovery: some({
      file: whole({}),
      bootstrapToken: some({ apiServerEndpoint: text, caCertHashes: list(text) }),
    }),
  }),
});
export type KubeadmSpec = Static<typeof kubeadmSpec>;
export const KubeadmConfig = object({ spec: kubeadmSpec });
export type KubeadmConfig = Static<typeof KubeadmConfig>;
export const KubeadmConfigTemplate = object({ spec: some({ template: some({ spec: kubeadmSpec }) }) });

const rollout = some({ after: orNull(text), strategy: some({ type: text }) });

/** A MachineDeployment or a KubeadmControlPlane, of either version. */
export const MachineGroup = object({
  spec: some({
    clusterName: text,
    replicas: count,
    paused: flag,
    template: machineTemplate,
    kubeadmConfigSpec: kubeadmSpec,
    rollout,
    // v1beta1
    rolloutAfter: orNull(text),
    strategy: some({ type: text }),
  }),
  status: some({
    observedGeneration: count,
    replicas: count,
    availableReplicas: count,
    upToDateReplicas: count,
    conditions: conditionsWithReasons,
    // v1beta1
    updatedReplicas: count,
  }),
});
export type MachineGroup = Static<typeof MachineGroup>;

export const AWSMachinePool = object({
  spec: some({
    additionalTags: textMap,
    refreshPreferences: some({ disable: flag }),
    providerIDList: list(text),
    awsLaunchTemplate: some({ ami: some({ id: text }), instanceType: text }),
  }),
  status: some({ conditions: conditionsWithReasons }),
});
export type AWSMachinePool = Static<typeof AWSMachinePool>;

export const AWSManagedMachinePool = object({ spec: some({ awsLaunchTemplate: named }) });

/** Also an AWSManagedControlPlane, which stands for the cluster on EKS. */
export const AWSCluster = object({ spec: some({ additionalTags: textMap }) });

export const CapiCluster = object({
  spec: some({
    paused: flag,
    infrastructureRef: reference,
    controlPlaneRef: reference,
    topology: some({
      controlPlane: some({ rollout }),
      workers: some({ machineDeployments: list(some({ name: text, rollout })) }),
    }),
  }),
});
export type CapiCluster = Static<typeof CapiCluster>;

export const annotation = (of: KubeObject | undefined, key: string): string | undefined =>
  of?.metadata.annotations?.[key];

export const isBeingDeleted = (of: KubeObject): boolean => Boolean(of.metadata.deletionTimestamp);

export const conditionOf = <C extends { type?: string }>(
  of: { status?: { conditions?: C[] } },
  type: string,
): C | undefined => of.status?.conditions?.find((condition) => condition.type === type);

export const timeOf = (text: string | null | undefined): number | undefined =>
  Date.parse(text ?? '') || undefined;

export const createdAt = ({ metadata }: KubeObject): number | undefined => timeOf(metadata.creationTimestamp);

/** When the API server last saw such a write, to the second; undefined if it kept no record. */
export function lastWrittenAt(
  { metadata }: KubeObject,
  counts: (write: NonNullable<Metadata['managedFields']>[number]) => boolean,
): number | undefined {
  const times = (metadata.managedFields ?? []).filter(counts).flatMap(({ time }) => timeOf(time) ?? []);
  return times.length > 0 ? Math.max(...times) : undefined;
}

/** The last write by anyone who owns a field of this name, and none that is named `unless`. */
export const fieldWrittenAt = (object: KubeObject, field: string, unless?: string): number | undefined =>
  lastWrittenAt(object, ({ fieldsV1 = {} }) => {
    const owns = (name: string) => JSON.stringify(fieldsV1).includes(`"f:${name}"`);
    return owns(field) && !(unless && owns(unless));
  });

export const dataWrittenAt = (secret: Secret): number | undefined =>
  lastWrittenAt(secret, ({ fieldsV1 = {} }) => 'f:data' in fieldsV1);

export const namesOf = (objects: readonly KubeObject[]): string[] =>
  objects.map(({ metadata }) => metadata.name);
