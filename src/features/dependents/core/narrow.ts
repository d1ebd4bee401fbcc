/** The part of the source that `registries` allows. Pods read it by the kubelet's rules, and other tools by the nodes'. */
import { loginOf, type Entries, type Entry } from '../../../core/credentials/auth-file.ts';
import { matchesHost, pathOfKey } from '../../../core/credentials/kubelet-lookup.ts';
import { lookUp, normaliseKey } from '../../../core/credentials/lookup.ts';
import { hostOf, isWithin } from '../../../core/images.ts';

function narrowTo(prefix: string, entries: Entries): [string, Entry][] {
  const host = hostOf(prefix);
  const scopeOf = (key: string) => host + pathOfKey(key);
  const forPods = [...entries]
    .filter(([key, entry]) => loginOf(entry) && matchesHost(key, prefix))
    .map(([key, entry]) => ({ scope: scopeOf(key), entry }));
  // A node takes `https://host/billing` for all of the host, and a sibling path must not get that.
  const forNodes = [lookUp(entries, prefix) ?? []]
    .flat()
    .map(({ key, entry }) => ({ scope: scopeOf(key), entry }))
    .filter(({ scope }) => isWithin(prefix, scope) || isWithin(scope, prefix));
  const above = [...forNodes, ...forPods.filter(({ scope }) => isWithin(prefix, scope))];
  const depthOf = ({ scope }: { scope: string }) => (isWithin(prefix, scope) ? scope.length : 0);
  const [best] = above.sort((a, b) => depthOf(b) - depthOf(a));
  const below = forPods.filter(
    ({ scope, entry }) => scope !== prefix && isWithin(scope, prefix) && entry !== best?.entry,
  );
  const asWritten = [...entries].filter(([key]) => isWithin(key, prefix));
  return [
    ...(best ? [[prefix, best.entry] as [string, Entry]] : []),
    ...asWritten,
    ...below.flatMap(({ scope, entry }): [string, Entry][] =>
      asWritten.some(([key, other]) => key === scope || other === entry) ? [] : [[scope, entry]],
    ),
  ];
}

/** The narrowest key that covers a prefix is narrowed to it, the keys below it stay, and the rest go. */
export const narrow = (entries: Entries, prefixes: readonly string[]): Entries =>
  new Map(prefixes.flatMap((prefix) => narrowTo(normaliseKey(prefix), entries)));
