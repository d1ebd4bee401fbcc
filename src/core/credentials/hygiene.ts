/** Mistakes in an auth file that work today, or look as if they do. */
import type { AuthFile, Credential, Entries } from './auth-file.ts';
import { isRegistryKey } from './lookup.ts';
import { finding, type Finding } from '../findings.ts';
import { memo } from '../memo.ts';

const ACCEPTED = new Set(['auth', 'username', 'password', 'email']);

// Only well-known names are shown: an unknown one may be a credential in the wrong place.
const WELL_KNOWN = ['credHelpers', 'credsStore', 'identitytoken', 'registrytoken', 'serveraddress'];
const showField = (name: string) =>
  WELL_KNOWN.find((known) => known.toLowerCase() === name) ?? 'an unknown field';

const refusedIn = memo(({ entries, topFields }: AuthFile): string[] => {
  const inEntries = [...entries.values()].flatMap(({ fields, otherFields }) => [
    ...fields.keys(),
    ...otherFields,
  ]);
  const atTop = topFields.filter((name) => name === 'credhelpers' || name === 'credsstore');
  return [...new Set([...atTop, ...inEntries.filter((name) => !ACCEPTED.has(name))].map(showField))];
});

export function refusedFields(secret: string, file: AuthFile): Finding[] {
  const refused = refusedIn(file);
  if (refused.length === 0) return [];
  const message = `secret ${secret} holds ${refused.join(', ')}, which newer OpenShift releases refuse`;
  return [finding('field-refused', message, { secret })];
}

export function trailingNewline(secret: string, registry: string, credential?: Credential): Finding[] {
  if (!credential?.password.endsWith('\n')) return [];
  const message = `the password for ${registry} in ${secret} ends in a newline; encode it with "echo -n"`;
  return [finding('password-newline', message, { secret, registry })];
}

/** For a write to a secret: speaks only of the entries that it touches. OKD's dummy entry names no registry. */
export const hygieneOfChange = (secret: string, before: Entries, after: AuthFile): Finding[] => [
  ...refusedFields(secret, after),
  ...[...after.entries]
    .filter(
      ([key, { credential }]) => credential?.auth !== before.get(key)?.credential?.auth && isRegistryKey(key),
    )
    .flatMap(([key, { credential }]) => trailingNewline(secret, key, credential)),
];
