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
  readonly state: 'stale' | 'unknown';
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
    `{ test "$(token)" != "$old" || echo 'No new token yet. Is the bootstrap provider running?' >&2; }`,
  ];
  return `(${steps.join(' && ')})`;
}

interface Regeneration {
  readonly pool: MachinePool;
  readonly config: KubeadmConfig;
  readonly data: Secret;
  /** The paths of the files in which the data is not what the configuration refers to. */
  readonly differing: Fact<string[]>;
  /** Whether its spec differs from the one that the data was made from. Undefined if that one was not seen. */
  readonly isSpecNew?: boolean;
  readonly isPaused: boolean;
}

/**
 * A change of its labels counts too. The provider's writes do not: it puts each token into the configuration just
 * after it has made the data.
 */
export const wasWrittenAfter = (config: KubeadmConfig, data: Secret): boolean =>
  config.metadata.generation !== 1 &&
  (fieldWrittenAt(config, 'spec', 'token') ?? 0) > (dataWrittenAt(data) ?? Infinity);

/** When an edit that the data lacks will reach it. */
function outlookOf(edit: string, { pool, config, isPaused }: Regeneration): Omit<Lag, 'state'> {
  if (!hasToken(config)) {
    return {
      reason: `${edit}, and with discovery.file the data is never regenerated`,
      fix: "copy the KubeadmConfig under a new name, name that in the pool's configRef, and remove the pool's dataSecretName",
    };
  }
  const [joined, replicas] = [pool.status?.nodeRefs?.length ?? 0, pool.spec?.replicas ?? 1];
  if (isPaused || joined === replicas) {
    const when = isPaused ? 'once nothing is paused' : 'within about ten minutes';
    return { reason: `${edit}. It is regenerated ${when}`, rollWouldBe: 'repeated' };
  }
  return {
    reason:
      `${edit}. It is not regenerated while the pool has ${plural(joined, 'node')} for ${plural(replicas, 'replica')}. ` +
      'If they are still joining, wait. If they cannot join, force a new token',
    fix: regenerateCommand(pool, config),
    rollWouldBe: 'repeated',
  };
}

export function lagOf(facts: Regeneration): Lag | undefined {
  const { config, data, differing, isSpecNew } = facts;
  if (differing instanceof MissingContent) {
    return {
      state: 'stale',
      reason: `${differing.message}, so the data cannot be regenerated${hasToken(config) ? ', and its join token expires' : ''}`,
      fix: 'restore that content, or take it out of the KubeadmConfig',
      rollWouldBe: hasToken(config) ? 'fatal' : undefined,
    };
  }
  if (differing instanceof Unreadable) return { state: 'unknown', reason: differing.message };
  if (differing.length > 0) {
    return {
      state: 'stale',
      ...outlookOf(`its data lacks the current content of ${someOf(differing, 3)}`, facts),
    };
  }
  if (isSpecNew === false || !wasWrittenAfter(config, data)) return undefined;
  if (isSpecNew) {
    return { state: 'stale', ...outlookOf('its data is older than an edit of its KubeadmConfig', facts) };
  }
  const doubt =
    'its KubeadmConfig was written after its data was made, and may have an edit that the data lacks';
  // A doubt is no reason to delete a token.
  return { state: 'unknown', ...(hasToken(config) ? { reason: doubt } : outlookOf(doubt, facts)) };
}
