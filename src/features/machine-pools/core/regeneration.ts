/** Whether an edit has yet to reach a MachinePool's data. kubeadm's provider regenerates it only with a new join token. */
import { Unreadable, type Fact } from '../../../core/fact.ts';
import { ANNOTATION } from '../../../core/names.ts';
import {
  dataWrittenAt,
  fieldWrittenAt,
  type KubeadmConfig,
  type MachinePool,
  type Secret,
} from '../../../core/objects.ts';
import { plural, sh, someOf } from '../../../core/text.ts';
import { MissingContent } from './files.ts';
import { kubectl } from './pool.ts';

export interface Lag {
  /** `edited` is known only by the times of writes, so it may be about nothing that matters. */
  readonly state: 'stale' | 'edited' | 'unknown';
  readonly reason: string;
  /** Only if the data does not catch up by itself. */
  readonly fix?: string;
  /** A roll now would be repeated when the data catches up, or would start instances that cannot join. */
  readonly rollWouldBe?: 'repeated' | 'fatal';
}

const hasToken = ({ spec }: KubeadmConfig) => !spec?.joinConfiguration?.discovery?.file;

/** Deleting the token alone would leave a dead one in the launch template until both controllers next look. */
function regenerateCommand(pool: MachinePool, config: KubeadmConfig): string {
  const { namespace } = pool.metadata;
  const kubeconfig = {
    kind: 'Secret',
    metadata: { namespace, name: `${pool.spec?.clusterName ?? ''}-kubeconfig` },
  };
  const tokenPath = 'jsonpath={.spec.joinConfiguration.discovery.bootstrapToken.token}';
  const wake = ` --overwrite ${ANNOTATION.wokenAt}="$(date -u +%FT%TZ)"`;
  const steps = [
    `file=$(mktemp) && trap 'rm "$file"' EXIT`,
    `token() { ${kubectl('get', config)}${sh` -o ${tokenPath}`} | cut -d. -f1; }`,
    'old=$(token)',
    `${kubectl('get', kubeconfig)} -o 'jsonpath={.data.value}' | base64 -d > "$file" && test -s "$file"`,
    'kubectl --kubeconfig "$file" -n kube-system delete secret "bootstrap-token-$old"',
    kubectl('annotate', config) + wake,
    'for _ in $(seq 20); do test "$(token)" = "$old" || break; sleep 1; done',
    kubectl('annotate', pool) + wake,
  ];
  return `(${steps.join(' && ')})`;
}

/** When an edit that the data lacks will reach it. */
function outlookOf(edit: string, pool: MachinePool, config: KubeadmConfig): Omit<Lag, 'state'> {
  if (!hasToken(config)) {
    return {
      reason: `${edit}, and with discovery.file the data is never regenerated`,
      fix: "copy the KubeadmConfig under a new name, name that in the pool's configRef, and remove the pool's dataSecretName",
    };
  }
  const [joined, replicas] = [pool.status?.nodeRefs?.length ?? 0, pool.spec?.replicas ?? 1];
  if (joined === replicas) {
    return { reason: `${edit}. It is regenerated within about ten minutes`, rollWouldBe: 'repeated' };
  }
  return {
    reason:
      `${edit}. It is not regenerated while the pool has ${plural(joined, 'node')} for ${plural(replicas, 'replica')}. ` +
      'If its instances are still joining, wait. If they cannot join, have it regenerated with a new token',
    fix: regenerateCommand(pool, config),
    rollWouldBe: 'repeated',
  };
}

/** `differing` has the paths of the files in which the data is not what the configuration refers to. */
export function lagOf(
  pool: MachinePool,
  config: KubeadmConfig,
  data: Secret,
  differing: Fact<string[]>,
): Lag | undefined {
  if (differing instanceof MissingContent) {
    return {
      state: 'stale',
      reason: `${differing.message}, so the data cannot be regenerated${hasToken(config) ? ', and its join token expires' : ''}`,
      fix: 'restore that content, or take the file out of the KubeadmConfig',
      rollWouldBe: hasToken(config) ? 'fatal' : undefined,
    };
  }
  if (differing instanceof Unreadable) return { state: 'unknown', reason: differing.message };
  if (differing.length > 0) {
    return {
      state: 'stale',
      ...outlookOf(`its data lacks the current content of ${someOf(differing, 3)}`, pool, config),
    };
  }
  // The provider writes each token into the configuration just after it has made the data.
  const isEdited = (fieldWrittenAt(config, 'spec', 'token') ?? 0) > (dataWrittenAt(data) ?? Infinity);
  return isEdited && hasToken(config)
    ? { state: 'edited', ...outlookOf('its data is older than an edit of its KubeadmConfig', pool, config) }
    : undefined;
}
