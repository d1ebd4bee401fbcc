/** Who keeps an object, and so where a credential in it has to be changed. A change to the object itself would be undone. */
import { isManaged } from '../../../core/coverage/credential-source.ts';
import { MCO_NAMESPACE, namespacedName } from '../../../core/names.ts';
import { annotation, type KubeObject, type Secret } from '../../../core/objects.ts';
import { sh } from '../../../core/text.ts';

export interface Keeper {
  /** A word for a row. */
  readonly state: string;
  readonly name: string;
  readonly fix: string;
}

type Recogniser = (object: KubeObject) => Keeper | undefined | '' | false;

const label = ({ metadata }: KubeObject, key: string) => metadata.labels?.[key];
const has = ({ metadata }: KubeObject, prefix: string) =>
  Object.keys({ ...metadata.labels, ...metadata.annotations }).some((key) => key.startsWith(prefix));

const copier = (name: string, origin: string | undefined): Keeper => ({
  state: name,
  name,
  fix: `${name} keeps it: change ${origin || 'the object that it is copied from'}`,
});

const refreshedBy = (name: string, when = ''): Keeper => ({
  state: 'operator',
  name,
  fix: `wait for ${name} to refresh it${when}`,
});

/** The operators that keep their own copies of the global pull secret fresh, by the copy's `namespace/name`. */
const OPERATORS: [RegExp, Keeper][] = [
  [
    /^openshift-machine-config-operator\/global-pull-secret-copy$/,
    refreshedBy('the Machine Config Operator'),
  ],
  [/^openshift-image-registry\/installation-pull-secrets$/, refreshedBy('the image registry operator')],
  [
    /^openshift-monitoring\/telemeter-client$/,
    refreshedBy('the monitoring operator', ', which takes up to 15 minutes'),
  ],
  [/^openshift-(operator-controller|catalogd)\//, refreshedBy('OLM')],
  [/-merged-pull-secret$/, refreshedBy('Hive')],
];

const MCO = 'machineconfiguration.openshift.io';

function failedBuild(object: KubeObject): Keeper {
  const build = label(object, `${MCO}/machine-os-build`);
  const how = build ? sh`oc delete machineosbuild ${build}` : 'oc get machineosbuilds';
  const fix = `a layered build cloned it. Wait if that is running. If it has failed, delete the MachineOSBuild: ${how}`;
  return { state: 'build', name: 'a MachineOSBuild', fix };
}

function ownerOf({ metadata: { ownerReferences = [] } }: KubeObject) {
  return ownerReferences.find(({ controller }) => controller) ?? ownerReferences[0] ?? {};
}

const wasWrittenBy = ({ metadata }: KubeObject, prefix: string) =>
  metadata.managedFields?.some(({ manager }) => manager?.startsWith(prefix));

function externalSecret(object: KubeObject): Keeper | undefined {
  const { kind, name = '' } = ownerOf(object);
  // With the policies Merge and Orphan it owns nothing, and still puts its content back.
  if (kind !== 'ExternalSecret' && !has(object, 'reconcile.external-secrets.io/')) return undefined;
  const which = kind === 'ExternalSecret' ? `ExternalSecret ${name}` : 'an ExternalSecret';
  return {
    state: 'operator',
    name: which,
    fix: `${which} owns it: change the credential in the store that it reads`,
  };
}

export const HOSTED_CLUSTER: Keeper = {
  state: 'hosted',
  name: 'the HostedCluster',
  fix: 'the HostedCluster keeps it: in the management cluster, change the secret that its spec.pullSecret names',
};

function owner(object: KubeObject): Keeper | undefined {
  const { metadata } = object;
  const { kind, name = '' } = ownerOf(object);
  // ACM owns this one, and never refreshes it.
  if (!kind || metadata.name === 'multiclusterhub-operator-pull-secret') return undefined;
  const fix = `it belongs to ${kind} ${name}: change the credential there, or where that takes it from`;
  return { state: 'operator', name: `${kind} ${name}`, fix };
}

const deployer = (name: string, what: string): Keeper => ({
  state: name,
  name,
  fix: `${name} keeps it: change it in ${what}`,
});

/** The nearest keeper first. A copy inherits the labels of its origin, and a pod those of its chart. */
const RECOGNISERS: readonly Recogniser[] = [
  ({ metadata }) => OPERATORS.find(([pattern]) => pattern.test(namespacedName(metadata)))?.[1],
  (object) =>
    object.metadata.namespace === MCO_NAMESPACE &&
    has(object, `${MCO}/ephemeral-build-object`) &&
    failedBuild(object),
  (object) =>
    has(object, `${MCO}/generated-by-controller-version`) && refreshedBy('the Machine Config Operator'),
  (object) => {
    const origin = annotation(object, 'reflector.v1.k8s.emberstack.com/reflects');
    return origin && copier('Reflector', origin);
  },
  (object) => {
    const [namespace, name, policy = ''] = ['source-namespace', 'source-name', 'policy-name'].map((key) =>
      label(object, `generate.kyverno.io/${key}`),
    );
    const origin = name ? namespacedName({ namespace, name }) : `what its policy ${policy} generates it from`;
    return (
      (policy || label(object, 'app.kubernetes.io/managed-by') === 'kyverno') && copier('Kyverno', origin)
    );
  },
  (object) => {
    const origin = annotation(object, 'replicator.v1.mittwald.de/replicate-from');
    return (origin || has(object, 'replicator.v1.mittwald.de/replicated-')) && copier('Replicator', origin);
  },
  (object) =>
    has(object, 'secretgen.carvel.dev/') && copier('secretgen', 'the secrets that are exported to it'),
  externalSecret,
  (object) => isManaged(object) && refreshedBy('OpenShift'),
  (object) => has(object, 'hypershift.openshift.io/managed') && HOSTED_CLUSTER,
  (object) =>
    (ownerOf(object).kind === 'AppliedManifestWork' || wasWrittenBy(object, 'config-policy-controller')) &&
    deployer('ACM', "the hub's ManifestWork or Policy"),
  owner,
  (object) => {
    const application =
      annotation(object, 'argocd.argoproj.io/tracking-id')?.split(':')[0] ??
      label(object, 'argocd.argoproj.io/instance');
    const isArgos = application || wasWrittenBy(object, 'argocd-');
    return (
      isArgos &&
      deployer(
        'Argo CD',
        `the source of ${application ? `the Application ${application}` : 'its Application'}`,
      )
    );
  },
  (object) => {
    const [kustomization, release] = ['kustomize', 'helm'].map((kind) =>
      label(object, `${kind}.toolkit.fluxcd.io/name`),
    );
    if (release) return deployer('Flux', `the values of the HelmRelease ${release}`);
    return kustomization && deployer('Flux', `the source of the Kustomization ${kustomization}`);
  },
  (object) => {
    const release = isHelmRelease(object)
      ? label(object, 'name')
      : annotation(object, 'meta.helm.sh/release-name');
    const isHelms =
      release || isHelmRelease(object) || label(object, 'app.kubernetes.io/managed-by') === 'Helm';
    return (
      isHelms &&
      deployer(
        'Helm',
        `the values of ${release ? `the release ${release}` : 'its release'}, and upgrade that`,
      )
    );
  },
  (object) => has(object, 'hive.openshift.io/managed') && deployer('Hive', "the hub's SyncSet"),
];

export const isHelmRelease = (object: KubeObject): boolean =>
  (object as Secret).type === 'helm.sh/release.v1' ||
  (label(object, 'owner') === 'helm' && has(object, 'version'));

export function keeperOf(object: KubeObject): Keeper | undefined {
  for (const recognise of RECOGNISERS) {
    const keeper = recognise(object);
    if (keeper) return keeper;
  }
  return undefined;
}
