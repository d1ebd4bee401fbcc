/** A source that is garbage as a whole must not replace copies that work, nor restart what reads them. */
import { GLOBAL_SECRET, sameRef } from '../names.ts';
import type { Secret } from '../objects.ts';
import { authFileOf, formatOf, loginOf, Unparseable, type Entry } from './auth-file.ts';

/** Completes "the secret …", and never quotes it. Undefined if the secret holds at least one credential. */
export function whyUnusable(source: Secret): string | undefined {
  const file = authFileOf(source);
  if (file instanceof Unparseable) return `cannot be parsed: ${file.message}`;
  // OpenShift's nodes and hosts read the global secret with containers/image, for which only `auth` counts.
  const counts = sameRef(source.metadata, GLOBAL_SECRET) ? (entry: Entry) => entry.credential : loginOf;
  if (![...file.entries.values()].some(counts)) return 'holds no credential';
  return file.wrapped || formatOf(source) === 'dockercfg' ? undefined : 'has no "auths" object';
}
