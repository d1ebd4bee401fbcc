import { fromBase64 } from '../../core/json.ts';
import type { Settings } from '../../core/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import type { StatusRow, StatusSection } from '../../runtime/status.ts';
import { identityIn, isTrustedBy, tlsSecretName, WEBHOOKS } from '../../tls/inspect.ts';

interface WebhookHealth {
  readonly installed: boolean;
  readonly replicas?: number;
  readonly readyReplicas?: number;
  readonly certificateExpires?: string;
  readonly problems: readonly string[];
}

/** Takes the installed settings, which may differ from the ones that are being tried out. */
async function readHealth(settings: Settings, facts: Facts, namespace: string): Promise<WebhookHealth> {
  const [deployment, secret, validating, mutating] = await Promise.all([
    facts.get(workloads.Deployment, { namespace, name: 'pullguard' }),
    facts.get(secrets, { namespace, name: tlsSecretName(settings) }),
    ...WEBHOOKS.map((key) => facts.get(key.resource, key)),
  ]);
  if (!deployment && !validating) return { installed: false, problems: [] };

  const identity = identityIn(secret);
  const bundles = [validating, mutating]
    .flatMap((found) => found?.webhooks ?? [])
    .map(({ clientConfig }) => clientConfig.caBundle ?? '');
  const readyReplicas = deployment?.status?.readyReplicas ?? 0;
  const problems = [
    readyReplicas === 0 && 'no replica is ready',
    settings.openshift && !validating && 'its webhook configuration is missing, so admission is off',
    !identity && 'it has no certificate',
    identity && identity.expiresAt < Date.now() && 'its certificate has expired',
    identity &&
      !bundles.every((bundle) => isTrustedBy(fromBase64(bundle), identity)) &&
      'a caBundle does not trust its certificate',
  ];
  return {
    installed: true,
    replicas: deployment?.spec?.replicas ?? 0,
    readyReplicas,
    certificateExpires: identity && new Date(identity.expiresAt).toISOString(),
    problems: problems.filter((problem) => typeof problem === 'string'),
  };
}

function rowOf({
  installed,
  problems,
  readyReplicas = 0,
  replicas = 0,
  certificateExpires,
}: WebhookHealth): StatusRow {
  if (!installed) return { health: 'note', state: 'absent', name: 'pullguard is not installed' };
  const facts = [
    `${readyReplicas}/${replicas} replicas ready`,
    ...(certificateExpires ? [`certificate until ${certificateExpires.slice(0, 10)}`] : []),
  ];
  const state = problems.length > 0 ? 'failing' : 'ok';
  return { health: state, state, name: [...problems, ...facts].join(', ') };
}

export const webhookStatus = (installed: Settings): StatusSection => ({
  key: 'webhook',
  title: 'Webhook',
  async read({ facts, namespace }) {
    const health = await readHealth(installed, facts, namespace);
    return { rows: [rowOf(health)], json: health };
  },
});
