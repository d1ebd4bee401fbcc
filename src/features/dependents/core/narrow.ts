/** The part of the source that `registries` allows. Pods read it by the kubelet's rules, and other tools by the nodes'. */
import { loginOf, sameCredential, type Entries, type Entry } from '../../../core/credentials/auth-file.ts';
import { kubeletLookUp, matchesHost, pathOfKey } from '../../../core/credentials/kubelet-lookup.ts';
import { lookUp, normaliseKey, type Match } from '../../../core/credentials/lookup.ts';
import { hostOf, isWithin } from '../../../core/images.ts';

/** What a key stands for on the prefix's host. */
const scopeOf = (key: string, prefix: string) => hostOf(prefix) + pathOfKey(key);

/** A kubelet would also try `host/shop` for `host/shop-admin`, but that is a sibling's. `host/shop-` is meant for it. */
const covers = (scope: string, prefix: string) =>
  isWithin(prefix, scope) || (/[._-]$/.test(scope) && prefix.startsWith(scope));

const isSame = (a: Entry, b: Entry) => sameCredential(loginOf(a), loginOf(b));

/** The narrowest that cover the prefix and have a login. The one that a node would take comes first. */
function narrowestFor(prefix: string, entries: Entries, ofPods: readonly Match[]): Entry[] {
  // A node takes `https://host/billing` for all of the host. So does a copy of the host, if that is its only key.
  const isOnlyKey =
    prefix === hostOf(prefix) &&
    entries
      .keys()
      .filter((key) => matchesHost(key, prefix))
      .toArray().length === 1;
  const ofNode = lookUp(entries, prefix);
  const covering = [...(ofNode ? [ofNode] : []), ...ofPods].filter(
    (match) => covers(scopeOf(match.key, prefix), prefix) || (match === ofNode && isOnlyKey),
  );
  const rank = ({ key, entry }: Match) => (loginOf(entry) ? pathOfKey(key).length : -1);
  const highest = Math.max(...covering.map(rank));
  return covering.filter((match) => rank(match) === highest).map(({ entry }) => entry);
}

function narrowTo(prefix: string, entries: Entries): Entries {
  // Those that only a kubelet reads as being for this prefix, or for a part of it.
  const ofPods = [...entries]
    .filter(([key, entry]) => !isWithin(key, prefix) && matchesHost(key, prefix) && loginOf(entry))
    .map(([key, entry]) => ({ key, entry }));
  const kept = new Map<string, Entry>();
  const [first, ...equals] = narrowestFor(prefix, entries, ofPods);
  if (first) kept.set(prefix, first);
  // A kubelet tries every spelling of a key.
  const second = first && equals.find((entry) => !isSame(entry, first));
  if (second) kept.set(`https://${prefix}`, second);
  for (const [key, entry] of entries) if (isWithin(key, prefix) && key !== prefix) kept.set(key, entry);
  for (const { key, entry } of ofPods) {
    const scope = scopeOf(key, prefix);
    const isServed = kubeletLookUp(kept, scope).some((each) => isSame(each.entry, entry));
    if (isWithin(scope, prefix) && !kept.has(scope) && !isServed) kept.set(scope, entry);
  }
  return kept;
}

/** The narrowest key that covers a prefix is narrowed to it, the keys below it stay, and the rest go. */
export const narrow = (entries: Entries, prefixes: readonly string[]): Entries =>
  new Map(prefixes.flatMap((prefix) => [...narrowTo(normaliseKey(prefix), entries)]));
