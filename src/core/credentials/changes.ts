/** What a write changes in an auth file. */
import { finding, type Finding } from '../findings.ts';
import { loginOf, sameCredential, type Credential, type Entries, type Entry } from './auth-file.ts';
import { isRegistryKey, showKey, TELEMETRY_KEY } from './keys.ts';

export type RegistryChanges = Record<'added' | 'removed' | 'changed', string[]>;

export const isSameEntry = (a: Entry, b: Entry): boolean =>
  a.fields.size === b.fields.size && [...a.fields].every(([name, value]) => b.fields.get(name) === value);

/** Names only, for the audit log. */
export function registryChanges(before: Entries, after: Entries): RegistryChanges {
  const changes: RegistryChanges = { added: [], removed: [], changed: [] };
  for (const [key, entry] of after) {
    const old = before.get(key);
    if (!old || !isSameEntry(old, entry)) changes[old ? 'changed' : 'added'].push(showKey(key));
  }
  changes.removed = [...before.keys()].filter((key) => !after.has(key)).map(showKey);
  return changes;
}

/** Whether both would log in to every registry alike, however they are written. */
export function haveSameLogins(a: Entries, b: Entries): boolean {
  const isSameAt = (key: string) => {
    const [one, other] = [a.get(key), b.get(key)];
    return one && other
      ? sameCredential(one.credential, other.credential) && sameCredential(loginOf(one), loginOf(other))
      : false;
  };
  return [...a.keys(), ...b.keys()].every((key) => key === TELEMETRY_KEY || isSameAt(key));
}

export function trailingNewline(secret: string, registry: string, credential?: Credential): Finding[] {
  if (!credential?.password.endsWith('\n')) return [];
  const message = `the password for ${registry} in ${secret} ends in a newline; encode it with "echo -n"`;
  return [finding('password-newline', message, { secret, registry })];
}

/** For a write: speaks only of the entries that it changes. OKD's dummy entry names no registry. */
export const newTrailingNewlines = (secret: string, before: Entries, after: Entries): Finding[] =>
  [...after]
    .filter(
      ([key, { credential }]) => credential?.auth !== before.get(key)?.credential?.auth && isRegistryKey(key),
    )
    .flatMap(([key, { credential }]) => trailingNewline(secret, showKey(key), credential));
