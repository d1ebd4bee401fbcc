/** Finds credentials in a Secret's data, in whatever form people keep them there. */
import { unescape as percentDecode } from 'node:querystring';
import { gunzipSync } from 'node:zlib';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { Unreadable } from '../../core/fact.ts';
import { hostOf } from '../../core/images.ts';
import type { Secret } from '../../core/objects.ts';
import { isDistinctive, type OldCredential } from './old-credentials.ts';

/** A Helm release: base64, of gzip, of a manifest, with base64 of an auth file, with a base64 `auth`. */
const DEEPEST = 5;
const MOST_UNPACKED = 64 * 1024 * 1024;

/** One run, or several full lines as `base64` wraps them. */
const BASE64 = /(?:[A-Za-z0-9+/]{60,76}\r?\n[ \t]*)+[A-Za-z0-9+/]*|[A-Za-z0-9+/]{4,}/g;
const WORD_CHARACTER = /[\w-]/;

/** Whole, so that `secret-1` is not found in `secret-10`. */
function hasWord(text: string, word: string): boolean {
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    const [before = '', after = ''] = [text[at - 1], text[at + word.length]];
    if (!WORD_CHARACTER.test(before) && !WORD_CHARACTER.test(after)) return true;
  }
  return false;
}

const isGzip = (bytes: Buffer) => bytes[0] === 0x1f && bytes[1] === 0x8b;
/** Judged by its first bytes, the last of which may be half a character. */
const isText = (start: Buffer) => /^(?:[\t\n\r]|[^\p{Cc}\ufffd])+\ufffd?$/u.test(start.toString());

function unpack(bytes: Buffer): Buffer {
  try {
    return gunzipSync(bytes, { maxOutputLength: MOST_UNPACKED });
  } catch (error) {
    if (String(error).startsWith('RangeError')) throw new Unreadable('it unpacks to more than 64 MiB');
    // It only began like gzip.
    return bytes;
  }
}

const unescapeJson = (text: string): string =>
  text.replace(/\\(?:u([\da-f]{4})|(.))/gi, (_, code: string | undefined, letter: string) =>
    code ? String.fromCharCode(parseInt(code, 16)) : 'nrt'.includes(letter) ? '\n' : letter,
  );

const unescapeUrl = (text: string): string => (text.includes('%') ? percentDecode(text) : text);

/** Ignition holds JSON in a URL in JSON. */
const ESCAPES = [unescapeJson, unescapeUrl, unescapeJson];

/** The value as text, and all the text that is encoded inside it. */
function* layersOf(bytes: Buffer, shortest: number, depth = 0): Generator<string> {
  let text = (isGzip(bytes) ? unpack(bytes) : bytes).toString();
  yield text;
  for (const unescape of ESCAPES) {
    const plainer = unescape(text);
    if (plainer !== text) yield (text = plainer);
  }
  if (depth === DEEPEST) return;
  for (const [run] of text.matchAll(BASE64)) {
    if (run.length < shortest) continue;
    const start = Buffer.from(run.slice(0, 8), 'base64');
    if (isText(start) || isGzip(start)) yield* layersOf(Buffer.from(run, 'base64'), shortest, depth + 1);
  }
}

function isAmongTexts({ login }: OldCredential, texts: readonly string[], hasUserKey: boolean): boolean {
  const password = login.password.trim();
  const having = texts.filter((text) => hasWord(text, password));
  if (having.length === 0 || isDistinctive(login)) return having.length > 0;
  // A short password counts beside its user name, or where it is the whole of a value that has no other user.
  if (having.some((text) => hasWord(text, `${login.username}:${password}`))) return true;
  if (having.some((text) => text.trim() === password)) {
    return !hasUserKey || texts.some((text) => text.trim() === login.username);
  }
  return having.some((text) => hasWord(text, login.username));
}

const textsIn = ({ data = {} }: Pick<Secret, 'data'>, shortest: number): string[] =>
  Object.values(data).flatMap((value) => [...layersOf(Buffer.from(value ?? '', 'base64'), shortest)]);

/** Whether the data logs in to this registry as this user, whatever the password. Throws Unreadable. */
export function namesLogin(
  secret: Pick<Secret, 'data'>,
  { key, login: { username } }: OldCredential,
): boolean {
  const texts = textsIn(secret, username.length);
  const usersIn = (text: string) =>
    [...text.matchAll(/user(?:name)?\W{1,6}([^\s"',}]+)/gi)].map(([, user]) => user);
  return (
    texts.some((text) => hasWord(text, hostOf(normaliseKey(key)))) &&
    texts.some((text) => text.startsWith(`${username}:`) || usersIn(text).includes(username))
  );
}

/** Throws Unreadable if some of the data could not be looked into. */
export function credentialsIn(
  { data = {} }: Pick<Secret, 'data'>,
  credentials: readonly OldCredential[],
): OldCredential[] {
  const shortest = Math.min(...credentials.map(({ login }) => login.password.trim().length));
  const texts = textsIn({ data }, shortest);
  const hasUserKey = Object.keys(data).some((key) => /user|login/i.test(key));
  return credentials.filter(
    (credential) => credential.login.password.trim() !== '' && isAmongTexts(credential, texts, hasUserKey),
  );
}
