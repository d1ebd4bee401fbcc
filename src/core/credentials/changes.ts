import { isDeepStrictEqual } from 'node:util';
import type { Entries } from './auth-file.ts';
import { showKey } from './lookup.ts';

export type RegistryChanges = Record<'added' | 'removed' | 'changed', string[]>;

/** Names only, for the audit log. */
export function registryChanges(before: Entries, after: Entries): RegistryChanges {
  const keys = (entries: Entries, keep: (key: string) => boolean) =>
    [...entries.keys()].filter(keep).map(showKey);
  return {
    added: keys(after, (key) => !before.has(key)),
    removed: keys(before, (key) => !after.has(key)),
    changed: keys(
      after,
      (key) => before.has(key) && !isDeepStrictEqual(before.get(key)?.fields, after.get(key)?.fields),
    ),
  };
}
