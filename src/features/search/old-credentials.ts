/** The credentials that a rotation retires, and how to recognise one. */
import { Type } from '@sinclair/typebox';
import {
  sameCredential,
  type Credential,
  type Entries,
  type Entry,
} from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { fromBase64, parseAs, toBase64 } from '../../core/encoding.ts';
import { groupBy } from '../../core/group-by.ts';
import { memo } from '../../core/memo.ts';

export interface Login extends Credential {
  /** The password is an `identitytoken` or a `registrytoken`, which is not sent as a password is. */
  readonly isToken?: boolean;
}

export interface OldCredential {
  /** As it may be shown. */
  readonly key: string;
  readonly login: Login;
  /** The stored passwords, any of which may have this one inside it. */
  readonly alike?: readonly string[];
  /** What has taken its place under that key. */
  readonly successor?: Login;
  /** Another key still has it. */
  readonly isShared?: boolean;
}

export const keysOf = (credentials: readonly OldCredential[]): string[] => [
  ...new Set(credentials.map(({ key }) => key)),
];

const ServiceAccountKey = Type.Object({ private_key: Type.String({ minLength: 16 }) });

/** What a revocation ends. A Google key is JSON, in any layout and maybe in base64, around its private key. */
export function secretIn(password: string): string {
  const json = /^\s*(ew|ey)/.test(password) ? fromBase64(password) : password;
  const key = json.includes('private_key') ? parseAs(ServiceAccountKey, json) : undefined;
  return (key?.private_key ?? password).trim();
}

/** However badly it is encoded, since a revocation ends it all the same. */
export function loginInAuth({ credential, flaw, fields }: Entry): Credential | undefined {
  if (!flaw) return credential;
  const [, username, password = ''] =
    /^([^:\ufffd]+):([^\ufffd]*)$/.exec(fromBase64(fields.get('auth') ?? '')) ?? [];
  return username === undefined
    ? undefined
    : { username, password, auth: toBase64(`${username}:${password}`) };
}

/** All that an entry could log in with. It may have a new `auth`, and the old password beside it. */
export const loginsIn = memo((entry: Entry): Login[] => {
  const [credential, { fields }] = [loginInAuth(entry), entry];
  const username = credential?.username ?? fields.get('username') ?? '';
  const login = (field: string, user = username): Login => {
    const password = fields.get(field) ?? '';
    return { username: user, password, auth: toBase64(`${user}:${password}`), isToken: field !== 'password' };
  };
  const all = [
    credential ?? [],
    login('password', fields.get('username')),
    login('identitytoken'),
    login('registrytoken'),
  ].flat();
  return all.filter(
    (each, index) =>
      each.password.trim() !== '' && all.findIndex((other) => sameCredential(each, other)) === index,
  );
});

/** A password this long is a token, and is the same secret under any user name. A shorter one may be a coincidence. */
export const isDistinctive = ({ password }: Credential): boolean => password.length >= 16;

/** The key of a password that was given alone. */
export const NO_KEY = 'any registry';

export const isSameSecret = (old: Credential, other: Credential): boolean =>
  secretIn(old.password) === secretIn(other.password) &&
  (old.username === other.username || old.username === '' || isDistinctive(old));

const holds = (entry: Entry | undefined, old: Credential): boolean =>
  (entry ? loginsIn(entry) : []).some((other) => isSameSecret(old, other));

/** What may be mistaken for a credential that is sought: the other stored passwords. */
export const withLookalikes = (credential: OldCredential, stored: Entries): OldCredential => ({
  ...credential,
  alike: [...stored.values()]
    .flatMap(loginsIn)
    .map(({ password }) => secretIn(password))
    .filter((each) => each !== secretIn(credential.login.password)),
});

/** Sorts the credentials of an old file into those that the source has replaced or dropped, and those that it still has. */
export function compareWithSource(
  old: Entries,
  source: Entries,
): { retired: OldCredential[]; current: string[] } {
  const retired: OldCredential[] = [];
  const current: string[] = [];
  const respelt = groupBy([...source], ([key]) => normaliseKey(key));
  for (const [key, entry] of old) {
    const successor = source.get(key) ?? respelt.get(normaliseKey(key))?.[0][1];
    const gone = loginsIn(entry).filter((login) => !holds(successor, login));
    if (gone.length === 0 && loginsIn(entry).length > 0) current.push(showKey(key));
    for (const login of gone) {
      const next =
        successor && loginsIn(successor).find(({ isToken }) => Boolean(isToken) === Boolean(login.isToken));
      retired.push(
        withLookalikes(
          {
            key: showKey(key),
            login,
            successor: next,
            isShared: source.values().some((each) => holds(each, login)),
          },
          source,
        ),
      );
    }
  }
  return { retired, current };
}

/** All of them. */
export const credentialsIn = (entries: Entries): OldCredential[] =>
  compareWithSource(entries, new Map()).retired;

export const heldIn = (entry: Entry, credentials: readonly OldCredential[]): OldCredential[] =>
  credentials.filter(({ login }) => holds(entry, login));
