import type { Entries, Entry } from './auth-file.ts';
import { showKey } from './lookup.ts';

export type RegistryChanges = Record<'added' | 'removed' | 'changed', string[]>;

const isSame = (a: Entry, b: Entry) =>
  a.fields.size === b.fields.size && [...a.fields].every(([name, value]) => b.fields.get(name) === value);

/** Names only, for the audit log. */
export function registryChanges(before: Entries, after: Entries): RegistryChanges {
  const changes: RegistryChanges = { added: [], removed: [], changed: [] };
  for (const [key, entry] of after) {
    const old = before.get(key);
    if (!old || !isSame(old, entry)) changes[old ? 'changed' : 'added'].push(showKey(key));
  }
  changes.removed = [...before.keys()].filter((key) => !after.has(key)).map(showKey);
  return changes;
}
