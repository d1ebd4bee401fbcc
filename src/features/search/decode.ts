/**
 * Every text that is encoded inside another. Nothing is decoded because it looks right: whatever could be base64 or
 * hex is decoded at each alignment, and what is not text is then dropped. Text here is one byte a character.
 */
import { decodeDataUrl } from '../../core/encoding.ts';
import { Unreadable } from '../../core/fact.ts';
import { MATCH_COST, type Budget } from './budget.ts';
import { alphabetOf, runsIn, type Alphabet } from './runs.ts';
import { stagesOf, withoutQuotedPrintable } from './unescape.ts';
import { unpackedIn } from './unpack.ts';

const DEEPEST = 20;
/** A run of this many bytes is looked into however long the credentials are, since lines may be wrapped short. */
const SHORT_LINE = 15;
/** Stands between two values. */
export const GAP = '\xff\xff';

interface Encoding {
  readonly name: 'base64' | 'hex';
  readonly alphabet: Alphabet;
  /** So many characters make so many bytes. */
  readonly characters: number;
  readonly bytes: number;
  /** These decode to bits that are all zero, and all one. */
  readonly zeros: string;
  readonly ones: string;
}

const ENCODINGS: readonly Encoding[] = [
  { name: 'base64', alphabet: alphabetOf(/[\w+/-]/), characters: 4, bytes: 3, zeros: 'A', ones: '/' },
  { name: 'hex', alphabet: alphabetOf(/[\da-f]/i), characters: 2, bytes: 1, zeros: '0', ones: 'f' },
];

/** What stands between the lines of one value, in any language: a line's end with no new key after it, or quotes. */
const BETWEEN_LINES = /^(?:(?!=)[^:\n]{0,40}\n\s*[^:\n]{0,40}|["']\s*[,+]?\s*b?["'])$/;
/** The same with no word in it, before a last line that is too short to be a run. */
const BEFORE_LAST_LINE = /^(?:(?:["', ]| \+)*\r?\n[\s"'#>]*(?:(?:\/\/|[-+]) +["']?|b["'])?|["']\s*,?\s*["'])/;

function lastLine(text: string, end: number, between: string | undefined, { alphabet }: Encoding): string {
  const gap =
    between !== undefined && text.startsWith(between, end)
      ? between
      : BEFORE_LAST_LINE.exec(text.slice(end, end + 200))?.[0];
  if (gap === undefined) return '';
  const start = end + gap.length;
  let stop = start;
  while (stop < text.length && stop - start < 2 * SHORT_LINE && alphabet[text.charCodeAt(stop)]) stop++;
  return text.slice(start, stop);
}

/** All the runs of a text as one, so that each alignment is decoded once. */
function joinRuns(text: string, encoding: Encoding, shortest: number, budget: Budget): string {
  const { alphabet, characters, bytes, zeros, ones } = encoding;
  let joined = '';
  let end = 0;
  let between: string | undefined;
  const close = () => {
    // Zeros complete a last byte without making it a letter, and ones make a gap.
    if (joined) joined += lastLine(text, end, between, encoding) + zeros.repeat(2);
    joined += ones.repeat(3 * characters - (joined.length % characters));
    between = undefined;
  };
  for (const [from, to] of runsIn(text, alphabet, Math.ceil((shortest * characters) / bytes))) {
    budget.spend(2 * MATCH_COST);
    const gap = joined && from - end <= 200 ? text.slice(end, from) : '';
    if (BETWEEN_LINES.test(gap)) between = gap;
    else close();
    joined += text.slice(from, (end = to));
  }
  if (joined) close();
  return joined;
}

/** With the zeros of UTF-16. */
const TEXT = alphabetOf(/[\0\t\n\r -~\x80-\xfd]/);
const ASCII = alphabetOf(/[\0\t\n\r -~]/);

/** Noise is seldom ASCII for long. Where it is, all the text around that is kept. */
function textIn(decoded: string, { length, ascii }: Least): string {
  let text = '';
  let end = 0;
  for (const [from, to] of ascii > 0 ? runsIn(decoded, ASCII, ascii) : runsIn(decoded, TEXT, length)) {
    if (to <= end) continue;
    let start = from;
    while (start > end && TEXT[decoded.charCodeAt(start - 1)]) start--;
    end = to;
    while (end < decoded.length && TEXT[decoded.charCodeAt(end)]) end++;
    text += GAP + decoded.slice(start, end);
  }
  return text && text + GAP;
}

export interface Layer {
  readonly raw: string;
  readonly unescaped: string;
}

/** The least of anything that is looked for: its length, and its longest stretch of ASCII. */
interface Least {
  readonly length: number;
  readonly ascii: number;
}

const longestAsciiIn = (text: string) => Math.max(...text.split(/[^\t\n\r -~]/).map(({ length }) => length));

export const leastOf = (sought: readonly string[]): Least => ({
  length: Math.max(3, Math.min(SHORT_LINE, ...sought.map(({ length }) => length))),
  ascii: Math.min(SHORT_LINE, ...sought.map(longestAsciiIn)),
});

interface Search {
  readonly least: Least;
  readonly budget: Budget;
}

function* layersInBytes(bytes: string, search: Search, depth: number): Generator<Layer> {
  if (depth > DEEPEST) throw new Unreadable(`it is encoded more than ${DEEPEST} layers deep`);
  search.budget.spend(bytes.length / 2);
  yield* layersInText(textIn(bytes, search.least), search, depth);
  for (const inner of unpackedIn(bytes, search.budget)) yield* layersInBytes(GAP + inner, search, depth + 1);
}

function* layersInText(raw: string, search: Search, depth: number): Generator<Layer> {
  if (raw === '') return;
  const { least, budget } = search;
  let unescaped = raw;
  for (unescaped of stagesOf(raw, budget)) {
    // Ignition may escape packed bytes, and unescaping keeps only what matters in text.
    for (const [url] of unescaped.includes('%1') ? unescaped.matchAll(/%1f%8b%08[^"\s\\\xff]*/gi) : []) {
      budget.spend(2 * MATCH_COST * url.length);
      yield* layersInBytes(decodeDataUrl(`data:,${url}`).toString('latin1'), search, depth + 1);
    }
  }
  yield { raw, unescaped };
  const mail = withoutQuotedPrintable(unescaped, budget);
  if (mail) yield* layersInBytes(mail, search, depth + 1);
  for (const encoding of ENCODINGS) {
    const joined = joinRuns(unescaped, encoding, least.length, budget);
    for (let shift = 0; joined && shift < encoding.characters; shift++) {
      yield* layersInBytes(
        Buffer.from(joined.slice(shift), encoding.name).toString('latin1'),
        search,
        depth + 1,
      );
    }
  }
}

/** Text that is all ASCII, as most is, stays as it is. */
export const asBytes = (text: string): string =>
  Buffer.byteLength(text) === text.length ? text : Buffer.from(text).toString('latin1');

/** Throws Unreadable past its bounds, or at what it cannot unpack. */
export const layersOf = (text: string, least: Least, budget: Budget): Generator<Layer> =>
  layersInText(asBytes(text), { least, budget }, 0);
