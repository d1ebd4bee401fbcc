/** Puts a credential's successor in its place in a Secret, where that is certain, and changes not a byte besides. */
import { sameCredential, type Credential, type Entry } from '../../core/credentials/auth-file.ts';
import { fieldName } from '../../core/credentials/go-decoding.ts';
import { hostOfKey, normaliseKey } from '../../core/credentials/lookup.ts';
import { fromBase64, toBase64 } from '../../core/encoding.ts';
import type { Secret } from '../../core/objects.ts';
import { authFilesIn, type HeldFile } from './auth-files.ts';
import { isUserKey, mayBeForRegistry, userKeysFor } from './data-keys.ts';
import {
  isDistinctive,
  isSameSecret,
  loginInAuth,
  type Login,
  type OldCredential,
} from './old-credentials.ts';

/** For a copy under this key. Two keys may have had one password, and now have two, or only one a new one. */
function successorOf(login: Credential, retired: readonly OldCredential[], key = ''): Login | undefined {
  // A short password at another host may be a coincidence, and that host would be sent the new one.
  const isThere = (old: OldCredential) =>
    key === '' || isDistinctive(login) || hostOfKey(old.key) === hostOfKey(key);
  const same = retired.filter((old) => isSameSecret(old.login, login) && isThere(old));
  const ownKey = same.filter((old) => normaliseKey(old.key) === normaliseKey(key));
  if (ownKey.length === 0 && same.some(({ isShared }) => isShared)) return undefined;
  const [first, ...others] = (ownKey.length > 0 ? ownKey : same).map(({ successor }) => successor);
  return others.every((other) => sameCredential(first, other)) ? first : undefined;
}

/** The new value of each of the entry's fields that is to change. */
function newFields(key: string, entry: Entry, retired: readonly OldCredential[]): Map<string, string> {
  const [credential, { fields }] = [loginInAuth(entry), entry];
  const changes = new Map<string, string>();
  const username = fields.get('username') ?? credential?.username ?? '';
  const forField = (field: string) => {
    const password = fields.get(field);
    return password ? successorOf({ username, password, auth: '' }, retired, key) : undefined;
  };
  const [forAuth, forPassword] = [credential && successorOf(credential, retired, key), forField('password')];
  if (forAuth && !forAuth.isToken) changes.set('auth', forAuth.auth);
  if (forPassword && !forPassword.isToken) {
    changes.set('username', forPassword.username).set('password', forPassword.password);
  }
  for (const field of ['identitytoken', 'registrytoken']) {
    const next = forField(field);
    if (next?.isToken && next.username === username) changes.set(field, next.password);
  }
  return changes;
}

/** Gives each string of valid JSON to `replace`, with the keys that lead to it. */
function replaceStrings(json: string, replace: (path: readonly string[]) => string | undefined): string {
  const path: string[] = [];
  return json.replace(
    /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[[\]{}]/g,
    (token, text?: string, colon?: string) => {
      if ('[{'.includes(token)) path.push('');
      else if (text === undefined) path.pop();
      else if (colon) path[path.length - 1] = JSON.parse(text) as string;
      const value = text === undefined || colon ? undefined : replace(path);
      return value === undefined ? token : JSON.stringify(value);
    },
  );
}

function swapInFile({ text, entries }: HeldFile, retired: readonly OldCredential[]): string {
  const changes = new Map([...entries].map(([key, entry]) => [key, newFields(key, entry, retired)]));
  if (changes.values().every(({ size }) => size === 0)) return text;
  return replaceStrings(text, (path) => {
    const [key = '', field = '', ...deeper] = fieldName(path[0] ?? '') === 'auths' ? path.slice(1) : path;
    return deeper.length === 0 ? changes.get(key)?.get(fieldName(field)) : undefined;
  });
}

/** Values that are exactly the password. Without its user name beside it, one is swapped only if that need not change. */
function swapInValues(
  values: ReadonlyMap<string, string>,
  retired: readonly OldCredential[],
): Map<string, string> {
  const changes = new Map<string, string>();
  const put = (dataKey: string, text: string) =>
    changes.set(dataKey, text + (/\s*$/.exec(values.get(dataKey) ?? '')?.[0] ?? ''));
  for (const [dataKey, value] of values) {
    const old = retired.find(({ login }) => login.password.trim() === value.trimEnd())?.login;
    const next = old && successorOf(old, retired);
    if (!old || !next || isUserKey(dataKey) || !(isDistinctive(old) || mayBeForRegistry(dataKey))) continue;
    const named = userKeysFor(dataKey, [...values.keys()]).filter(
      (each) => values.get(each)?.trimEnd() === old.username,
    );
    const [userKey] = named.length === 1 ? named : [];
    if (userKey === undefined && !(isDistinctive(old) && next.username === old.username)) continue;
    put(dataKey, next.password.trimEnd());
    if (userKey !== undefined && next.username !== old.username) put(userKey, next.username);
  }
  return changes;
}

/** The values that change, in base64. */
export function swapIn(secret: Secret, retired: readonly OldCredential[]): Record<string, string> {
  const values = new Map(
    Object.entries(secret.data ?? {}).map(([dataKey, value]) => [dataKey, fromBase64(value ?? '')]),
  );
  const changes = swapInValues(values, retired);
  for (const file of authFilesIn(secret)) changes.set(file.dataKey, swapInFile(file, retired));
  // What is not UTF-8 would not come back as it was.
  const isExact = (dataKey: string) => toBase64(values.get(dataKey) ?? '') === secret.data?.[dataKey];
  const changed = [...changes].filter(([dataKey, text]) => text !== values.get(dataKey) && isExact(dataKey));
  return Object.fromEntries(changed.map(([dataKey, text]) => [dataKey, toBase64(text)]));
}
