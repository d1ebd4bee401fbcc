/** Long runs of one class of character. A regular expression would look at every character, and this steps over most. */

export type Alphabet = Uint8Array;

export const alphabetOf = (pattern: RegExp): Alphabet =>
  Uint8Array.from({ length: 256 }, (_, code) => Number(pattern.test(String.fromCharCode(code))));

/** Each as its start and its end. */
export function* runsIn(text: string, alphabet: Alphabet, shortest: number): Generator<[number, number]> {
  let start = 0;
  while (start + shortest <= text.length) {
    let end = start + shortest;
    let first = end;
    while (first > start && alphabet[text.charCodeAt(first - 1)]) first--;
    if (first > start) {
      start = first;
      continue;
    }
    while (end < text.length && alphabet[text.charCodeAt(end)]) end++;
    yield [start, end];
    start = end + 1;
  }
}
