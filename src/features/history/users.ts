/** The user names that the source has had at each registry. By these, `status` knows a credential that it no longer has. */
import { isDeepStrictEqual } from 'node:util';
import { entriesOf, loginOf } from '../../core/credentials/auth-file.ts';
import { hostOfKey } from '../../core/credentials/lookup.ts';
import type { Digester } from '../../core/digest.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import type { Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { configMaps } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { HISTORY, HISTORY_CONFIG_MAP, type History, type SourceChange } from './history.ts';

const MOST_USERS = 1000;

const usersOf = (secret: Secret | undefined, digest: Digester): string[] =>
  [...entriesOf(secret)].flatMap(([key, entry]) => {
    const login = loginOf(entry);
    return login ? digestOfUser(hostOfKey(key), login.username, digest) : [];
  });

const digestOfUser = (host: string, username: string, digest: Digester) =>
  digest(JSON.stringify([host, username])).slice(-12);

export function withUsers(history: History, { before, after }: SourceChange, digest: Digester): History {
  const seen = [before?.secret, after].flatMap((secret) => usersOf(secret, digest));
  const users = [...new Set([...(history.users ?? []), ...seen])].slice(-MOST_USERS);
  return isDeepStrictEqual(users, history.users ?? []) ? history : { ...history, users };
}

/** Whether the source once had this user at this host, and has not now. Throws Unreadable. */
export type IsFormerUser = (host: string, username: string) => boolean;

/** A history that cannot be read matters only once someone asks. */
export async function readFormerUsers(
  context: CommandContext,
  source: Secret | undefined,
): Promise<IsFormerUser> {
  const { facts, installation } = context;
  const read = async () => {
    const stored = await facts.get(configMaps, {
      namespace: installation.namespace,
      name: HISTORY_CONFIG_MAP,
    });
    const { digest } = await readStateOrBlank(context);
    return { digest, users: new Set(HISTORY.in(stored)?.users).difference(new Set(usersOf(source, digest))) };
  };
  const former = await tryRead(read());
  return (host, username) => {
    if (former instanceof Unreadable) {
      throw new Unreadable(
        `the history would tell whether its user at ${host} was the source's: ${former.message}`,
      );
    }
    return former.users.has(digestOfUser(host, username, former.digest));
  };
}
