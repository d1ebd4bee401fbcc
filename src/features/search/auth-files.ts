/** The auth files that a Secret of any type holds as whole values. */
import { FORMATS, parseAuthFile, Unparseable, type Entries } from '../../core/credentials/auth-file.ts';
import { isRegistryKey } from '../../core/credentials/keys.ts';
import { fromBase64 } from '../../core/encoding.ts';
import type { Secret } from '../../core/objects.ts';
import { loginsIn, type Login } from './old-credentials.ts';

export interface HeldFile {
  readonly dataKey: string;
  readonly text: string;
  readonly entries: Entries;
}

/** The base64 of a brace, or of white space before one. Most values are no JSON, and are not decoded. */
const MAY_BE_JSON = /^(e[w-z0-9+/]|[CDI])/;

export function authFilesIn({ data = {} }: Secret): HeldFile[] {
  return Object.entries(data).flatMap(([dataKey, value]) => {
    const text = value && MAY_BE_JSON.test(value) ? fromBase64(value) : '';
    const file = /^\s*\{/.test(text) ? parseAuthFile(text) : undefined;
    if (!file || file instanceof Unparseable) return [];
    // Without "auths" around it, any JSON that has a password would pass for one.
    const entries = new Map(
      [...file.entries].filter(
        ([key]) => file.wrapped || dataKey === FORMATS.dockercfg.key || isRegistryKey(key),
      ),
    );
    return entries.size > 0 ? { dataKey, text, entries } : [];
  });
}

/** Every login in them, with its key as it is written. */
export const loginsHeldBy = (secret: Secret): { key: string; login: Login }[] =>
  authFilesIn(secret).flatMap(({ entries }) =>
    [...entries].flatMap(([key, entry]) => loginsIn(entry).map((login) => ({ key, login }))),
  );
