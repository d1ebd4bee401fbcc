/**
 * Finds credentials in an object, in whatever form people keep them. A token is known by its letters and digits in
 * their order, which no quoting, escaping, wrapping or change of character set alters.
 */
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { fromBase64 } from '../../core/encoding.ts';
import { orThrow, tryParse, Unreadable } from '../../core/fact.ts';
import { hostOf } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import type { Secret } from '../../core/objects.ts';
import { asBytes, layersOf, type Layer } from './decode.ts';
import { isDistinctive, secretIn, type OldCredential } from './old-credentials.ts';
import { unescapeAll } from './unescape.ts';

/** With fewer letters and digits than this, a password has to stand exactly as it is. */
const FEWEST_LETTERS = 10;
const ANCHOR_LENGTH = 16;
/** How near to its user name a short password has to stand. */
const BESIDE = 200;

const lettersOf = (text: string): string => text.replace(/[^A-Za-z\d]+/g, '');

/** Whether a text has these letters, with anything but letters between them. */
function finderOf(letters: string): (text: string) => boolean {
  // The start of a JWT or a key is the same in all of them.
  const anchor = new RegExp(letters.slice(-ANCHOR_LENGTH).split('').join('[^A-Za-z\\d]*'), 'g');
  return (text) => {
    let steps = 0;
    for (const { 0: tail, index } of text.matchAll(anchor)) {
      let left = letters.length;
      for (let at = index + tail.length - 1; at >= 0 && left > 0; at--, steps++) {
        if (text[at] === letters[left - 1]) left--;
        else if (/[A-Za-z\d]/.test(text.charAt(at))) break;
      }
      if (left === 0) return true;
      if (steps > 4 * text.length) throw new Unreadable('it takes too long to search');
    }
    return false;
  };
}

/** Whole, so that `secret-1` is not found in `secret-10`. It may follow `-p`, or a shell's `:-`. */
function* placesOfWord(text: string, word: string): Generator<number> {
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + word.length)) {
    const before = text.slice(Math.max(0, at - 3), at);
    const starts = !/[\w-]$/.test(before) || /(:-|(^|\W)-p)$/.test(before);
    if (starts && !/[\w-]/.test(text.charAt(at + word.length))) yield at;
  }
}

const hasWord = (text: string, word: string): boolean => !placesOfWord(text, word).next().done;

function isBesideUser(text: string, password: string, username: string): boolean {
  if (!text.includes(username)) return false;
  for (const at of placesOfWord(text, password)) {
    const around = `${text.slice(Math.max(0, at - BESIDE), at)} ${text.slice(at + password.length).slice(0, BESIDE)}`;
    // In `user:password`, it is that user's and no other's.
    const owner = /\xff([\w$+.@|<>-]+):$/.exec(text.slice(Math.max(0, at - BESIDE), at))?.[1];
    if (owner === undefined ? hasWord(around, username) : owner === username) return true;
  }
  return false;
}

/** As it is written, and as it reads once its own backslashes and percent signs are taken for escapes. */
const spellingsOf = (text: string): string[] => [...new Set([asBytes(text), unescapeAll(asBytes(text))])];

const evenIfFolded = (text: string) =>
  new RegExp(
    [...Buffer.from(text, 'latin1')].map((byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join('\\s*'),
    'g',
  );

const matcherOf = memo(({ login, alike = [] }: OldCredential): ((layer: Layer) => boolean) => {
  const username = asBytes(login.username);
  const finders = spellingsOf(secretIn(login.password)).map((password) => {
    if (!isDistinctive(login)) return (text: string) => isBesideUser(text, password, username);
    const letters = lettersOf(password);
    return letters.length >= FEWEST_LETTERS ? finderOf(letters) : (text: string) => text.includes(password);
  });
  const has = (text: string) => finders.some((finds) => finds(text));
  const lookalikes = alike
    .flatMap(spellingsOf)
    .filter((each) => has(`${username}:${each}`))
    .map(evenIfFolded);
  // A stored password that contains the old one is taken out first, which works only once it is unescaped.
  if (lookalikes.length > 0) {
    return ({ unescaped }) =>
      has(lookalikes.reduce((text, each) => text.replaceAll(each, '\xff0\xff'), unescaped));
  }
  return ({ raw, unescaped }) => has(unescaped) || (raw !== unescaped && has(raw));
});

/** A short password also counts as the whole of a Secret's value, unless another value is some other user's name. */
function isWholeValue({ login }: OldCredential, data: NonNullable<Secret['data']>): boolean {
  const values = Object.values(data).map((value) => fromBase64(value ?? '').trim());
  const hasUserKey = Object.keys(data).some((key) => /user|login/i.test(key));
  return values.includes(login.password.trim()) && (!hasUserKey || values.includes(login.username));
}

const shortestOf = memo((credentials: readonly OldCredential[]) =>
  Math.min(...credentials.map(({ login }) => secretIn(login.password).length)),
);

/** Throws Unreadable if nothing was found and some of it could not be looked into. */
export function credentialsInText(text: string, credentials: readonly OldCredential[]): OldCredential[] {
  const found = new Set<OldCredential>();
  const outcome = tryParse(() => {
    for (const layer of credentials.length > 0 ? layersOf(text, shortestOf(credentials)) : []) {
      for (const each of credentials) if (!found.has(each) && matcherOf(each)(layer)) found.add(each);
      if (found.size === credentials.length) return;
    }
  });
  if (found.size === 0) orThrow(outcome);
  return credentials.filter((each) => found.has(each));
}

/** The same for a Secret, or a part of one. */
export function credentialsInSecret(
  secret: Pick<Secret, 'data'>,
  credentials: readonly OldCredential[],
): OldCredential[] {
  const found = credentialsInText(JSON.stringify(secret), credentials);
  return credentials.filter(
    (each) => found.includes(each) || (!isDistinctive(each.login) && isWholeValue(each, secret.data ?? {})),
  );
}

/** Whether the data logs in to this registry as this user, whatever the password. Throws Unreadable. */
export function namesLogin(
  { data }: Pick<Secret, 'data'>,
  { key, login: { username } }: OldCredential,
): boolean {
  const isLogin = (text: string, at: number) =>
    /user(name)?\W{1,6}$/i.test(text.slice(Math.max(0, at - 14), at)) ||
    (text[at - 1] === '\xff' && text[at + username.length] === ':');
  let hasHost = false;
  let hasUser = false;
  for (const { unescaped: text } of layersOf(JSON.stringify({ data }), username.length + 4)) {
    hasHost ||= hasWord(text, hostOf(normaliseKey(key)));
    hasUser ||= [...placesOfWord(text, username)].some((at) => isLogin(text, at));
  }
  return hasHost && hasUser;
}
