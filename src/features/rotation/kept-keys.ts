/** The stored keys that would keep a rotation from taking effect. */
import type { Entries } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { keysWithin, normaliseKey } from '../../core/credentials/lookup.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { isWithin } from '../../core/images.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import { sh, someOf } from '../../core/text.ts';
import { compareWithSource, heldIn } from '../search/old-credentials.ts';

/** Keys that a rotation leaves with the very password that it retires. A narrower one wins over the new credential. */
export function keysKeepingOldPassword(ref: Ref, before: Entries, after: Entries): Finding[] {
  const { retired } = compareWithSource(before, after);
  return [...after].flatMap(([key, entry]) => {
    const [old] = heldIn(entry, retired);
    if (!old) return [];
    const registry = showKey(key);
    const narrower = registry !== old.key && isWithin(normaliseKey(registry), normaliseKey(old.key));
    const message = `the ${narrower ? 'narrower ' : ''}key ${registry} keeps the old password of ${old.key} in use`;
    const fixes = [
      `give ${registry} a new credential in the same file, or drop it with ${sh`--remove ${registry}`}`,
    ];
    return [finding('old-password-kept', message, { secret: namespacedName(ref), registry, fixes })];
  });
}

/** `podman login HOST` makes a key for the host, which replaces nothing if the stored key has a path or a scheme. */
export function shadowedKeys(
  ref: Ref,
  before: Entries,
  after: Entries,
  given: ReadonlySet<string>,
): Finding[] {
  return [...given]
    .filter((key) => !before.has(key))
    .flatMap((key) => {
      const winners = keysWithin(after, key)
        .filter((other) => !given.has(other))
        .map(showKey);
      const [winner] = winners;
      if (winner === undefined) return [];
      const registry = showKey(key);
      const outcome = normaliseKey(winner) === registry ? 'is another spelling of it' : 'wins over it';
      const message = `the new key ${registry} replaces nothing: the stored key ${someOf(winners, 5)} ${outcome}, and keeps its credential`;
      const fixes = [
        `to rotate that credential, call the key ${winner} in your file`,
        `to have the new key take its place, add ${winners.map((each) => sh`--remove ${each}`).join(' ')}`,
        'to keep both, add --force',
      ];
      return [finding('key-shadowed', message, { secret: namespacedName(ref), registry, fixes })];
    });
}
