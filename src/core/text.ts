/** Keeps other people's text as text, in terminals and in the commands that we suggest. */

// Controls, line separators and the marks that reverse a line's direction.
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const UNPRINTABLE_WITHIN_LINES = new RegExp(`[${UNPRINTABLE.source}--\\n]`, 'gv');

export const printable = (text: string): string =>
  text.replace(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);

export const printableLines = (text: string): string => text.replace(UNPRINTABLE_WITHIN_LINES, printable);

export const shorten = (text: string, limit: number): string =>
  text.length > limit ? `${text.slice(0, limit - 3)}...` : text;

const shellWord = (word: string): string =>
  /^[\w./:@=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

/** A template tag that makes each interpolated value exactly one shell word. */
export const sh = (parts: TemplateStringsArray, ...words: string[]): string =>
  String.raw({ raw: parts }, ...words.map(shellWord));

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** "a, b and 3 more". */
export const someOf = (names: readonly string[], limit: number): string =>
  names.slice(0, limit).join(', ') + (names.length > limit ? ` and ${names.length - limit} more` : '');

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const showTime = (time: number): string => new Date(time).toISOString().replace('.000', '');
