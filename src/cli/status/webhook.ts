import { fromBase64 } from '../../core/json.ts';
import type { Settings } from '../../core/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import { identityIn, isTrustedBy, tlsSecretName, WEBHOOKS } from '../../tls/inspect.ts';

export interface OwnHealth {
  readonly installed: boolean;
  readonly replicas?: number;
  readonly readyReplicas?: number;
  readonly certificateExpires?: string;
  readonly problems: readonly string[];
}

/** Takes the installed settings, which may differ from the ones that are being tried out. */
export async function ownHealth(settings: Settings, facts: Facts, namespace: string): Promise<OwnHealth> {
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
