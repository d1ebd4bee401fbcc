/** What a pod pulls, and which secrets it uses. */
import type { Pod } from './objects.ts';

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
