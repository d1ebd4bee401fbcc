/** Reads JSON, base64 and data URLs, with no error that quotes them. */
import type { Static, TSchema } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Undefined unless the text is JSON of that shape. The parser's error is dropped: it quotes its input. */
export function parseAs<S extends TSchema>(schema: S, text: string | undefined): Static<S> | undefined {
  if (text === undefined) return undefined;
  try {
    const value: unknown = JSON.parse(text);
    return Check(schema, value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export const toBase64 = (text: string): string => Buffer.from(text).toString('base64');

export const fromBase64 = (encoded: string): string => Buffer.from(encoded, 'base64').toString();

/** Without parsing, so that a refusal is quick. */
export function nestsDeeperThan(limit: number, json: string): boolean {
  if (json.length <= limit) return false;
  let depth = 0;
  for (const [token] of json.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"?|[[\]{}]/gs)) {
    if (token === ']' || token === '}') depth--;
    else if ((token === '[' || token === '{') && ++depth > limit) return true;
  }
  return false;
}

/** The bytes of a `data:` URL, which is how Ignition holds a file. */
export function decodeDataUrl(url: string): Buffer {
  const comma = url.indexOf(',');
  const data = url
    .slice(comma + 1)
    .replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return Buffer.from(data, url.slice(0, comma).endsWith(';base64') ? 'base64' : 'latin1');
}
