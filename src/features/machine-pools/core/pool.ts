/** What a MachinePool says about itself. */
import { ANNOTATION } from '../../../core/names.ts';
import { annotation, type KubeObject, type MachinePool } from '../../../core/objects.ts';
import { plural, sh } from '../../../core/text.ts';

export const isOptedIn = (pool: MachinePool): boolean =>
  annotation(pool, ANNOTATION.refreshOnChange) === 'true';

export const isPaused = (object: KubeObject | undefined): boolean =>
  annotation(object, 'cluster.x-k8s.io/paused') !== undefined;

export const referencesOf = ({ spec }: MachinePool): { secret?: string; kind?: string; name?: string } => ({
  secret: spec?.template?.spec?.bootstrap?.dataSecretName,
  kind: spec?.template?.spec?.infrastructureRef?.kind,
  name: spec?.template?.spec?.infrastructureRef?.name,
});

export const instancesOf = ({ spec }: MachinePool): string[] => spec?.providerIDList ?? [];

/** While a pool has fewer nodes than replicas, kubeadm's provider extends the old token and keeps the old data. */
export function whyFrozen(pool: MachinePool): { reason: string; fix: string } | undefined {
  const { metadata, spec, status } = pool;
  const config = spec?.template?.spec?.bootstrap?.configRef;
  const [joined, replicas] = [status?.nodeRefs?.length ?? 0, spec?.replicas ?? 0];
  if (config?.kind !== 'KubeadmConfig' || joined >= replicas) return undefined;
  const kubectl = sh`kubectl -n ${metadata.namespace ?? ''}`;
  const tokenId =
    kubectl +
    sh` get kubeadmconfig ${config.name ?? ''} -o ${'jsonpath={.spec.joinConfiguration.discovery.bootstrapToken.token}'} | cut -d. -f1`;
  const kubeconfig =
    kubectl +
    sh` get secret ${`${spec?.clusterName ?? ''}-kubeconfig`} -o ${'jsonpath={.data.value}'} | base64 -d`;
  return {
    reason:
      `only ${joined} of ${plural(replicas, 'node')} joined, and until all do, no edit reaches the bootstrap data. ` +
      "To have the data regenerated, delete its join token's Secret in the workload cluster",
    fix:
      `(file=$(mktemp) && trap 'rm "$file"' EXIT && ${kubeconfig} > "$file" && ` +
      `kubectl --kubeconfig "$file" -n kube-system delete secret "bootstrap-token-$(${tokenId})")`,
  };
}
