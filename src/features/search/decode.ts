/**
 * Every text that is encoded inside another. Nothing is decoded because it looks right: whatever could be base64 or
 * hex is decoded at each alignment, and the wrong ones give noise that matches nothing. Text here is one byte a character.
 */
import { decodeDataUrl } from '../../core/encoding.ts';
import { Unreadable } from '../../core/fact.ts';
import { memoOfRecent } from '../../core/memo.ts';
import { MATCH_COST, type Budget } from './budget.ts';
import { stagesOf } from './unescape.ts';
import { unpackedIn } from './unpack.ts';

interface Encoding {
  readonly name: 'base64' | 'hex';
  /** How many characters make whole bytes. */
  readonly quantum: number;
  /** Decodes to bytes of 0xff, which keep one value from running into the next. */
  readonly filler: string;
  readonly runs: RegExp;
}

/** A run takes with it a shorter one on the next line, which is how wrapped text ends. */
const runsOf = (alphabet: string, shortest: number) =>
  new RegExp(
    `${alphabet}{${shortest}}${alphabet}*(?:\\s{1,200}${alphabet}{1,${shortest - 1}}(?!${alphabet}))?`,
    'g',
  );

/** `shortest` is in bytes. Past the cap, lines that are wrapped short would be passed over. */
const encodingsFor = memoOfRecent((bytes): Encoding[] => {
  const shortest = Math.max(3, Math.min(Number(bytes), 15));
  return [
    { name: 'base64', quantum: 4, filler: '/', runs: runsOf('[\\w+/-]', Math.ceil((shortest * 4) / 3)) },
    { name: 'hex', quantum: 2, filler: 'f', runs: runsOf('[\\da-fA-F]', Math.max(8, shortest * 2)) },
  ];
});

/** All the runs of a text as one, so that each alignment is decoded once. Those with only space between them are lines of one value. */
function joinRuns(text: string, { runs, filler, quantum }: Encoding, budget: Budget): string {
  let joined = '';
  let end = 0;
  for (const { 0: run, index } of text.matchAll(runs)) {
    budget.spend(MATCH_COST * 4);
    const isNextLine =
      end > 0 && index - end <= 200 && /^[\s"'#>,+]*\s[\s"'#>,+]*$/.test(text.slice(end, index));
    joined +=
      (isNextLine ? '' : filler.repeat(2 * quantum - (joined.length % quantum))) + run.replace(/\s+/, '');
    end = index + run.length;
  }
  return joined && joined + filler.repeat(quantum);
}

const DEEPEST = 20;

export interface Layer {
  readonly raw: string;
  readonly unescaped: string;
}

function* layersIn(
  raw: string,
  encodings: readonly Encoding[],
  budget: Budget,
  depth: number,
): Generator<Layer> {
  if (depth > DEEPEST) throw new Unreadable(`it is encoded more than ${DEEPEST} layers deep`);
  let unescaped = raw;
  for (unescaped of stagesOf(raw, budget)) {
    // Ignition may escape packed bytes, and unescaping keeps only what matters in text.
    for (const [url] of unescaped.matchAll(/%1f%8b%08[^"\s\\]*/gi)) {
      yield* layersIn(decodeDataUrl(`data:,${url}`).toString('latin1'), encodings, budget, depth + 1);
    }
  }
  yield { raw, unescaped };
  for (const encoding of encodings) {
    const joined = joinRuns(unescaped, encoding, budget);
    for (let shift = 0; joined && shift < encoding.quantum; shift++) {
      yield* layersIn(
        Buffer.from(joined.slice(shift), encoding.name).toString('latin1'),
        encodings,
        budget,
        depth + 1,
      );
    }
  }
  for (const inner of unpackedIn(raw, budget)) yield* layersIn(inner, encodings, budget, depth + 1);
}

export const asBytes = (text: string): string => Buffer.from(text).toString('latin1');

/** `shortest` is the length of the shortest thing that is looked for. Throws Unreadable past its bounds, or at what it cannot unpack. */
export const layersOf = (text: string, shortest: number, budget: Budget): Generator<Layer> =>
  layersIn(asBytes(text), encodingsFor(`${shortest}`), budget, 0);
