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

/** The narrowest that has a login. Among equals, the one that a node would take. */
function entryFor(prefix: string, ofNode: Match | undefined, ofPods: readonly Match[]): Entry | undefined {
  const covering = ({ key }: Match) => covers(scopeOf(key, prefix), prefix);
  // A node takes `https://host/billing` for all of the host, and a sibling path must not get that.
  const allowed =
    ofNode && (covering(ofNode) || isWithin(scopeOf(ofNode.key, prefix), prefix)) ? [ofNode] : [];
  const rank = (match: Match) =>
    loginOf(match.entry) ? (covering(match) ? pathOfKey(match.key).length : -1) : -2;
  return [...allowed, ...ofPods.filter(covering)].sort((a, b) => rank(b) - rank(a))[0]?.entry;
}

function narrowTo(prefix: string, entries: Entries): Entries {
  // Those that only a kubelet reads as being for this prefix, or for a part of it.
  const ofPods = [...entries]
    .filter(([key, entry]) => !isWithin(key, prefix) && matchesHost(key, prefix) && loginOf(entry))
    .map(([key, entry]) => ({ key, entry }));
  const best = entryFor(prefix, lookUp(entries, prefix), ofPods);
  const kept = new Map(best ? [[prefix, best]] : []);
  for (const [key, entry] of entries) if (isWithin(key, prefix) && key !== prefix) kept.set(key, entry);
  for (const { key, entry } of ofPods) {
    const scope = scopeOf(key, prefix);
    const isServed = kubeletLookUp(kept, scope).some((each) =>
      sameCredential(loginOf(each.entry), loginOf(entry)),
    );
    if (isWithin(scope, prefix) && !kept.has(scope) && !isServed) kept.set(scope, entry);
  }
  return kept;
}

/** The narrowest key that covers a prefix is narrowed to it, the keys below it stay, and the rest go. */
export const narrow = (entries: Entries, prefixes: readonly string[]): Entries =>
  new Map(prefixes.flatMap((prefix) => [...narrowTo(normaliseKey(prefix), entries)]));
