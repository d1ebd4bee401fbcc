/** Serves whatever the TLS Secret holds. In self-managed mode, also keeps that Secret and the caBundles. */
import { identityIn, tlsSecretName, type Identity } from '../core/certificates.ts';
import { fromBase64, toBase64 } from '../core/encoding.ts';
import { ANNOTATION, MANAGED_BY, PULLGUARD } from '../core/names.ts';
import type { Secret, WebhookConfiguration } from '../core/objects.ts';
import type { Facts } from '../runtime/facts.ts';
import { WEBHOOKS } from '../runtime/installation.ts';
import { secrets } from '../runtime/resources.ts';
import { confirmed, type Runtime } from '../runtime/runtime.ts';
import { issue } from './issue.ts';
import { bundleIn, planRenewal } from './renewal.ts';

/** A timer cannot span a year. */
const LONGEST_WAIT_MS = 60 * 60 * 1000;

const hasBundle = (bundle: string, { webhooks = [] }: WebhookConfiguration) =>
  webhooks.every(({ clientConfig }) => fromBase64(clientConfig?.caBundle ?? '') === bundle);

function selfManage(runtime: Runtime, name: string, serving: () => Identity | undefined): () => void {
  const { cluster, queue, recorderFor, settings, namespace } = runtime;
  const ref = { namespace, name };
  const host = `${PULLGUARD}.${namespace}.svc`;
  const lifetimeMs = settings.tls.lifetimeSeconds * 1000;

  async function plan(facts: Facts) {
    // The configurations first: their resourceVersions then guard against publishing an outdated bundle.
    const found = await Promise.all(
      WEBHOOKS.map(async (resource) => ({
        resource,
        configuration: await facts.get(resource, { name: PULLGUARD }),
      })),
    );
    const secret = await facts.get(secrets, ref);
    const bundle = bundleIn(secret);
    const behind = found.flatMap(({ resource, configuration }) =>
      configuration && !hasBundle(bundle, configuration) ? [{ resource, configuration }] : [],
    );
    const [published, now] = [behind.length === 0, Date.now()];
    const renewal = planRenewal({ secret, serving: serving(), published, host, lifetimeMs, now });
    return { secret, bundle, behind, renewal };
  }

  async function reconcile(): Promise<number> {
    const { secret, bundle, behind, renewal } = await confirmed(
      cluster,
      plan,
      (found) => 'data' in found.renewal || found.behind.length > 0,
    );
    if ('data' in renewal) {
      const data = await renewal.data(() => issue([host], lifetimeMs));
      const metadata = {
        ...ref,
        labels: MANAGED_BY,
        annotations: { [ANNOTATION.tlsStepAt]: new Date().toISOString() },
      };
      const present = Object.fromEntries(Object.entries(data).filter(([, value]) => value !== null));
      await (secret
        ? cluster.patch(secrets, secret, { metadata, data })
        : cluster.create(secrets, { metadata, type: 'kubernetes.io/tls', data: present }));
      recorderFor(secrets, { metadata }).log('certificate-changed', renewal.message);
      return 0;
    }
    for (const { resource, configuration } of behind) {
      const caBundle = toBase64(bundle);
      const webhooks = configuration.webhooks?.map((webhook) => ({
        ...webhook,
        clientConfig: { ...webhook.clientConfig, caBundle },
      }));
      await cluster.patch(resource, configuration, { webhooks });
      recorderFor(resource, configuration).log('ca-bundle-published', 'Filled in the caBundle');
    }
    return Math.min(renewal.waitMs, LONGEST_WAIT_MS);
  }

  const onChange = () => queue.add('certificate', reconcile, 0);
  for (const resource of WEBHOOKS) cluster.watch({ resource, name: PULLGUARD }, { onChange });
  onChange();
  return onChange;
}

export function followCertificate(runtime: Runtime, onIdentity: (identity: Identity) => void): void {
  const { cluster, settings, namespace } = runtime;
  const name = tlsSecretName(settings);
  let serving: Identity | undefined;
  const renew = settings.tls.mode === 'self-managed' ? selfManage(runtime, name, () => serving) : undefined;

  const onChange = (secret: Secret, gone: boolean) => {
    const identity = gone ? undefined : identityIn(secret);
    if (identity && identity.cert !== serving?.cert) onIdentity((serving = identity));
    renew?.();
  };
  cluster.watch({ resource: secrets, namespace, name }, { onChange, essential: true });
}
