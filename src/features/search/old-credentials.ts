/** The credentials that a rotation retires, and how to recognise one. */
import {
  loginOf,
  sameCredential,
  type Credential,
  type Entries,
  type Entry,
} from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { groupBy } from '../../core/group-by.ts';
import { isWithin } from '../../core/images.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import { sh } from '../../core/text.ts';

export interface OldCredential {
  /** As it may be shown. */
  readonly key: string;
  readonly login: Credential;
}

export const keysOf = (credentials: readonly OldCredential[]): string[] => [
  ...new Set(credentials.map(({ key }) => key)),
];

/** A password this long is a token, and is the same secret under any user name. A shorter one may be a coincidence. */
export const isDistinctive = ({ password }: Credential): boolean => password.length >= 16;

const isSameSecret = (old: Credential, other: Credential | undefined): boolean =>
  old.password.trim() === other?.password.trim() && (old.username === other.username || isDistinctive(old));

/** Sorts the credentials of an old file into those that the source has replaced or dropped, and those that it still has. */
export function compareWithSource(
  old: Entries,
  source: Entries,
): { retired: OldCredential[]; current: string[] } {
  const retired: OldCredential[] = [];
  const current: string[] = [];
  const respelt = groupBy([...source], ([key]) => normaliseKey(key));
  for (const [key, entry] of old) {
    const login = loginOf(entry);
    if (!login) continue;
    const successor = source.get(key) ?? respelt.get(normaliseKey(key))?.[0][1];
    if (successor && sameCredential(login, loginOf(successor))) current.push(showKey(key));
    else retired.push({ key: showKey(key), login });
  }
  return { retired, current };
}

export const heldIn = (entries: Entries, credentials: readonly OldCredential[]): OldCredential[] =>
  credentials.filter(({ login }) => [...entries.values()].some((entry) => holds(entry, login)));

/** An entry may have a new `auth`, and the old password beside it. */
function holds(entry: Entry, login: Credential): boolean {
  const [username = '', password] = [entry.fields.get('username'), entry.fields.get('password')];
  return (
    isSameSecret(login, entry.credential) ||
    (password !== undefined && isSameSecret(login, { username, password, auth: '' }))
  );
}

/** Keys that a rotation leaves with the very password that it retires. A narrower one wins over the new credential. */
export function keysKeepingOldPassword(ref: Ref, before: Entries, after: Entries): Finding[] {
  const { retired } = compareWithSource(before, after);
  return [...after].flatMap(([key, entry]) => {
    const old = retired.find(({ login }) => holds(entry, login));
    if (!old) return [];
    const [registry, secret] = [showKey(key), namespacedName(ref)];
    const narrower = registry !== old.key && isWithin(normaliseKey(registry), normaliseKey(old.key));
    const message = `the ${narrower ? 'narrower ' : ''}key ${registry} keeps the old password of ${old.key} in use`;
    const fixes = [
      `give ${registry} a new credential in the same file, or drop it with ${sh`--remove ${registry}`}`,
    ];
    return [finding('old-password-kept', message, { secret, registry, fixes })];
  });
}
