/** The passwords that the source has had, as keyed digests. By these, `status` knows an old one without the old file. */
import { isDeepStrictEqual } from 'node:util';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { hostOfKey } from '../../core/credentials/lookup.ts';
import type { Digester } from '../../core/digest.ts';
import { groupBy } from '../../core/group-by.ts';
import type { Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { configMaps } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { markOf, type FormerPasswords } from '../search/logins.ts';
import { credentialsIn } from '../search/old-credentials.ts';
import { HISTORY, HISTORY_CONFIG_MAP, type History, type SourceChange } from './history.ts';

type Remembered = NonNullable<History['passwords']>[number];

const MOST_PASSWORDS = 500;

const digestOf = (mark: string, digest: Digester) => digest(mark).slice(-16);

const passwordsOf = (secret: Secret | undefined, digest: Digester): Remembered[] =>
  credentialsIn(entriesOf(secret)).map(({ key, login }) => {
    const mark = markOf(login);
    return { host: hostOfKey(key), length: mark.length, digest: digestOf(mark, digest) };
  });

export function withPasswords(history: History, { before, after }: SourceChange, digest: Digester): History {
  const known = history.passwords ?? [];
  const all = [...known, ...[before?.secret, after].flatMap((secret) => passwordsOf(secret, digest))];
  const passwords = [...new Map(all.map((each) => [each.host + each.digest, each])).values()].slice(
    -MOST_PASSWORDS,
  );
  return isDeepStrictEqual(passwords, known) ? history : { ...history, passwords };
}

/** Those that the source no longer has under any key. */
export async function readFormerPasswords(context: CommandContext, source: Secret): Promise<FormerPasswords> {
  const { facts, installation } = context;
  const [stored, { digest }] = await Promise.all([
    facts.get(configMaps, { namespace: installation.namespace, name: HISTORY_CONFIG_MAP }),
    readStateOrBlank(context),
  ]);
  const current = new Set(passwordsOf(source, digest).map((each) => each.digest));
  const former = (HISTORY.in(stored)?.passwords ?? []).filter((each) => !current.has(each.digest));
  const byDigest = groupBy(former, (each) => each.digest);
  return {
    lengths: new Set(former.map(({ length }) => length)),
    hostsOf: (mark) => byDigest.get(digestOf(mark, digest))?.map(({ host }) => host) ?? [],
  };
}
