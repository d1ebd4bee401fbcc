/** Whom some data logs in to a registry as, whatever the password. */
import { hostOfKey } from '../../core/credentials/lookup.ts';
import type { Secret } from '../../core/objects.ts';
import { Budget } from './budget.ts';
import { layersOf, leastOf } from './decode.ts';
import { hasWord, placesOfWord } from './match.ts';
import type { OldCredential } from './old-credentials.ts';

/** After a field's name, or at the start of a decoded `auth`. */
const ANY_USER = /user(?:name)?\W{1,6}?([\w$][\w$+.@|=-]{0,255})|\xff([\w$][\w$+.@|=-]{0,255}):/gi;

function hasLoginOf(text: string, username: string): boolean {
  const isLogin = (at: number) =>
    /user(name)?\W{1,6}$/i.test(text.slice(Math.max(0, at - 14), at)) ||
    (text[at - 1] === '\xff' && text[at + username.length] === ':');
  return placesOfWord(text, username).some(isLogin);
}

/** Those whose registry the data logs in to as a user that `isOfInterest`. Throws Unreadable. */
export function loginsNamedIn(
  { data }: Pick<Secret, 'data'>,
  credentials: readonly OldCredential[],
  isOfInterest: (credential: OldCredential, username: string) => boolean,
): OldCredential[] {
  if (credentials.length === 0) return [];
  const least = leastOf(credentials.map(({ login }) => `${login.username}:any`));
  const texts = layersOf(JSON.stringify({ data }), least, new Budget())
    .map(({ unescaped }) => unescaped)
    .toArray();
  const named = credentials.filter(({ key }) => texts.some((text) => hasWord(text, hostOfKey(key))));
  if (named.length === 0) return [];
  const found = texts.flatMap((text) =>
    [...text.matchAll(ANY_USER)].map(([, field, auth = '']) => field ?? auth),
  );
  const users = [...new Set([...named.map(({ login }) => login.username), ...found])].filter((user) =>
    texts.some((text) => hasLoginOf(text, user)),
  );
  return named.filter((each) => users.some((user) => isOfInterest(each, user)));
}
