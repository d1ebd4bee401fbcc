/** Every Helm value. The Settings type, the chart's values.schema.json and its README's table all come from here. */
import {
  Type,
  type ArrayOptions,
  type SchemaOptions,
  type TProperties,
  type TSchema,
} from '@sinclair/typebox';
import type { Mode } from '../verdict.ts';

/** Refuses unknown keys. A property with a default may be left out, and is always there once parsed. */
function object<P extends TProperties>(properties: P, options: SchemaOptions = {}) {
  const schema = Type.Object(properties, { ...options, additionalProperties: false });
  const required = (schema.required as string[] | undefined)?.filter(
    (key) => properties[key]?.default === undefined,
  );
  return { ...schema, required: required?.length ? required : undefined } as typeof schema;
}

const section = <P extends TProperties>(description: string, properties: P) =>
  object(properties, { default: {}, description });

const optional = <P extends TProperties>(description: string, properties: P) =>
  Type.Partial(object(properties), { description, additionalProperties: false });

/** An `enum`, for which Helm and Ajv give a better message than for a union. */
const oneOf = <const T extends string>(choices: T[], options: SchemaOptions = {}) =>
  Type.Unsafe<T>({ enum: choices, ...options });
const setOf = <T extends TSchema>(item: T, options: ArrayOptions) =>
  Type.Array(item, { uniqueItems: true, ...options });
const labels = (description: string) =>
  Type.Unsafe<Record<string, string>>({
    type: 'object',
    additionalProperties: { type: 'string' },
    description,
  });
const text = (description: string) => Type.String({ description });
const flag = (description: string, byDefault?: boolean) => Type.Boolean({ default: byDefault, description });
const anyObject = (description: string) => Type.Object({}, { description });

const OBJECT_NAME = '[a-z0-9]([a-z0-9.-]*[a-z0-9])?';
const name = (description?: string) =>
  Type.String({ maxLength: 253, pattern: `^${OBJECT_NAME}$`, description });
const namespace = (description?: string) =>
  Type.String({ maxLength: 63, pattern: '^[a-z0-9]([a-z0-9-]*[a-z0-9])?$', description });
const secretRef = (description?: string) =>
  object(
    { namespace: namespace("The Secret's namespace."), name: name("The Secret's name.") },
    { description },
  );

const REPOSITORY_PREFIX = '[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*';

/** Helm reads a bare `off` as false, which parseValues turns back. */
const mode = (subject: string) =>
  Type.Unsafe<Mode>({
    enum: ['enforce', 'warn', 'off', false],
    default: 'enforce',
    description: `What happens to ${subject}: enforce denies it, warn admits it with a warning, and off admits it.`,
  });

const requirement = object(
  {
    key: Type.String({ minLength: 1, description: 'The label.' }),
    operator: oneOf(['In', 'NotIn', 'Exists', 'DoesNotExist'], { description: 'How the label is tested.' }),
    values: Type.Optional(setOf(Type.String(), { description: 'The values for In and NotIn.' })),
  },
  {
    if: { properties: { operator: { enum: ['In', 'NotIn'] } } },
    then: { required: ['values'], properties: { values: { minItems: 1 } } },
  },
);

const dependent = object({
  name: name("The Secret's name."),
  namespaces: Type.Optional(
    setOf(namespace(), { minItems: 1, description: 'The namespaces that get the Secret. They must exist.' }),
  ),
  namespaceSelector: Type.Optional(
    optional('Selects the namespaces, in place of a list. It grants rights in every namespace.', {
      matchLabels: labels('Labels that a namespace must have.'),
      matchExpressions: setOf(requirement, { description: 'Requirements that a namespace must meet.' }),
    }),
  ),
  format: oneOf(['dockerconfigjson', 'dockercfg'], {
    default: 'dockerconfigjson',
    description: "The Secret's type.",
  }),
  registries: setOf(Type.String({ pattern: `^(\\*|${REPOSITORY_PREFIX})$` }), {
    default: [],
    description:
      'Hosts or repository prefixes to take from the source. A single * takes all of it, byte for byte.',
  }),
  mergeWith: setOf(secretRef(), {
    default: [],
    description: 'More Secrets (namespace, name), which are added whole. An entry needs this or registries.',
  }),
  adopt: flag('Write to a Secret that pullguard did not create.', false),
  serviceAccounts: setOf(
    { ...name(), pattern: `^(\\*|${OBJECT_NAME})$` },
    {
      default: [],
      description: 'ServiceAccounts that get the Secret as an image pull secret. A single * is all of them.',
    },
  ),
  restart: setOf(
    object({
      kind: oneOf(['Deployment', 'StatefulSet', 'DaemonSet'], { description: "The workload's kind." }),
      name: name("The workload's name."),
    }),
    { default: [], description: "Workloads (kind, name) to restart when the Secret's content changes." },
  ),
});

