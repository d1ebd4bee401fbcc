import { identityIn, isTrustedBy, tlsSecretName, type Identity } from '../../core/certificates.ts';
import { fromBase64 } from '../../core/encoding.ts';
import { orNothing } from '../../core/fact.ts';
import { namespacedName, PULLGUARD } from '../../core/names.ts';
import type { Deployment, WebhookConfiguration } from '../../core/objects.ts';
import { sh } from '../../core/text.ts';
import { clientFor, sourceOf, type Settings } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { restoreRelease, WEBHOOKS, type Installation } from '../../runtime/installation.ts';
import { unknownRow, type Row, type Section } from '../../runtime/report.ts';
import { admissionPolicies, secrets } from '../../runtime/resources.ts';
import { readStateOrBlank, thawState } from '../../runtime/state.ts';
import { isReached } from '../admission/self-test.ts';
import { missingWebhooks } from '../alerts/admission-off.ts';
import { declaredBy } from '../dependents/core/entry.ts';

const UNREGISTERED = 'its webhook configuration is missing, so admission is off';
const UNGUARDED = 'its admission policy is missing, and nothing else keeps it from writing the source';

/** A selector's ClusterRole covers every secret of its name. */
async function isSourceUnguarded(settings: Settings, facts: Facts): Promise<boolean> {
  const isCovered = settings.dependents.some(
    ({ name, namespaceSelector }) => namespaceSelector && name === sourceOf(settings)?.name,
  );
  const found = isCovered
    ? admissionPolicies.map((resource) => facts.get(resource, { name: PULLGUARD }))
    : [];
  return (await Promise.all(found)).includes(undefined);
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

/** By the installed settings, which may differ from the ones that are being tried out. */
async function readHealth({ api, facts, installation }: CommandContext) {
  const { state, settings, namespace, deployment } = installation;
  const [secret, validating, mutating] = await Promise.all([
    facts.get(secrets, { namespace, name: tlsSecretName(settings) }),
    ...WEBHOOKS.map((resource) => facts.get(resource, { name: PULLGUARD })),
  ]);
  const identity = identityIn(secret);
  const readyReplicas = deployment?.status?.readyReplicas ?? 0;
  const source = sourceOf(settings);
  const reached =
    source && validating && readyReplicas > 0 ? await isReached(api, source, validating) : undefined;
  const isUnregistered = (await missingWebhooks(declaredBy(settings), namespace, facts)).length > 0;
  const problems = [
    readyReplicas === 0 && 'no replica is ready',
    deployment && whyRolloutIsUnfinished(deployment),
    reached === false && 'the API server does not reach it, so writes are admitted unchecked',
    isUnregistered && UNREGISTERED,
    (await isSourceUnguarded(settings, facts)) && UNGUARDED,
    whyCertificateFails(identity, [validating, mutating]),
  ];
  return {
    installed: true,
    state,
    namespace,
    replicas: deployment?.spec?.replicas ?? 0,
    readyReplicas,
    reached,
    certificateExpires: identity && new Date(identity.expiresAt).toISOString(),
    problems: problems.filter((problem) => typeof problem === 'string'),
  };
}

function rowOf(health: Awaited<ReturnType<typeof readHealth>>, installation: Installation): Row {
  const { state, namespace, problems, reached, readyReplicas, replicas, certificateExpires } = health;
  const client = clientFor(installation.settings);
  if (state === 'switched off') {
    const fix = installation.deployment
      ? sh`${client} -n ${namespace} scale deployment ${PULLGUARD} --replicas=2`
      : restoreRelease(installation);
    const name = `pullguard, in the namespace ${namespace}`;
    return { health: 'failing', state, name, detail: 'it keeps and checks nothing', fix };
  }
  const until = certificateExpires ? `, certificate until ${certificateExpires.slice(0, 10)}` : '';
  const name = `${readyReplicas}/${replicas} replicas ready${until}`;
  if (problems.length > 0) {
    const fix =
      problems.includes(UNREGISTERED) || problems.includes(UNGUARDED)
        ? restoreRelease(installation)
        : `find the cause with: ${sh`${client} -n ${namespace} describe deployment,pods,networkpolicy`}`;
    return { health: 'failing', state: 'failing', name, detail: problems.join(', '), fix };
  }
  if (reached) return { health: 'ok', state: 'ok', name, detail: 'it answered a dry run' };
  if (!sourceOf(installation.settings)) return { health: 'ok', state: 'ok', name };
  const detail = 'admission was not tried, since no dry run could be made on the pull secret';
  return { health: 'note', state: 'ready', name, detail };
}

async function immutableState(context: CommandContext): Promise<Row[]> {
  const { secret } = (await orNothing(readStateOrBlank(context))) ?? {};
  if (!secret?.immutable) return [];
  const detail = 'nothing can be recorded, so nothing is restarted or rolled';
  const fix = `${context.installation.whyIdle ? 'once a replica is ready, ' : ''}${thawState(context.installation.namespace)}`;
  return [
    { health: 'failing', state: 'immutable', name: `secret ${namespacedName(secret.metadata)}`, detail, fix },
  ];
}

export const webhookStatus: Section = {
  title: 'Webhook',
  async read(context) {
    const { state, whyUnknown } = context.installation;
    if (state === 'unknown') return { rows: [unknownRow('whether pullguard is running', whyUnknown)] };
    if (state === 'absent') {
      const webhook = { installed: false, state, problems: [] };
      return { rows: [{ health: 'note', state, name: 'pullguard is not installed' }], json: { webhook } };
    }
    const webhook = await readHealth(context);
    return {
      rows: [rowOf(webhook, context.installation), ...(await immutableState(context))],
      json: { webhook },
    };
  },
};
