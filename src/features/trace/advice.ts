/** What is to be done about an object that holds an old credential. */
import {
  entriesOf,
  formatOf,
  loginOf,
  sameCredential,
  type Entries,
  type Entry,
} from '../../core/credentials/auth-file.ts';
import { isShowable, showKey } from '../../core/credentials/keys.ts';
import { pathOfKey } from '../../core/credentials/kubelet-lookup.ts';
import { lookUp, normaliseKey } from '../../core/credentials/lookup.ts';
import { factOr, Unreadable, type Fact } from '../../core/fact.ts';
import { rotateAlone } from '../../core/fixes/commands.ts';
import { MCO_NAMESPACE, PULLER_ACCOUNT, sameRef } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import { isMergedWith } from '../../core/values/settings.ts';
import { controllerConfigs, pods, secrets } from '../../runtime/resources.ts';
import { keeperOf } from '../keepers/core/table.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { heldIn, type OldCredential } from '../search/old-credentials.ts';
import { isSecret, type Found } from './find.ts';
import { isSubject, type Holder, type TraceContext } from './holder.ts';
import type { Users } from './users.ts';

type Advice = Pick<Holder, 'state' | 'fix' | 'adopt'>;

const keysHolding = (entries: Entries, held: readonly OldCredential[]) =>
  [...entries].filter(([, entry]) => heldIn(entry, held).length > 0).map(([key]) => key);

/** An adopted secret is rewritten whole, so each of its entries has to be the source's, or its successor has to be. */
function adoption(secret: Secret, source: Entries, held: readonly OldCredential[]): Advice | undefined {
  const { namespace = '', name } = secret.metadata;
  const entries = entriesOf(secret);
  const format = formatOf(secret);
  const isSupplied = ([key, entry]: [string, Entry]) => {
    const match = isShowable(key) && !key.includes('*') ? lookUp(source, normaliseKey(key)) : undefined;
    // After a scheme, a path would be lost, and the copy would get all of the host.
    if (
      !match?.entry.credential ||
      [key, match.key].some((each) => pathOfKey(each) !== pathOfKey(normaliseKey(each)))
    ) {
      return false;
    }
    const succeeds = heldIn(entry, held).some((old) => normaliseKey(old.key) === normaliseKey(match.key));
    return succeeds || sameCredential(loginOf(entry), match.entry.credential);
  };
  const isAllItHas = Object.keys(secret.data ?? {}).length === 1 && keysHolding(entries, held).length > 0;
  if (!format || !isAllItHas || secret.immutable || ![...entries].every(isSupplied)) return undefined;
  const registries = [...new Set([...entries.keys()].map((key) => normaliseKey(key).replace(/\/$/, '')))];
  const adopt = {
    name,
    namespaces: [namespace],
    registries,
    ...(format === 'dockercfg' && { format }),
    adopt: true,
  };
  return {
    state: 'hand-made',
    adopt,
    fix: `if it only pulls, add this to the Helm value dependents: ${JSON.stringify(adopt)}`,
  };
}

export const mayPush = (secret: Secret, users: Fact<Users | undefined>): boolean =>
  formatOf(secret) !== undefined &&
  (secret.metadata.namespace === MCO_NAMESPACE || factOr(users, undefined)?.mayPush === true);

async function adviceForHandMade(
  secret: Secret,
  held: readonly OldCredential[],
  users: Fact<Users | undefined>,
  context: TraceContext,
): Promise<Advice> {
  const { source, settings, facts } = context;
  const { metadata } = secret;
  const keys = keysHolding(entriesOf(secret), held).map(showKey);
  const replace =
    keys.length > 0
      ? `replace the credential for ${someOf(keys, 3)} in it, and keep its other entries`
      : 'put the new credential in it, or delete it';
  const byHand = (why?: string): Advice => ({
    state: 'hand-made',
    fix: [replace, why].filter(Boolean).join('. '),
  });
  const alone = rotateAlone(metadata);
  if (isMergedWith(metadata, settings)) {
    return byHand(`A dependent merges with it, so rotate it by itself: ${alone}`);
  }
  if (mayPush(secret, users)) {
    const builder = metadata.namespace === MCO_NAMESPACE ? 'A MachineOSConfig' : 'A build';
    return byHand(`${builder} may push with it, so give it one that has the same rights: ${alone}`);
  }
  const offer =
    source &&
    users &&
    !(users instanceof Unreadable) &&
    adoption(secret, entriesOf(await facts.get(secrets, source)), held);
  return offer || byHand();
}

export async function adviceFor(
  { resource, object }: Found,
  held: readonly OldCredential[],
  users: Fact<Users | undefined>,
  context: TraceContext,
): Promise<Advice> {
  const { metadata } = object;
  const keeper = isSecret(resource) ? await readKeeper(object, context) : keeperOf(object);
  const kept = keeper && { state: keeper.state, fix: keeper.fix };
  if (resource.kind === controllerConfigs.kind && resource.group === controllerConfigs.group) {
    const fix = `wait for the Machine Config Operator, which merges the source with the secrets of ServiceAccount ${PULLER_ACCOUNT}`;
    return { state: 'merged', fix };
  }
  if (!isSecret(resource)) {
    const fix =
      resource.kind === pods.kind ? 'make it again with the new credential' : 'put the new credential in it';
    return kept ?? { state: 'hand-made', fix };
  }
  if (!isSubject(object, context)) return kept ?? adviceForHandMade(object, held, users, context);
  const state = context.source && sameRef(metadata, context.source) ? 'the source' : 'the secret';
  if (kept) return { ...kept, state };
  const keys = keysHolding(entriesOf(object), held).map(showKey);
  if (keys.length === 0) return { state, fix: 'remove its stray data keys or annotations' };
  return { state, fix: `rotate or remove ${someOf(keys, 5)}${context.isReplaced ? ' too' : ''}` };
}
