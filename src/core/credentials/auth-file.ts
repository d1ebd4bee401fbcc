import { fromBase64, toBase64 } from '../encoding.ts';
import { memo, memoOfRecent } from '../memo.ts';
import type { Secret } from '../objects.ts';
import { decodeBase64, fieldName, membersOf, parseKeepingRepeats, type Members } from './go-decoding.ts';

export const FORMATS = {
  dockerconfigjson: { type: 'kubernetes.io/dockerconfigjson', key: '.dockerconfigjson' },
  dockercfg: { type: 'kubernetes.io/dockercfg', key: '.dockercfg' },
} as const;
export type Format = keyof typeof FORMATS;

export interface Credential {
  readonly username: string;
  readonly password: string;
  /** Both, as the auth file encodes them. */
  readonly auth: string;
}

export interface Entry {
  /** The fields that hold text, by their lower-case names. */
  readonly fields: ReadonlyMap<string, string>;
  /** The fields that hold anything else but null. */
  readonly otherFields: readonly string[];
  readonly credential?: Credential;
  /** Why a non-empty `auth` gives no credential. */
  readonly flaw?: 'is not padded standard base64' | 'does not decode to user:password';
}

export type Entries = ReadonlyMap<string, Entry>;

/** Anything but `auths` at the top, and in an entry anything but text under `auth`, `username`, `password` and `email`. */
export interface ExtraField {
  /** The keys that lead to it, as they are written. Any of them may be a credential in the wrong place. */
  readonly path: readonly string[];
  readonly value: unknown;
}

export interface AuthFile {
  readonly entries: Entries;
  /** Whether the entries sit under `auths`, or at the top as in a `.dockercfg`. */
  readonly wrapped: boolean;
  readonly extraFields: readonly ExtraField[];
}

/** The reason never quotes the content. */
export class Unparseable extends Error {}

function decodeAuth(auth: string): Pick<Entry, 'credential' | 'flaw'> {
  if (auth === '') return {};
  const decoded = decodeBase64(auth)?.toString();
  if (decoded === undefined) return { flaw: 'is not padded standard base64' };
  const colon = decoded.indexOf(':');
  if (colon < 0) return { flaw: 'does not decode to user:password' };
  if (colon === 0) return {};
  return { credential: { username: decoded.slice(0, colon), password: decoded.slice(colon + 1), auth } };
}

function parseEntry(value: unknown): Entry {
  const members = value === null ? [] : membersOf(value);
  if (!members) throw new Unparseable('an entry is not a JSON object');
  const fields = new Map<string, string>();
  const otherFields: string[] = [];
  for (const [key, member] of members) {
    if (typeof member === 'string') fields.set(fieldName(key), member);
    else if (member !== null) otherFields.push(fieldName(key));
  }
  const mistyped = otherFields.find((name) => name === 'auth' || name === 'identitytoken');
  if (mistyped) throw new Unparseable(`an entry's "${mistyped}" is not a string`);
  return { fields, otherFields, ...decodeAuth(fields.get('auth') ?? '') };
}

export const ENTRY_FIELDS = ['auth', 'username', 'password', 'email'];

export const extraFieldsOfEntry = (path: readonly string[], entry: unknown): ExtraField[] =>
  (membersOf(entry) ?? [])
    .filter(([key, value]) => !ENTRY_FIELDS.includes(fieldName(key)) || !isTextOrNull(value))
    .map(([key, value]) => ({ path: [...path, key], value }));

function parseWrapped(top: Members): AuthFile {
  const entries = new Map<string, Entry>();
  const extraFields: ExtraField[] = [];
  for (const [key, value] of top) {
    const name = fieldName(key);
    const members = membersOf(value);
    if (name === 'credhelpers' && value !== null && !members?.every(([, helper]) => isTextOrNull(helper))) {
      throw new Unparseable('"credHelpers" is not an object of strings');
    }
    if (name !== 'auths') extraFields.push({ path: [key], value });
    else if (value === null) entries.clear();
    else if (!members) throw new Unparseable('"auths" is not a JSON object');
    else {
      for (const [registry, entry] of members) {
        entries.set(registry, parseEntry(entry));
        for (const extra of extraFieldsOfEntry([key, registry], entry)) extraFields.push(extra);
      }
    }
  }
  return { entries, wrapped: true, extraFields };
}

const isTextOrNull = (value: unknown): boolean => value === null || typeof value === 'string';

