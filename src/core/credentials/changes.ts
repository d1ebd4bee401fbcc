import { loginOf, sameCredential, type Entries, type Entry } from './auth-file.ts';
import { showKey, TELEMETRY_KEY } from './keys.ts';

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
