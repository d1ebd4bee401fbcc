/** Nodes read auth files with Go's decoders, which are lenient where JavaScript's are strict, and vice versa. */
import { isRecord } from '../encoding.ts';

export type Members = readonly (readonly [key: string, value: unknown])[];

const STRING_TOKEN = /"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?/g;

/**
 * Go acts on every one of a repeated key, and JSON.parse keeps only the last. So each key is numbered
 * before parsing; `membersOf` takes the numbers off again. Throws a SyntaxError that quotes the input.
 */
export function parseKeepingRepeats(text: string): unknown {
  JSON.parse(text); // First as it is: the pattern is only sound on valid JSON, and errors keep their position.
  let count = 0;
  return JSON.parse(
    text.replace(STRING_TOKEN, (token, body: string, colon?: string) =>
      colon ? `"${count++} ${body}":` : token,
    ),
  );
}

export function membersOf(value: unknown): Members | undefined {
  if (!isRecord(value)) return undefined;
  return Object.entries(value).map(([key, member]) => [key.slice(key.indexOf(' ') + 1), member]);
}

/** Go matches struct fields in any case, and folds the long s and the Kelvin sign too. */
export const fieldName = (key: string): string =>
  key.replace(/[A-Z\u017f\u212a]/g, (letter) => (letter === '\u017f' ? 's' : letter.toLowerCase()));

/** Go's standard encoding: padding is required, line breaks are skipped, and nothing else is. */
export function decodeBase64(text: string): Buffer | undefined {
  const compact = text.replace(/[\r\n]/g, '');
  const valid = compact.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(compact);
  return valid ? Buffer.from(compact, 'base64') : undefined;
}
