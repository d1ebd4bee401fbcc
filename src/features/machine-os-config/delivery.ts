/** Keeps `pullguard-node-pull`, which the operator merges into every node's credentials. It is never deleted. */
import {
  contentOf,
  entriesOf,
  formatOf,
  FORMATS,
  serialise,
  type Entries,
  type Entry,
} from '../../core/credentials/auth-file.ts';
import { registryChanges } from '../../core/credentials/changes.ts';
import { toBase64 } from '../../core/encoding.ts';
import { linkChange, linkedSecrets } from '../../core/links.ts';
import { GLOBAL_SECRET, MANAGED_BY, namespacedName, NODE_PULL_SECRET } from '../../core/names.ts';
import type { MachineOSConfig } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { changeLink } from '../../runtime/link.ts';
import { readMirrors } from '../../runtime/platform-facts.ts';
import { machineOSConfigs, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { pendingStamp } from '../dependents/core/pending-write.ts';
import { meansGlobalSecret, modelOf } from './core/model.ts';
import { deliveryOf } from './core/node-delivery.ts';
import { PULLER, readSecret } from './facts.ts';

async function deliveredBy(config: MachineOSConfig, held: Entries, facts: Facts): Promise<Entries> {
  const model = modelOf(config);
  const [{ builtImage }, name] = [model, model.deliveredSecret.value];
  if (!builtImage || name === undefined) return new Map();
  const source = await facts.get(secrets, GLOBAL_SECRET);
  const secret = meansGlobalSecret(model, name) ? source : await readSecret(facts, name);
  // The nodes keep what they have while the secret is being recreated, or holds a fan-out that is not stored.
  const usable = secret && formatOf(secret) && !(source && pendingStamp(secret, source) !== undefined);
  return deliveryOf(usable ? entriesOf(secret) : held, builtImage, await readMirrors(facts));
}

const seniority = ({ metadata }: MachineOSConfig) => `${metadata.creationTimestamp ?? ''} ${metadata.name}`;

/** Undefined if the nodes have what they should. */
export async function planDelivery(facts: Facts) {
  // Read first, so that its resourceVersion guards against all that is read after it.
  const seen = await facts.get(secrets, NODE_PULL_SECRET);
  const [account, configs] = await Promise.all([
    facts.get(serviceAccounts, PULLER),
    facts.list({ resource: machineOSConfigs }),
  ]);
  const held = entriesOf(seen);
  // Should two stored pools disagree about a repository, the older keeps it.
  const youngestFirst = [...configs].sort((a, b) => (seniority(a) < seniority(b) ? 1 : -1));
  const deliveries = await Promise.all(youngestFirst.map((config) => deliveredBy(config, held, facts)));
  const entries = new Map<string, Entry>(deliveries.flatMap((delivery) => [...delivery]));

  const content = toBase64(serialise(entries, 'dockercfg'));
  // A link to a secret that is missing fails the operator's sync, so it comes back even with nothing in it.
  const needed =
    seen !== undefined || entries.size > 0 || linkedSecrets(account).includes(NODE_PULL_SECRET.name);
  const write =
    needed && content !== contentOf(seen)
      ? { content, registries: registryChanges(held, entries) }
      : undefined;
  const link = account && entries.size > 0 ? linkChange(account, NODE_PULL_SECRET.name, true) : undefined;
  // Without the account, which the operator makes, nothing carries the secret to the nodes.
  const unlinked = !account && entries.size > 0;
  return write || link || unlinked ? { seen, write, link } : undefined;
}

export async function deliver(runtime: Runtime): Promise<undefined> {
  const { cluster, recorderFor } = runtime;
  const { seen, write, link } =
    (await confirmed(cluster, planDelivery, (plan) => Boolean(plan?.write ?? plan?.link))) ?? {};
  if (seen && formatOf(seen) !== 'dockercfg') {
    throw new Error(
      `secret ${namespacedName(NODE_PULL_SECRET)} is not of the type ${FORMATS.dockercfg.type}`,
    );
  }
  if (write) {
    const { type, key } = FORMATS.dockercfg;
    const data = { [key]: write.content };
    await (seen
      ? cluster.patch(secrets, seen, { data })
      : cluster.create(secrets, { metadata: { ...NODE_PULL_SECRET, labels: MANAGED_BY }, type, data }));
    const message = "Updated the nodes' credentials for built images";
    recorderFor(secrets, { metadata: NODE_PULL_SECRET }).log('node-credentials-delivered', message, {
      registries: write.registries,
    });
  }
  if (link) await changeLink(runtime, link);
}
