import { finding, type Finding } from '../findings.ts';
import type { Credential, Entries } from './auth-file.ts';
import { isRegistryKey, showKey } from './keys.ts';

export function trailingNewline(secret: string, registry: string, credential?: Credential): Finding[] {
  if (!credential?.password.endsWith('\n')) return [];
  const message = `the password for ${registry} in ${secret} ends in a newline; encode it with "echo -n"`;
  return [finding('password-newline', message, { secret, registry })];
}

/** For a write: speaks only of the entries that it changes. OKD's dummy entry names no registry. */
export const newTrailingNewlines = (secret: string, before: Entries, after: Entries): Finding[] =>
  [...after]
    .filter(
      ([key, { credential }]) => credential?.auth !== before.get(key)?.credential?.auth && isRegistryKey(key),
    )
    .flatMap(([key, { credential }]) => trailingNewline(secret, showKey(key), credential));
