/** The content that a rotation writes: the stored source, with some entries set and some removed. */
import {
  ENTRY_FIELDS,
  loginOf,
  parseAuthFile,
  sameCredential,
  Unparseable,
  type AuthFile,
  type Entry,
  type Format,
} from '../../core/credentials/auth-file.ts';
import {
  fieldName,
  membersOf,
  parseKeepingRepeats,
  type Members,
} from '../../core/credentials/go-decoding.ts';
import { isRegistryKey, showKey } from '../../core/credentials/keys.ts';
import { whyNoCredential } from '../../core/credentials/lookup.ts';
import { someOf } from '../../core/text.ts';

/** The file that is to be merged in cannot be. The message never quotes a credential. */
export class BadFile extends Error {}

const isAuths = ([key]: Members[number]) => fieldName(key) === 'auths';

/** Gives back the JSON that `parseKeepingRepeats` read. */
function stringify(value: unknown): string {
  const members = membersOf(value);
  if (members) return stringifyMembers(members.map(([key, member]) => [key, stringify(member)]));
  return Array.isArray(value) ? `[${value.map(stringify).join()}]` : JSON.stringify(value);
}

const stringifyMembers = (members: Iterable<readonly [key: string, json: string]>): string =>
  `{${[...members].map(([key, json]) => `${JSON.stringify(key)}:${json}`).join()}}`;

/** Each entry as JSON, with every field that it has, and whatever else stands beside `auths`. */
function takeApart(text: string, { wrapped, entries }: AuthFile) {
  const top = membersOf(parseKeepingRepeats(text)) ?? [];
  const members = wrapped ? top.filter(isAuths).flatMap(([, auths]) => membersOf(auths) ?? []) : top;
  const asJson = (all: Members) => all.map(([key, value]) => [key, stringify(value)] as const);
  return {
    entries: new Map(asJson(members.filter(([key]) => entries.has(key)))),
    others: wrapped ? asJson(top.filter((member) => !isAuths(member))) : [],
  };
}

function parseIncoming(text: string): AuthFile {
  const file = parseAuthFile(text);
  if (file instanceof Unparseable) throw new BadFile(`it is not an auth file: ${file.message}`);
  const outside = file.extraFields.find(({ path }) => path.length === 1 && isRegistryKey(path.join()));
  if (outside) throw new BadFile(`the registry "${showKey(outside.path.join())}" stands outside "auths"`);
  if (file.entries.size === 0) throw new BadFile('it has no entries');
  for (const [key, entry] of file.entries) {
    // Docker leaves such entries when it keeps the passwords in a credential store.
    if (!loginOf(entry) && !entry.flaw) {
      throw new BadFile(`the entry "${showKey(key)}" ${whyNoCredential(entry)}`);
    }
  }
  return file;
}

/** `podman login` drops an entry's email. That alone is no reason to send a new file to every node. */
const changesNothing = (stored: Entry | undefined, incoming: Entry): boolean =>
  stored !== undefined &&
  stored.otherFields.length === 0 &&
  [...stored.fields.keys()].every((name) => ENTRY_FIELDS.includes(name)) &&
  [...incoming.fields].every(([name, value]) => stored.fields.get(name) === value) &&
  sameCredential(loginOf(stored), loginOf(incoming));

/** Returns the stored text itself if nothing changes. */
export function mergeAuthFiles(
  stored: string,
  incoming: string | undefined,
  remove: readonly string[],
  format: Format,
): string {
  const storedFile = parseAuthFile(stored);
  if (storedFile instanceof Unparseable) {
    throw new Error(
      `the stored secret cannot be merged with, since ${storedFile.message}; write a whole file with --replace`,
    );
  }
  const { entries, others } = takeApart(stored, storedFile);
  const incomingFile = incoming === undefined ? undefined : parseIncoming(incoming);
  let changed = false;

  for (const key of new Set(remove)) {
    if (incomingFile?.entries.has(key)) {
      throw new Error(`"${showKey(key)}" is both in the file and to be removed`);
    }
    if (!entries.delete(key)) {
      throw new Error(
        `the stored secret has no key "${showKey(key)}"; it has ${someOf([...entries.keys()].map(showKey), 10) || 'none'}`,
      );
    }
    changed = true;
  }
  if (incoming !== undefined && incomingFile) {
    const json = takeApart(incoming, incomingFile).entries;
    for (const [key, entry] of incomingFile.entries) {
      if (changesNothing(storedFile.entries.get(key), entry)) continue;
      entries.set(key, json.get(key) ?? '{}');
      changed = true;
    }
  }
  if (!changed) return stored;
  const auths = stringifyMembers(entries);
  return format === 'dockercfg' && !storedFile.wrapped
    ? auths
    : stringifyMembers([['auths', auths], ...others]);
}
