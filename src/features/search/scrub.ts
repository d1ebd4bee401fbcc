/** Makes other people's text fit to print. */
import type { Credential } from '../../core/credentials/auth-file.ts';
import { fromBase64 } from '../../core/encoding.ts';
import type { Secret } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import { loginsHeldBy } from './auth-files.ts';
import { isCleanText } from './match.ts';
import type { OldCredential } from './old-credentials.ts';

export const WITHHELD = '(withheld)';
/** A long word with digits or capitals, and bytes as Go prints them. */
const ENCODED = /(?=[\w+/=%-]*[A-Z\d])[\w+/=%-]{24,}|(?:\d{1,3}[ ,]+){8,}\d*/g;

/** A longer value is taken out by its looks. */
const LONGEST_QUOTED = 4096;

/** Takes out the values and the credentials of the secrets that it may quote, and whatever looks like either. If one still shows, all of the text is withheld. */
export function scrub(text: string, quoted: readonly Secret[]): string {
  const credentials = quoted.flatMap(loginsHeldBy);
  const values = quoted
    .flatMap(({ data = {} }) => Object.values(data))
    .flatMap((value) => (value ? [value, fromBase64(value).trim()] : []));
  const logins = credentials.flatMap(({ login: { auth, password } }) => [auth, password.trim()]);
  const forms = [...values.filter(({ length }) => length < LONGEST_QUOTED), ...logins].filter(Boolean);
  // Only whole words, since the rest of a word would show what was taken out of it.
  const words = forms.map((form) => new RegExp(`(?<![a-z])${RegExp.escape(form)}(?![a-z])`, 'g'));
  const rest = words.reduce((each, word) => each.replace(word, WITHHELD), text).replace(ENCODED, WITHHELD);
  return isCleanText(rest, credentials) ? rest : WITHHELD;
}

/** For a name, which is worth showing however odd it looks, unless it has one of these in it. */
export const scrubName = (name: string, credentials: readonly OldCredential[]): string =>
  credentials.some(({ login }) => login.password.length >= 8 && name.includes(login.password.trim()))
    ? WITHHELD
    : name;

/** Some registries take the token as the user name, and some people use one word for both. */
export function showUser({ username, password }: Credential): string {
  const [user, secret] = [username.toLowerCase(), password.trim().toLowerCase()];
  const isAlike = user.includes(secret) || (user.length >= 4 && secret.includes(user));
  const isPlaceholder =
    secret === 'x-oauth-basic' || (secret.length < 16 && user.length >= 20 && /\d/.test(user));
  if (isAlike || isPlaceholder) return WITHHELD;
  return shorten(username.replace(/(?=[\w-]*[A-Z])[\w-]{20,}|(?=\w*\d)\w{20,}|[\w-]{40,}/g, '...'), 100);
}
