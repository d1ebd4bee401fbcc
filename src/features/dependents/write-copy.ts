import { tryRead } from '../../core/fact.ts';
import { notedLinks } from '../../core/links.ts';
import { ANNOTATION, MANAGED_BY, namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { failedWith, type Cluster } from '../../runtime/cluster.ts';
import { apiVersionOf, provisionings, secrets } from '../../runtime/resources.ts';
import { isNamespaceGone, readProvisioning } from './copies.ts';
import { weCreated, type Copy } from './core/copy.ts';
import { shapeOf } from './core/render.ts';

/** Without `blockOwnerDeletion`, which would take rights on the Provisioning's finalizers. */
async function ownersOf({ dependent }: Copy, cluster: Cluster) {
  const owner = dependent.ownedByProvisioning ? await readProvisioning(cluster.cached()) : undefined;
  if (!owner) return undefined;
  const { name, uid } = owner.metadata;
  return [{ apiVersion: apiVersionOf(provisionings), kind: provisionings.kind, name, uid, controller: true }];
}

/** The annotation that tells, when the copy is to be deleted, which accounts may link it. Empty if it is complete. */
function linksToNote({ dependent }: Copy, seen: Secret | undefined): Record<string, string> {
  const noted = notedLinks(seen);
  const added = dependent.serviceAccounts.filter((account) => !noted.includes(account));
  return added.length > 0 && (!seen || weCreated(seen))
    ? { [ANNOTATION.linked]: [...noted, ...added].join() }
    : {};
}

/** For a link that is made without a write of the content. */
export async function noteLinks(cluster: Cluster, copy: Copy, seen: Secret): Promise<void> {
  const annotations = linksToNote(copy, seen);
  if (ANNOTATION.linked in annotations) await cluster.patch(secrets, seen, { metadata: { annotations } });
}

/**
 * Writes one key, and touches nothing else of a secret that exists. With a stamp it is the fan-out's write,
 * which wins over whatever the secret holds. Without, it is a repair, and yields to any change since `seen`.
 */
export async function writeCopy(
  cluster: Cluster,
  copy: Copy,
  seen: Secret | undefined,
  content: string,
  stamp?: string,
): Promise<void> {
  const { type, key } = shapeOf(copy.dependent);
  const data = { [key]: content };
  if (seen) {
    const metadata = {
      annotations: { [ANNOTATION.pendingWrite]: stamp ?? null, ...linksToNote(copy, seen) },
    };
    return cluster.patch(secrets, seen, { metadata, data }, stamp ? 'uid' : 'resourceVersion');
  }
  const metadata = {
    namespace: copy.namespace,
    name: copy.name,
    labels: MANAGED_BY,
    annotations: {
      [ANNOTATION.createdAs]: namespacedName(copy),
      ...linksToNote(copy, seen),
      ...(stamp && { [ANNOTATION.pendingWrite]: stamp }),
    },
    ownerReferences: await ownersOf(copy, cluster),
  };
  return cluster.create(secrets, { metadata, type, data });
}

/** Whether a write failed only because its namespace is going or gone, which is no error. */
export const failedForGoneNamespace = async (
  error: unknown,
  namespace: string,
  cluster: Cluster,
): Promise<boolean> =>
  failedWith(error, 403, 404) && (await tryRead(isNamespaceGone(namespace, cluster.live()))) === true;
