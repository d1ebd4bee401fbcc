/** A password on standard input, as it was found in a log or a Secret. */
import { fromBase64, toBase64 } from '../core/encoding.ts';
import {
  isDistinctive,
  NO_KEY,
  secretIn,
  type Login,
  type OldCredential,
} from '../features/search/old-credentials.ts';
import { readText } from './files.ts';

/** Anything shorter is in every object. */
const SHORTEST = 4;

const login = (username: string, password: string): Login => ({
  username,
  password,
  auth: toBase64(`${username}:${password}`),
});

const isGoogleKey = (text: string) => secretIn(text) !== text;

/** It may be the password itself, `user:password`, or end in a token, as `TOKEN=…` and `Bearer …` do. */
function readingsOf(text: string, username: string): Login[] {
  if (isGoogleKey(text)) return [login(username, text)];
  const [, user, password = ''] = /^([^\s:]+):(.+)$/.exec(text) ?? [];
  const lastWord = login(username, /^.*[\s:=]([^\s:=]+=*)$/.exec(text)?.[1] ?? '');
  return [
    login(username, text),
    user ? login(user, password) : [],
    isDistinctive(lastWord) ? lastWord : [],
  ].flat();
}

/** Every reading of it is looked for, since to miss the right one would be a false "safe". */
export async function readPassword(username = ''): Promise<OldCredential[]> {
  const text = (await readText('-')).trim();
  if (text.length < SHORTEST) {
    throw new Error(`standard input has no password of ${SHORTEST} characters or more`);
  }
  const decoded = /^[\w+/=\r\n-]+$/.test(text) ? fromBase64(text).trim() : '';
  const isEncoded = /^[ -~\r\n]+$/.test(decoded);
  const plain = isEncoded ? decoded : text;
  if (/\n|^\{.*"(auths?|kind|password)"/.test(plain) && !isGoogleKey(plain)) {
    throw new Error(
      'standard input is a file, not one password. For an auth file or a manifest, run "pullguard trace -"',
    );
  }
  const readings = [text, ...(isEncoded ? [decoded] : [])].flatMap((each) => readingsOf(each, username));
  return readings
    .filter(({ password }) => password.length >= SHORTEST)
    .map((each) => ({ key: NO_KEY, login: each }));
}
