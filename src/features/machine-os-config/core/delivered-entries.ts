import { entryFor, type Entries, type Entry } from '../../../core/credentials/auth-file.ts';
import { lookUp } from '../../../core/credentials/lookup.ts';
import { endpointsOf, type Mirrors } from '../../../core/images/mirrors.ts';
import type { Image } from '../../../core/images/reference.ts';

/**
 * What the nodes are given from a secret: its credential for the built image and nothing else. The key is
 * the full repository (or its mirror's), so that pools on one host cannot overwrite each other.
 */
export function deliveryOf(entries: Entries, { repository }: Image, mirrors: Mirrors): Entries {
  const delivered = new Map<string, Entry>();
  for (const endpoint of endpointsOf(repository, 'digest', mirrors)) {
    const credential = lookUp(entries, endpoint)?.entry.credential;
    if (credential) delivered.set(endpoint, entryFor(credential));
  }
  return delivered;
}
