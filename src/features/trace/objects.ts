/** The rows for what the search of every object found. */
import { factOr, mapFact, orNothing, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import { sh } from '../../core/text.ts';
import { isMergedWith } from '../../core/values/settings.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { keysOf } from '../search/old-credentials.ts';
import { adviceFor, mayPush } from './advice.ts';
import { findObjects, isSecret, type Found } from './find.ts';
import { notSeen, type Holder, type TraceContext, type TraceSection } from './holder.ts';
import { describeUsers, readUsers, type Users } from './users.ts';

const MANIFEST = 'the manifest that was last applied to it has the old credential, and would bring it back';

async function holderOf(
  found: Found,
  users: Fact<Users | undefined>,
  context: TraceContext,
): Promise<Holder> {
  const { resource, key, held, fields, inManifest, relic } = found;
  const { kind } = resource;
  const name = isSecret(resource) ? found.name : `${kind} ${found.name}`;
  const credentials = keysOf([...factOr(held, []), ...inManifest]);
  if (relic) return { health: 'note', state: 'history', kind, name, credentials, fix: relic };
  if (held instanceof Unreadable) {
    const fix = `if you know that it is clean, pass ${sh`--ignore ${`${kind}/${found.name}`}`}`;
    return { ...notSeen(kind, name, held.message), fix };
  }
  if (held.length === 0) {
    return {
      health: 'note',
      state: 'manifest',
      kind,
      name,
      credentials,
      detail: MANIFEST,
      fix: 'change that manifest',
    };
  }
  const detail = [
    ...(fields.length > 0 ? [`in ${fields.join(', ')}`] : []),
    ...describeUsers(users),
    ...(inManifest.length > 0 ? [MANIFEST] : []),
  ];
  const { serviceAccounts, pods } = factOr(users, undefined) ?? {};
  const advice = await adviceFor(found, held, users, context);
  return {
    health: 'failing',
    kind,
    name,
    credentials,
    detail: detail.join('; ') || undefined,
    serviceAccounts,
    pods,
    ...advice,
    copiesIn:
      found.isSwappable &&
      advice.state === 'hand-made' &&
      !mayPush(found.object, users) &&
      !isMergedWith(key, context.settings)
        ? key.namespace
        : undefined,
    suspect: { resource, key },
  };
}

export const secretsTrace: TraceSection = {
  title: 'Secrets',
  async read(context) {
    // The next section says why, if there was no search.
    const found =
      (await orNothing(findObjects(context)))?.found.filter(({ resource }) => isSecret(resource)) ?? [];
    const inUse = found
      .filter(({ held, relic }) => !relic && factOr(held, []).length > 0)
      .map(({ key }) => key);
    const users = context.suspects ? undefined : await tryRead(readUsers(inUse, context.api));
    const usersOf = ({ key }: Found) => users && mapFact(users, (all) => all.get(namespacedName(key)));
    return { rows: await mapLimited(found, (each) => holderOf(each, usersOf(each), context)) };
  },
};

export const objectsTrace: TraceSection = {
  title: 'Other objects',
  async read(context) {
    const { found, searched } = await findObjects(context);
    const others = found.filter(({ resource }) => !isSecret(resource));
    const unlisted = (searched?.unlisted ?? []).map(({ kind, why }) => notSeen(kind, `all of ${kind}`, why));
    return {
      rows: [...(await mapLimited(others, (each) => holderOf(each, undefined, context))), ...unlisted],
    };
  },
};
