/** Every Secret in the cluster, and what uses those that hold an old credential. */
import { formatOf } from '../../core/credentials/auth-file.ts';
import { factOr, mapFact, tryParse, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { linkedSecrets } from '../../core/links.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject, Secret } from '../../core/objects.ts';
import { hasFinished, secretsUsedBy } from '../../core/pods.ts';
import { someOf } from '../../core/text.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { pods, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { keysOf, type OldCredential } from '../search/old-credentials.ts';
import { credentialsIn } from '../search/search.ts';
import { adviceFor } from './advice.ts';
import { notSeen, type Holder, type TraceContext, type TraceSection } from './holder.ts';

interface Found {
  readonly secret: Secret;
  readonly held: readonly OldCredential[];
}

/** Past this many namespaces, one list of the whole cluster is quicker than one for each. */
const MOST_NAMESPACES = 10;

/** The ServiceAccounts and the pods that use each of these secrets. */
async function readUsers(found: readonly Found[], { api }: TraceContext) {
  const users = new Map(
    found.map(({ secret }) => [
      namespacedName(secret.metadata),
      { serviceAccounts: [] as string[], pods: [] as string[] },
    ]),
  );
  const note = (kind: 'serviceAccounts' | 'pods', { metadata }: KubeObject, names: readonly string[]) => {
    for (const name of new Set(names)) {
      users.get(namespacedName({ ...metadata, name }))?.[kind].push(metadata.name);
    }
  };
  const namespaces = [...new Set(found.map(({ secret }) => secret.metadata.namespace))];
  for (const namespace of namespaces.length > MOST_NAMESPACES ? [undefined] : namespaces) {
    await Promise.all([
      api.scan({ resource: serviceAccounts, namespace }, (account) =>
        note('serviceAccounts', account, [
          ...linkedSecrets(account),
          ...(account.secrets ?? []).flatMap(({ name }) => name ?? []),
        ]),
      ),
      api.scan({ resource: pods, namespace }, (pod) =>
        note('pods', pod, hasFinished(pod) ? [] : secretsUsedBy(pod)),
      ),
    ]);
  }
  return users;
}

function describeUsers(users: Fact<{ serviceAccounts: string[]; pods: string[] } | undefined>): string[] {
  if (users instanceof Unreadable) return [`what uses it could not be read (${users.message})`];
  const { serviceAccounts: accounts = [], pods: running = [] } = users ?? {};
  return [
    ...(accounts.length > 0 ? [`ServiceAccounts ${someOf(accounts, 3)}`] : []),
    ...(running.length > 0 ? [`pods ${someOf(running, 3)}`] : []),
  ];
}

async function findSecrets({ facts, api, source, retired, suspects }: TraceContext) {
  const found = new Map<string, Found>();
  const unseen: Holder[] = [];
  const visit = (secret: Secret) => {
    const name = namespacedName(secret.metadata);
    const held = tryParse(() => credentialsIn(secret, retired));
    if (held instanceof Unreadable) unseen.push(notSeen('Secret', name, held.message));
    // Only a Docker secret's data is looked at again, and a thousand Helm releases would fill the memory.
    else if (held.length > 0) {
      found.set(name, { secret: formatOf(secret) ? secret : { ...secret, data: undefined }, held });
    }
  };

  // The source is read by name, since someone who may not list secrets may still read it.
  for (const secret of await mapLimited([source, ...(suspects ?? [])], (ref) => facts.get(secrets, ref))) {
    if (secret) visit(secret);
  }
  const scanned = suspects ? undefined : await tryRead(api.scan({ resource: secrets }, visit));
  if (scanned instanceof Unreadable) {
    unseen.push(notSeen('Secret', 'the secrets of all namespaces', scanned.message));
  }
  return { found: [...found.values()], unseen };
}

export const secretsTrace: TraceSection = {
  title: 'Secrets',
  async read(context) {
    const { found, unseen } = await findSecrets(context);
    const users = context.suspects ? undefined : await tryRead(readUsers(found, context));
    const holders = await mapLimited(found, async ({ secret, held }): Promise<Holder> => {
      const name = namespacedName(secret.metadata);
      const own = users && mapFact(users, (all) => all.get(name));
      const detail = describeUsers(own).join('; ') || undefined;
      return {
        kind: 'Secret',
        name,
        credentials: keysOf(held),
        detail,
        ...factOr(own, undefined),
        ...(await adviceFor(secret, held, context)),
      };
    });
    return { rows: [...holders, ...unseen] };
  },
};
