/** What a pod pulls, and which secrets it uses. */
import { groupBy } from './group-by.ts';
import { linkedSecrets } from './links.ts';
import type { Ref } from './names.ts';
import type { Pod, ServiceAccount } from './objects.ts';
import { sh } from './text.ts';

const containersOf = ({ spec }: Pod) => [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
const namesIn = (references: readonly ({ name?: string } | undefined)[]) =>
  references.flatMap((each) => each?.name || []);

export const hasFinished = ({ status }: Pod): boolean =>
  status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const imagesOf = (pod: Pod): string[] => containersOf(pod).flatMap(({ image }) => image ?? []);

export const pullSecretsOf = ({ spec }: Pod): string[] => namesIn(spec?.imagePullSecrets ?? []);

/** In volumes and variables. */
export const secretsReadBy = (pod: Pod): string[] => [
  ...(pod.spec?.volumes ?? []).flatMap(({ secret, projected }) =>
    namesIn([{ name: secret?.secretName }, ...(projected?.sources ?? []).map((source) => source.secret)]),
  ),
  ...containersOf(pod).flatMap(({ env = [], envFrom = [] }) =>
    namesIn([
      ...env.map(({ valueFrom }) => valueFrom?.secretKeyRef),
      ...envFrom.map(({ secretRef }) => secretRef),
    ]),
  ),
];

/** In variables, and in mounts of a `subPath`, which the kubelet never updates. */
export function secretsReadAtStartBy(pod: Pod): string[] {
  const mounts = containersOf(pod).flatMap(({ volumeMounts = [] }) => volumeMounts);
  const fixed = new Set(
    mounts.filter(({ subPath, subPathExpr }) => subPath || subPathExpr).map(({ name }) => name),
  );
  return secretsReadBy({
    ...pod,
    spec: { ...pod.spec, volumes: pod.spec?.volumes?.filter(({ name }) => fixed.has(name)) },
  });
}

/** For a pull secret that it cannot decode, the kubelet gives Go's error as the reason. */
const PULL_FAILURE =
  /^(ErrImage|ImagePullBackOff|ImageInspectError|RegistryUnavailable|SignatureValidationFailed)| /;

export interface Pull {
  /** As the pod's spec has it. */
  readonly reference: string;
  readonly containers: readonly string[];
  readonly state: 'pulled' | 'failing' | 'not tried';
  /** The kubelet's own words, which may quote a registry. */
  readonly message?: string;
  readonly isNeverPulled: boolean;
}

/** What the kubelet says of each image. */
export function pullsOf(pod: Pod): Pull[] {
  const {
    initContainerStatuses = [],
    containerStatuses = [],
    ephemeralContainerStatuses = [],
  } = pod.status ?? {};
  const statuses = [...initContainerStatuses, ...containerStatuses, ...ephemeralContainerStatuses];
  const volumes = (pod.spec?.volumes ?? []).flatMap(({ name, image }) =>
    image ? { name, image: image.reference, imagePullPolicy: image.pullPolicy } : [],
  );
  const users = [...containersOf(pod), ...(pod.spec?.ephemeralContainers ?? []), ...volumes];
  return [...groupBy(users, ({ image = '' }) => image)].map(([reference, group]) => {
    const containers = group.map(({ name = '' }) => name);
    const own = statuses.filter(({ name = '' }) => containers.includes(name));
    const failure = own
      .map(({ state }) => state?.waiting)
      .find((waiting) => PULL_FAILURE.test(waiting?.reason ?? ''));
    const isPulled = pod.status?.phase === 'Running' || own.some(({ imageID }) => imageID);
    return {
      reference,
      containers,
      state: failure ? 'failing' : isPulled ? 'pulled' : 'not tried',
      message: failure?.message ?? failure?.reason,
      isNeverPulled: group.every(({ imagePullPolicy }) => imagePullPolicy === 'Never'),
    };
  });
}

export const accountOf = ({ metadata, spec }: Pod): Ref => ({
  namespace: metadata.namespace ?? '',
  name: spec?.serviceAccountName ?? 'default',
});

/** Then it had none of its account's added. */
export const listsOwnSecrets = (pod: Pod, account: ServiceAccount | undefined): boolean =>
  pullSecretsOf(pod).some((name) => !linkedSecrets(account).includes(name));

const REPLACE_THEIR_PODS = ['ReplicaSet', 'ReplicationController', 'StatefulSet', 'DaemonSet'];

/** A Job, like most other owners, counts a deleted pod as failed, and may not make another. */
export function recreatePod({ metadata }: Pod, client: string): string {
  const { kind, name } = metadata.ownerReferences?.find(({ controller }) => controller) ?? {};
  if (!kind) return 'delete the pod, and create it again from its manifest. Nothing else would bring it back';
  return REPLACE_THEIR_PODS.includes(kind)
    ? `have its ${kind} make it again: ${sh`${client} -n ${metadata.namespace ?? ''} delete pod ${metadata.name}`}`
    : `delete ${kind} ${name ?? ''}, and create it again. It would count a deleted pod as failed`;
}
