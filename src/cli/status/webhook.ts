import { fromBase64 } from '../../core/json.ts';
import type { Ref } from '../../core/names.ts';
import type { Deployment, WebhookConfiguration } from '../../core/objects.ts';
import { sourceOf, type Settings } from '../../core/settings.ts';
import { sh } from '../../core/text.ts';
import type { Api } from '../../kubernetes/api.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { deployments, secrets } from '../../runtime/resources.ts';
import type { StatusRow, StatusSection } from '../../runtime/status.ts';
import { identityIn, isTrustedBy, tlsSecretName, WEBHOOKS, type Identity } from '../../tls/inspect.ts';

interface WebhookHealth {
  readonly installed: boolean;
  readonly replicas?: number;
  readonly readyReplicas?: number;
  readonly certificateExpires?: string;
  /** Whether a dry run drew the webhook's answer. Undefined if none could be made. */
  readonly reached?: boolean;
  readonly problems: readonly string[];
}

/** Until it is done, replicas with older values may be the ones that answer. */
function whyRolloutIsUnfinished({ metadata, spec, status = {} }: Deployment): string | undefined {
  const { observedGeneration = 0, replicas = 0, updatedReplicas = 0, conditions = [] } = status;
  if (conditions.some(({ reason }) => reason === 'ProgressDeadlineExceeded')) {
    return 'its rollout has stalled';
  }
  const isDone =
    observedGeneration >= (metadata.generation ?? 0) &&
    updatedReplicas >= Math.max(replicas, spec?.replicas ?? 0);
  return isDone ? undefined : 'its rollout has not finished, or has stalled';
}

/** A stray key draws a warning in every mode. A webhook that fails open draws none. */
async function isReached(api: Api, source: Ref): Promise<boolean | undefined> {
  try {
    const warnings = await api.patchAsUser(
      secrets,
      source,
      { data: { 'pullguard-status': '' } },
      { dryRun: true },
    );
    return warnings.some((warning) => /^\[(stray-key|not-checked)\]/.test(warning));
  } catch (error) {
    // The user may not write the source, or it is absent or immutable.
    if (failedWith(error, 400, 403, 404, 422)) return undefined;
    throw error;
  }
}

function whyCertificateFails(
  identity: Identity | undefined,
  configurations: readonly (WebhookConfiguration | undefined)[],
): string | undefined {
  if (!identity) return 'it has no certificate';
  if (identity.expiresAt < Date.now()) return 'its certificate has expired';
  const isTrusted = configurations
    .flatMap((found) => found?.webhooks ?? [])
    .every(({ clientConfig }) => isTrustedBy(fromBase64(clientConfig?.caBundle ?? ''), identity));
  return isTrusted ? undefined : 'a caBundle does not trust its certificate';
}

/** Takes the installed settings, which may differ from the ones that are being tried out. */
async function readHealth(
  settings: Settings,
  api: Api,
  facts: Facts,
  namespace: string,
): Promise<WebhookHealth> {
  const [deployment, secret, validating, mutating] = await Promise.all([
    facts.get(deployments, { namespace, name: 'pullguard' }),
    facts.get(secrets, { namespace, name: tlsSecretName(settings) }),
    ...WEBHOOKS.map((key) => facts.get(key.resource, key)),
  ]);
  if (!deployment && !validating) return { installed: false, problems: [] };

  const identity = identityIn(secret);
  const readyReplicas = deployment?.status?.readyReplicas ?? 0;
  const source = sourceOf(settings);
  const reached = source && validating && readyReplicas > 0 ? await isReached(api, source) : undefined;
  const problems = [
    readyReplicas === 0 && 'no replica is ready',
    deployment && whyRolloutIsUnfinished(deployment),
    reached === false && 'the API server does not reach it, so writes are admitted unchecked',
    source && !validating && 'its webhook configuration is missing, so admission is off',
    whyCertificateFails(identity, [validating, mutating]),
  ];
  return {
    installed: true,
    replicas: deployment?.spec?.replicas ?? 0,
    readyReplicas,
    reached,
    certificateExpires: identity && new Date(identity.expiresAt).toISOString(),
    problems: problems.filter((problem) => typeof problem === 'string'),
  };
}

function rowOf(health: WebhookHealth, admits: boolean, namespace: string): StatusRow {
  const { installed, problems, reached, readyReplicas = 0, replicas = 0, certificateExpires } = health;
  if (!installed) return { health: 'note', state: 'absent', name: 'pullguard is not installed' };
  const facts = [
    `${readyReplicas}/${replicas} replicas ready`,
    ...(certificateExpires ? [`certificate until ${certificateExpires.slice(0, 10)}`] : []),
  ].join(', ');
  if (problems.length > 0) {
    const fix = `find the cause with: ${sh`oc -n ${namespace} describe deployment,pods,networkpolicy`}`;
    return { health: 'failing', state: 'failing', name: facts, detail: problems.join(', '), fix };
  }
  return admits && !reached
    ? {
        health: 'note',
        state: 'ready',
        name: facts,
        detail: 'admission was not tried, since a dry run on the pull secret was refused',
      }
    : { health: 'ok', state: 'ok', name: facts, detail: reached ? 'it answered a dry run' : undefined };
}

export const webhookStatus = (installed: Settings, api: Api): StatusSection => ({
  key: 'webhook',
  title: 'Webhook',
  async read({ facts, namespace }) {
    const health = await readHealth(installed, api, facts, namespace);
    return { rows: [rowOf(health, sourceOf(installed) !== undefined, namespace)], json: health };
  },
});