/** What the program reads. */
export const ServerValues = object({
  openshift: flag("Set it to false on any other Kubernetes, to leave out all that is OpenShift's.", true),
  pullSecret: section('The source, which on OpenShift is the global pull secret.', {
    mode: mode('a write that breaks the source'),
    source: Type.Optional(
      secretRef(
        'The namespace and name of the Secret that dependents follow. It is only for openshift: false.',
      ),
    ),
  }),
  machineOSConfig: section('On-cluster image layering.', {
    enabled: flag('Check MachineOSConfigs and their secrets.', true),
    mode: mode('a write that leaves a MachineOSConfig without a credential'),
  }),
  bareMetal: section('Bare-metal provisioning.', {
    enabled: flag(
      'Check BareMetalHosts, and keep openshift-machine-api/pull-secret and the image service fresh.',
      true,
    ),
    mode: mode('a write that would boot a host without a credential'),
  }),
  anonymousRegistries: setOf(Type.String({ pattern: `^${REPOSITORY_PREFIX}$` }), {
    default: [
      'quay.io/okd',
      'quay.io/openshift/okd',
      'quay.io/openshift/okd-content',
      'registry.ci.openshift.org/origin',
    ],
    description: 'Hosts or repository prefixes that need no credential.',
  }),
  machinePools: section('Cluster API machine pools.', {
    namespaces: setOf(namespace(), {
      default: [],
      description:
        'Where MachinePools and MachineDeployments may opt in to a roll. pullguard can read every Secret there.',
    }),
    settleSeconds: Type.Number({
      minimum: 0,
      maximum: 604800,
      default: 60,
      description: 'How long changed bootstrap data must stay the same before its pool is rolled.',
    }),
    stallSeconds: Type.Number({
      minimum: 1,
      maximum: 604800,
      default: 1800,
      description:
        'How long a roll may go without replacing a machine or gaining a node before it is stalled.',
    }),
  }),
  dependents: Type.Array(dependent, { default: [], description: 'More Secrets that follow the source.' }),
  restartsPerMinute: Type.Integer({
    minimum: 1,
    maximum: 60000,
    default: 60,
    description: "How many of the dependents' workloads are restarted in a minute, after the first twenty.",
  }),
  tls: section("The webhook's certificate.", {
    mode: oneOf(['self-managed', 'service-ca', 'cert-manager'], {
      default: 'self-managed',
      description: 'Who makes the certificate: self-managed, service-ca or cert-manager.',
    }),
    lifetimeSeconds: Type.Integer({
      minimum: 10,
      maximum: 315360000,
      default: 31536000,
      description: 'The lifetime of a self-managed certificate, which is renewed after two thirds of it.',
    }),
    issuerRef: Type.Optional(
      optional(
        'For cert-manager, an issuer that fills in ca.crt. Without one, the chart asks for a self-signed CA.',
        {
          name: text("The issuer's name."),
          kind: text("The issuer's kind."),
          group: text("The issuer's API group."),
        },
      ),
    ),
  }),
  watchSeconds: Type.Integer({
    minimum: 1,
    maximum: 60,
    default: 60,
    description:
      'How long a watch runs before it is renewed. A silent watch is noticed at most 10 s after that.',
  }),
  drainSeconds: Type.Integer({
    minimum: 0,
    maximum: 20,
    default: 5,
    description: 'How long a replica goes on answering after SIGTERM, while the Service forgets it.',
  }),
});

/** What only the templates read. The defaults of these are in values.yaml. */
const ChartValues = optional("The chart's own values.", {
  image: optional("pullguard's own image.", {
    repository: Type.String({ minLength: 1, description: "The image's repository." }),
    tag: Type.Unsafe({
      type: ['string', 'number'],
      description: "Empty means the chart's appVersion. Quote a tag that looks like a number.",
    }),
    digest: Type.String({
      pattern: '^(sha256:[a-f0-9]{64})?$',
      description: 'If it is set, the tag is not used.',
    }),
    pullPolicy: oneOf(['Always', 'IfNotPresent', 'Never'], {
      description: "The container's imagePullPolicy.",
    }),
  }),
  imagePullSecrets: setOf(object({ name: name("The Secret's name.") }), {
    description: "Secrets for pulling pullguard's own image.",
  }),
  replicas: Type.Integer({ minimum: 0, description: 'How many pods run.' }),
  priorityClassName: text(
    "The pods' priority class. auto is system-cluster-critical on OpenShift, and none elsewhere.",
  ),
  resources: anyObject("The container's requests and limits."),
  nodeSelector: labels("The pods' nodeSelector."),
  affinity: anyObject("The pods' affinity."),
  tolerations: Type.Array(Type.Object({}), { description: "The pods' tolerations." }),
  podAnnotations: labels('More annotations for the pods.'),
  podDisruptionBudget: optional('The PodDisruptionBudget.', {
    enabled: flag(
      'Make a budget that allows every eviction. Before Kubernetes 1.27 no budget does, so none is made.',
    ),
    keepOne: flag(
      'Keep one replica up through drains. This stalls a drain while a replacement cannot start.',
    ),
  }),
  networkPolicy: optional('The NetworkPolicy.', { enabled: flag('Limit who can reach the pods.') }),
  admissionPolicy: optional('The ValidatingAdmissionPolicy.', {
    enabled: flag("Limit what pullguard's ServiceAccount can write. It needs Kubernetes 1.30 or later."),
  }),
  metrics: optional('Monitoring.', {
    serviceMonitor: flag("Make a ServiceMonitor. It needs the Prometheus Operator's CRDs."),
    alerts: flag("Make a PrometheusRule with alerts. It needs the Prometheus Operator's CRDs."),
  }),
  global: anyObject('Helm passes this to a subchart. It is not used.'),
});

export const Values = object(
  { ...ServerValues.properties, ...ChartValues.properties },
  { $schema: 'http://json-schema.org/draft-07/schema#', title: 'pullguard values' },
);
