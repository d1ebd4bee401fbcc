/** The names that OpenShift fixes, and the ones that pullguard does. */

export interface Ref {
  readonly namespace: string;
  readonly name: string;
}

export const MCO_NAMESPACE = 'openshift-machine-config-operator';
export const MACHINE_API_NAMESPACE = 'openshift-machine-api';

export const GLOBAL_SECRET: Ref = { namespace: 'openshift-config', name: 'pull-secret' };
export const MACHINE_API_COPY: Ref = { namespace: MACHINE_API_NAMESPACE, name: 'pull-secret' };
export const IMAGE_SERVICE: Ref = { namespace: MACHINE_API_NAMESPACE, name: 'metal3-image-customization' };
export const GLOBAL_SECRET_COPY = 'global-pull-secret-copy';
export const NODE_PULL_SECRET: Ref = { namespace: MCO_NAMESPACE, name: 'pullguard-node-pull' };
export const PULLER_ACCOUNT = 'machine-os-puller';
export const OS_IMAGES_CONFIG_MAP = 'machine-config-osimageurl';

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** The name of nearly every object that the chart makes. A cluster has one pullguard. */
export const PULLGUARD = 'pullguard';

export const MANAGED_BY = { 'app.kubernetes.io/managed-by': 'pullguard' } as const;

export const ANNOTATION = {
  // Set by admins.
  override: 'pullguard.dev/override',
  nodePullSecret: 'pullguard.dev/node-pull-secret',
  refreshOnChange: 'pullguard.dev/refresh-on-bootstrap-change',
  // Set by pullguard.
  hostRevision: 'pullguard.dev/pull-secret-revision',
  pendingWrite: 'pullguard.dev/pending-write',
  createdAs: 'pullguard.dev/created-as',
  linked: 'pullguard.dev/linked',
  credentialRevisions: 'pullguard.dev/credential-revisions',
  restartedAt: 'pullguard.dev/restarted-at',
  bootstrapFingerprint: 'pullguard.dev/bootstrap-fingerprint',
  bootstrapState: 'pullguard.dev/bootstrap-state',
  wokenAt: 'pullguard.dev/woken-at',
  reason: 'pullguard.dev/reason',
  replaced: 'pullguard.dev/replaced',
  tlsStepAt: 'pullguard.dev/tls-step-at',
} as const;

/** A request for a roll: a tag of an AWSMachinePool, or an annotation of a MachineDeployment. */
export const BOOTSTRAP_TAG = 'pullguard.dev/bootstrap-revision';

export const namespacedName = ({ namespace, name }: { namespace?: string; name: string }): string =>
  namespace ? `${namespace}/${name}` : name;

export const sameRef = (a: { namespace?: string; name: string }, b: Ref): boolean =>
  a.name === b.name && a.namespace === b.namespace;

export const isObjectName = (name: string): boolean => /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/.test(name);

export const refOf = ({ metadata }: { metadata: { namespace?: string; name: string } }): Ref => ({
  namespace: metadata.namespace ?? '',
  name: metadata.name,
});

/** The reverse of `namespacedName`. */
export function parseRef(text: string): Ref {
  const [namespace = '', name = ''] = text.split('/');
  return { namespace, name };
}
