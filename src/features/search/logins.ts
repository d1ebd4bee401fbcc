/** Old logins in some data, for a caller that does not have the old passwords. */
import type { Credential } from '../../core/credentials/auth-file.ts';
import { hostOfKey } from '../../core/credentials/lookup.ts';
import { Unreadable, type Fact } from '../../core/fact.ts';
import type { Secret } from '../../core/objects.ts';
import { Budget } from './budget.ts';
import { asBytes, layersOf, leastOf } from './decode.ts';
import { hasWord, placesOfWord } from './match.ts';
import { secretIn, type OldCredential } from './old-credentials.ts';

/** What the history knows. It has digests, so it can only be asked about one text at a time. */
export interface FormerPasswords {
  readonly lengths: ReadonlySet<number>;
  /** Where the source had the password of this mark. */
  hostsOf(mark: string): readonly string[];
}

const LONG_WORD = 16;
const MOST_WORDS = 4;
const SHORTEST_LOGIN = 'admin:admin';

/** Split at whatever stands around a value in a file, a command or a URL. */
const wordsIn = (text: string): string[] => text.match(/[^\s\0\xff"':=,;@&<>]+/g) ?? [];

/** What a password is known by: its last long word. A short one could be a coincidence, so its user name counts too. */
export function markOf({ username, password }: Credential): string {
  const long = wordsIn(asBytes(secretIn(password))).findLast(({ length }) => length >= LONG_WORD);
  return (
    long ??
    wordsIn(asBytes(`${username}:${password}`))
      .slice(-MOST_WORDS)
      .join(' ')
  );
}

/** Each word, and each few in a row, that is as long as some mark. */
function* marksIn(text: string, lengths: ReadonlySet<number>): Generator<string> {
  const words = wordsIn(text);
  for (let start = 0; start < words.length; start++) {
    let length = -1;
    for (const [index, word] of words.slice(start, start + MOST_WORDS).entries()) {
      if (lengths.has((length += word.length + 1))) yield words.slice(start, start + index + 1).join(' ');
    }
  }
}

function hasLoginOf(text: string, username: string): boolean {
  const isLogin = (at: number) =>
    /user(name)?\W{1,6}$/i.test(text.slice(Math.max(0, at - 14), at)) ||
    (text[at - 1] === '\xff' && text[at + username.length] === ':');
  return placesOfWord(text, username).some(isLogin);
}

/** Those whose registry the data logs in to as their user, or with a password that the source once had there. Throws Unreadable. */
export function loginsNamedIn(
  { data }: Pick<Secret, 'data'>,
  credentials: readonly OldCredential[],
  history: Fact<FormerPasswords> | undefined,
): OldCredential[] {
  if (credentials.length === 0) return [];
  const least = leastOf([...credentials.map(({ login }) => `${login.username}:any`), SHORTEST_LOGIN]);
  const texts = layersOf(JSON.stringify({ data }), least, new Budget())
    .map(({ unescaped }) => unescaped)
    .toArray();
  const named = credentials.filter(({ key }) => texts.some((text) => hasWord(text, hostOfKey(key))));
  const asTheirUser = named.filter(({ login }) => texts.some((text) => hasLoginOf(text, login.username)));
  if (named.length === 0 || asTheirUser.length > 0 || !history) return asTheirUser;
  if (history instanceof Unreadable) {
    throw new Unreadable(`the history would tell whether its login is an old one: ${history.message}`);
  }
  const marks = new Set(texts.flatMap((text) => [...marksIn(text, history.lengths)]));
  const hosts = new Set(marks.values().flatMap((mark) => history.hostsOf(mark)));
  return named.filter(({ key }) => hosts.has(hostOfKey(key)));
}
