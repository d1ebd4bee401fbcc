/** Makes other people's text fit to print. */
import { factOr, tryParse } from '../../core/fact.ts';
import { credentialsInText } from './match.ts';
import type { OldCredential } from './old-credentials.ts';

const WITHHELD = '(withheld)';
/** A long word with digits or capitals, and bytes as Go prints them. */
const ENCODED = /(?=[\w+/=%-]*[A-Z\d])[\w+/=%-]{24,}|(?:\d{1,3}[ ,]+){8,}\d*/g;

/** Takes out these credentials, and whatever may be another. If one still shows, all of the text is withheld. */
export function scrub(text: string, credentials: readonly OldCredential[]): string {
  const forms = credentials.flatMap(({ login: { auth, password } }) => [auth, password.trim()]);
  // Only whole words, since the rest of a word would show what was taken out of it.
  const words = forms.map((form) => new RegExp(`(?<![a-z])${RegExp.escape(form)}(?![a-z])`, 'g'));
  const rest = words.reduce((each, word) => each.replace(word, WITHHELD), text).replace(ENCODED, WITHHELD);
  const isClean =
    factOr(
      tryParse(() => credentialsInText(rest, credentials)),
      undefined,
    )?.length === 0;
  return isClean ? rest : WITHHELD;
}

/** For a name, which is worth showing however odd it looks, unless it has one of these in it. */
export const scrubName = (name: string, credentials: readonly OldCredential[]): string =>
  credentials.some(({ login }) => login.password.length >= 8 && name.includes(login.password.trim()))
    ? WITHHELD
    : name;
