/** The credentials that a kubelet offers for an image. */
import { loginOf, type Credential } from '../../core/credentials/auth-file.ts';
import type { CredentialSource } from '../../core/coverage/credential-source.ts';
import { hasExpired } from '../../core/credentials/expiry.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { kubeletLookUp, kubeletNearMiss } from '../../core/credentials/kubelet-lookup.ts';
import { namespacedName } from '../../core/names.ts';
import type { KeyIn } from './keys.ts';

export interface Offer {
  readonly source: CredentialSource;
  /** As it is written. */
  readonly key: string;
  readonly credential: Credential;
  readonly isExpired: boolean;
}

/** It tries each until one works. */
export const offersIn = (sources: readonly CredentialSource[], repository: string): Offer[] =>
  sources.flatMap((source) =>
    kubeletLookUp(source.entries, repository).flatMap(({ key, entry }) => {
      const credential = loginOf(entry);
      return credential ? { source, key, credential, isExpired: hasExpired(credential, Date.now()) } : [];
    }),
  );

export const keyOf = ({ key, source }: Offer): KeyIn => ({
  key: showKey(key),
  secret: namespacedName(source.ref),
});

export const nearMissesIn = (sources: readonly CredentialSource[], repository: string): string[] =>
  sources.flatMap(({ ref, entries }) =>
    [...entries].flatMap(([key, entry]) => {
      const reason = kubeletNearMiss(key, entry, repository);
      return reason ? `in secret ${namespacedName(ref)}, ${reason}` : [];
    }),
  );