function parseTop(text: string): Members {
  if (text.startsWith('\ufeff')) throw new Unparseable('it starts with a byte-order mark');
  let value: unknown;
  try {
    value = parseKeepingRepeats(text);
  } catch (error) {
    const position = /at position (\d+)(?: \(line \d+ column \d+\))?$/.exec(String(error))?.[1];
    throw new Unparseable(`it is not valid JSON${position ? ` (at character ${position})` : ''}`);
  }
  const top = membersOf(value);
  if (!top) throw new Unparseable('it is not a JSON object');
  return top;
}

/** Reads either layout, telling them apart by content as the Machine Config Operator does. */
export function parseAuthFile(text: string): AuthFile | Unparseable {
  try {
    const top = parseTop(text);
    if (top.some(([key]) => fieldName(key) === 'auths')) return parseWrapped(top);
    return {
      entries: new Map(top.map(([key, entry]) => [key, parseEntry(entry)])),
      wrapped: false,
      extraFields: top.flatMap(([key, entry]) => extraFieldsOfEntry([key], entry)),
    };
  } catch (error) {
    if (error instanceof Unparseable) return error;
    throw error;
  }
}

export const formatOf = ({ type }: Secret): Format | undefined =>
  (['dockerconfigjson', 'dockercfg'] as const).find((format) => FORMATS[format].type === type);

/** A secret of any other type is read as the usual kind. */
export const layoutOf = (secret: Secret): Format => formatOf(secret) ?? 'dockerconfigjson';

export const dataKeyOf = (secret: Secret): string => FORMATS[layoutOf(secret)].key;

export const contentField = (secret: Secret): string => `data[${dataKeyOf(secret)}]`;

/** A secret's auth file as the API serves it, in base64. */
export const contentOf = (secret: Secret | undefined): string | undefined =>
  secret?.data?.[dataKeyOf(secret)] ?? undefined;

/** A rotation meets the same content as a review's new object, its next old one, the stored source and its copy. */
export const authFileIn = memoOfRecent((content) => parseAuthFile(fromBase64(content)));

export const authFileOf = memo((secret: Secret): AuthFile | Unparseable => {
  const content = contentOf(secret);
  return content === undefined ? new Unparseable(`it has no key ${dataKeyOf(secret)}`) : authFileIn(content);
});

const NO_ENTRIES: Entries = new Map();

export const entriesIn = (file: AuthFile | Unparseable): Entries =>
  file instanceof Unparseable ? NO_ENTRIES : file.entries;

/** What a secret offers to a lookup: nothing, if it is absent or unparseable. */
export const entriesOf = (secret: Secret | undefined): Entries =>
  secret ? entriesIn(authFileOf(secret)) : NO_ENTRIES;

export const entryFor = (credential: Credential): Entry => ({
  fields: new Map([['auth', credential.auth]]),
  otherFields: [],
  credential,
});

const overlay = memo((below: Entries) => memo((above: Entries): Entries => new Map([...below, ...above])));

/** The later wins, per identical key. */
export const merge = (layers: readonly Entries[]): Entries =>
  layers.reduce((below, above) => (below.size === 0 ? above : overlay(below)(above)), NO_ENTRIES);

/** Sorted, so that the same credentials always give the same bytes. */
export function serialise(entries: Entries, format: Format): string {
  const byKey = <T>(pairs: Iterable<[string, T]>) => [...pairs].sort(([a], [b]) => (a < b ? -1 : 1));
  const auths = Object.fromEntries(
    byKey(entries).map(([key, entry]) => [key, Object.fromEntries(byKey(entry.fields))]),
  );
  return JSON.stringify(format === 'dockercfg' ? auths : { auths });
}

export const sameCredential = (a: Credential | undefined, b: Credential | undefined): boolean =>
  a?.username === b?.username && a?.password === b?.password;

/** What a kubelet logs in with. Unlike the nodes' own tools, it also reads `username` and `password`, and an unpadded `auth`. */
export function loginOf({ credential, flaw, fields }: Entry): Credential | undefined {
  if (flaw) {
    const auth = fields.get('auth')?.replace(/[\r\n]/g, '') ?? '';
    return auth.endsWith('=')
      ? undefined
      : decodeAuth(auth.padEnd(Math.ceil(auth.length / 4) * 4, '=')).credential;
  }
  const [username, password] = [fields.get('username'), fields.get('password')];
  if (credential || fields.get('auth') || !username || !password) return credential;
  return { username, password, auth: toBase64(`${username}:${password}`) };
}
