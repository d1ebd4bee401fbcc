/**
 * Finds credentials in an object, in whatever form people keep them. A token is known by its letters and digits in
 * their order, which no quoting, escaping, wrapping or change of character set alters.
 */
import { hostOfKey } from '../../core/credentials/lookup.ts';
import { fromBase64 } from '../../core/encoding.ts';
import { orThrow, tryParse, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import type { Secret } from '../../core/objects.ts';
import { Budget } from './budget.ts';
import { isUserKey, subjectOfKey } from './data-keys.ts';
import { asBytes, GAP, layersOf, leastOf, type Layer } from './decode.ts';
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

/** Whole, so that `secret-1` is not found in `secret-10`. It may follow `-p` or `-u`, or a shell's `:-`. */
export function* placesOfWord(text: string, word: string): Generator<number> {
  for (let at = word ? text.indexOf(word) : -1; at >= 0; at = text.indexOf(word, at + word.length)) {
    const before = text.slice(Math.max(0, at - 3), at);
    const starts = !/[\w-]$/.test(before) || /(:-|(^|\W)-[pu])$/.test(before);
    if (starts && !/[\w-]/.test(text.charAt(at + word.length))) yield at;
  }
}

export const hasWord = (text: string, word: string): boolean => !placesOfWord(text, word).next().done;

/** It is unlikely to be a word, or anyone else's. */
const isUnusual = (password: string): boolean =>
  password.length >= 10 &&
  [/[a-z]/, /[A-Z]/, /\d/, /[^a-zA-Z\d]/].filter((kind) => kind.test(password)).length >= 3;

/** A short password could be a coincidence, so it counts by what stands around it. */
function isInItsPlace(text: string, password: string, username: string, host: string): boolean {
  if (username === '') return hasWord(text, password);
  // The next line may have run into an unpadded `auth`.
  if (text.includes(`${GAP}${username}:${password}`)) return true;
  for (const at of placesOfWord(text, password)) {
    const before = text.slice(Math.max(0, at - BESIDE), at);
    const after = text.slice(at + password.length, at + password.length + BESIDE);
    const around = `${before} ${after}`;
    const isWholeValue = before.endsWith(GAP) && after.trimStart().startsWith(GAP);
    const isAnothers = /\xff[\w$+.@|<>-]+:$/.test(before);
    const namesNoUser = !/user/i.test(around) && !/\w:$/.test(before);
    if (isWholeValue || (!isAnothers && hasWord(around, username))) return true;
    if (namesNoUser && (isUnusual(password) || hasWord(around, host))) return true;
  }
  return false;
}

/** As it is written; as it reads once its own backslashes are taken for escapes; and in Latin-1, as escapes give it. */
const spellingsOf = (text: string): string[] => [
  ...new Set([asBytes(text), unescapeAll(asBytes(text)), text.replace(/[^\0-\xff]/g, '\xff')]),
];

const without = (passwords: readonly string[], text: string) =>
  passwords.reduce((rest, each) => rest.replaceAll(each, '\xff0\xff'), text);

const matcherOf = memo(({ key, login, alike = [] }: OldCredential): ((layer: Layer) => boolean) => {
  const username = asBytes(login.username);
  const spellings = spellingsOf(secretIn(login.password));
  const finders = spellings.map((password) => {
    if (!isDistinctive(login)) {
      return (text: string) => isInItsPlace(text, password, username, hostOfKey(key));
    }
    const letters = lettersOf(password);
    return letters.length >= FEWEST_LETTERS ? finderOf(letters) : (text: string) => text.includes(password);
  });
  const has = (text: string) => finders.some((finds) => finds(text));
  const lookalikes = alike.flatMap(spellingsOf).filter((each) => has(`${GAP}${username}:${each}`));
  if (lookalikes.length === 0) {
    return ({ raw, unescaped }) => has(unescaped) || (raw !== unescaped && has(raw));
  }
  // A stored password that would pass for the old one is taken out first, unless that would break up the old one.
  const isPart = (text: string) => spellings.some((password) => password.includes(text));
  return ({ unescaped }) => {
    const text = without(
      lookalikes.filter((each) => !isPart(each)),
      unescaped,
    );
    const isWhole = isDistinctive(login) && spellings.some((password) => text.includes(password));
    return isWhole || has(without(lookalikes.filter(isPart), text));
  };
});

/** Without a short password that the key beside it gives to another user. */
function withoutOthersPasswords(data: NonNullable<Secret['data']>, { login }: OldCredential): object {
  const values = Object.entries(data).map(([key, value]) => ({
    key,
    subject: subjectOfKey(key),
    text: fromBase64(value ?? '').trim(),
  }));
  const isAnothers = ({ subject, text }: (typeof values)[number]) =>
    text === login.password.trim() &&
    values.some(
      (other) => isUserKey(other.key) && other.subject === subject && other.text !== login.username,
    );
  return Object.fromEntries(values.filter((value) => !isAnothers(value)).map(({ key }) => [key, data[key]]));
}

const leastIn = memo((credentials: readonly OldCredential[]) =>
  leastOf(credentials.map(({ login }) => secretIn(login.password))),
);

/** Throws Unreadable if nothing was found and some of it could not be looked into. */
export function credentialsInText(
  text: string,
  credentials: readonly OldCredential[],
  budget = new Budget(),
): OldCredential[] {
  const found = new Set<OldCredential>();
  const outcome = tryParse(() => {
    for (const layer of credentials.length > 0 ? layersOf(text, leastIn(credentials), budget) : []) {
      for (const each of credentials) if (!found.has(each) && matcherOf(each)(layer)) found.add(each);
      if (found.size === credentials.length) return;
    }
  });
  if (found.size === 0) orThrow(outcome);
  return credentials.filter((each) => found.has(each));
}

/** All of it was searched, and nothing was found. */
export const isClean = (held: Fact<readonly OldCredential[]>): boolean =>
  !(held instanceof Unreadable) && held.length === 0;

export const isCleanText = (...search: Parameters<typeof credentialsInText>): boolean =>
  isClean(tryParse(() => credentialsInText(...search)));

/** Throws Unreadable. */
export function asJson(value: unknown): string {
  try {
    return JSON.stringify(value);
  } catch {
    throw new Unreadable('it is nested too deeply');
  }
}

/** The same for a Secret, or a part of one. */
export function credentialsInSecret(
  secret: Pick<Secret, 'data'>,
  credentials: readonly OldCredential[],
): OldCredential[] {
  const found = credentialsInText(asJson(secret), credentials);
  const isItsOwn = (each: OldCredential) =>
    credentialsInText(asJson({ ...secret, data: withoutOthersPasswords(secret.data ?? {}, each) }), [each])
      .length > 0;
  return found.filter((each) => isDistinctive(each.login) || each.login.username === '' || isItsOwn(each));
}
