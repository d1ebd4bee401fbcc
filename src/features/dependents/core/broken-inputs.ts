/** What a copy holds while the source or a merged secret is broken, and what it holds that it should not. */
import {
  authFileIn,
  entriesIn,
  entriesOf,
  loginOf,
  merge,
  Unparseable,
  type Entries,
  type Entry,
} from '../../../core/credentials/auth-file.ts';
import { pathOfKey } from '../../../core/credentials/kubelet-lookup.ts';
import { hostOfKey, normaliseKey } from '../../../core/credentials/lookup.ts';
import { fromBase64 } from '../../../core/encoding.ts';
import { isWithin } from '../../../core/images.ts';
import type { Secret } from '../../../core/objects.ts';
import type { Dependent } from '../../../core/values/settings.ts';
import { contentIn } from './copy.ts';
import { narrow } from './narrow.ts';
import { encode, isReadable, type Rendering } from './render.ts';

const entriesHeldBy = (dependent: Dependent, copy: Secret | undefined): Entries =>
  dependent.format === 'machine-api'
    ? entriesIn(authFileIn(fromBase64(contentIn(dependent, copy) ?? '')))
    : entriesOf(copy);

/** A copy does not say where each entry came from. The user name tells, since it outlasts a rotation. */
function cameFrom(input: Entries, key: string, entry: Entry): boolean {
  const theirs = input.get(key) ?? narrow(input, [key.replace('https://', '')]).get(key);
  return theirs !== undefined && loginOf(theirs)?.username === loginOf(entry)?.username;
}

/** Undefined if the copy is to stay as it is. */
export function contentFor(
  dependent: Dependent,
  rendering: Rendering,
  copy: Secret | undefined,
): string | undefined {
  const { content, whyHeld, partial, fromSource, merged } = rendering;
  if (content !== undefined) return content;
  const held = [...entriesHeldBy(dependent, copy)];
  const readable = merged.filter(isReadable);
  if (whyHeld !== undefined || dependent.format === 'machine-api') {
    const wouldLose = held.some(([key, entry]) => loginOf(entry) && !merge(readable).has(key));
    return wouldLose ? undefined : partial;
  }
  // The entries that no readable input accounts for stand in for the secret that cannot be parsed.
  const inputs = [fromSource.all, ...readable];
  const standIn = new Map(
    held.filter(([key, entry]) => !inputs.some((input) => cameFrom(input, key, entry))),
  );
  const layers = merged.flatMap((layer) => (layer instanceof Unparseable ? standIn : (layer ?? [])));
  return encode([fromSource.allowed, ...layers], dependent.format);
}

/** The keys under which a copy holds a credential that its entry does not allow. */
export function excessKeys(dependent: Dependent, { fromSource, merged }: Rendering, copy: Secret): string[] {
  if (dependent.registries.includes('*')) return [];
  const prefixes = dependent.registries.map(normaliseKey);
  const mergedIn = merge(merged.filter(isReadable));
  const isAllowed = (key: string, entry: Entry) =>
    prefixes.some((prefix) => isWithin(hostOfKey(key) + pathOfKey(key), prefix)) ||
    mergedIn.has(key) ||
    (!merged.every(isReadable) && !cameFrom(fromSource.all, key, entry));
  return [...entriesOf(copy)]
    .filter(([key, entry]) => loginOf(entry) && !isAllowed(key, entry))
    .map(([key]) => key);
}
