/** What a pod pulls, and which secrets it uses. */
import type { KubeObject } from '../../../core/objects.ts';

interface Named {
  readonly name?: string;
}

interface Container {
  readonly image?: string;
  readonly env?: readonly { readonly valueFrom?: { readonly secretKeyRef?: Named } }[];
  readonly envFrom?: readonly { readonly secretRef?: Named }[];
}

interface Volume {
  readonly secret?: { readonly secretName?: string };
  readonly projected?: { readonly sources?: readonly { readonly secret?: Named }[] };
}

/** A pod as the API server sends it. */
export interface WholePod extends KubeObject {
  readonly spec?: {
    readonly containers?: readonly Container[];
    readonly initContainers?: readonly Container[];
    readonly imagePullSecrets?: readonly Named[];
    readonly volumes?: readonly Volume[];
  };
  readonly status?: { readonly phase?: string };
}

const containersOf = ({ spec }: WholePod) => [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
const namesIn = (references: readonly (Named | undefined)[]) =>
  references.flatMap((each) => each?.name || []);

export const hasFinished = ({ status }: WholePod): boolean =>
  status?.phase === 'Succeeded' || status?.phase === 'Failed';

export const imagesOf = (pod: WholePod): string[] => containersOf(pod).flatMap(({ image }) => image ?? []);

export const pullSecretsOf = ({ spec }: WholePod): string[] => namesIn(spec?.imagePullSecrets ?? []);

export const secretsUsedBy = (pod: WholePod): string[] => [
  ...pullSecretsOf(pod),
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
