/** Why a lookup ends where it does, key by key. It runs the rules' own lookup on one key at a time. */
import type { CredentialSource } from '../../core/coverage/credential-source.ts';
import { entriesOfAll } from '../../core/coverage/requirement.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { lookUp, nearMiss } from '../../core/credentials/lookup.ts';
import { namespacedName } from '../../core/names.ts';

export interface KeyIn {
  readonly key: string;
  readonly secret: string;
}

export interface Explanation {
  /** The entry that the lookup ends at, whether or not it holds a credential. */
  readonly winner?: KeyIn;
  /** Other entries that match, and lose to it. */
  readonly shadowed: readonly KeyIn[];
  readonly nearMisses: readonly string[];
}

const keysIn = (sources: readonly CredentialSource[]) =>
  sources.flatMap(({ ref, entries }) =>
    [...entries].map(([key, entry]) => ({
      entry,
      alone: new Map([[key, entry]]),
      place: { key: showKey(key), secret: namespacedName(ref) },
    })),
  );

/** The later source wins for an identical key. */
export function explainLookup(sources: readonly CredentialSource[], repository: string): Explanation {
  const keys = keysIn(sources);
  const match = lookUp(entriesOfAll(sources), repository);
  const winner = keys.findLast(({ entry }) => entry === match?.entry);
  const nearMisses = keys
    .filter(({ alone }) => !lookUp(alone, repository)?.entry.credential)
    .flatMap(({ alone, place }) => {
      const reason = nearMiss(alone, repository);
      return reason ? [`in secret ${place.secret}, ${reason}`] : [];
    });
  return {
    winner: winner?.place,
    shadowed: keys
      .filter((each) => each !== winner && lookUp(each.alone, repository))
      .map(({ place }) => place),
    nearMisses: [...new Set(nearMisses)],
  };
}
