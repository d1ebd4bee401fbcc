/** Rows on one screen: what is wrong comes first, and long lists are cut short. `-o json` has everything. */
import { groupBy } from '../core/group-by.ts';
import { printable } from '../core/text.ts';
import type { Health, StatusRow } from '../runtime/status.ts';
import type { Answer } from './exit.ts';
import { colour, findingLines } from './terminal.ts';

const MOST_ROWS = 8;
const TITLE_WIDTH = 17;
const ORDER: Health[] = ['failing', 'unknown', 'note', 'ok'];
const PAINT = { ok: colour.green, note: colour.yellow, unknown: colour.yellow, failing: colour.red };

function rowLines({ health, state, name, detail, findings = [], fix }: StatusRow, title: string): string[] {
  const text = printable(detail ? `${name}: ${detail}` : name);
  const below = [
    ...findings.flatMap((found) => findingLines(found)),
    ...(fix ? [colour.dim(printable(`fix: ${fix}`))] : []),
  ];
  return [
    `${colour.bold(title.padEnd(TITLE_WIDTH))}${PAINT[health](state.padEnd(12))} ${text}`,
    ...below.map((line) => `    ${line}`),
  ];
}

export function sectionLines(title: string, rows: readonly StatusRow[], most = MOST_ROWS): string[] {
  const sorted = rows.toSorted((a, b) => ORDER.indexOf(a.health) - ORDER.indexOf(b.health));
  const lines = sorted.slice(0, most).flatMap((row, index) => rowLines(row, index === 0 ? title : ''));
  const rest = [...groupBy(sorted.slice(most), ({ state }) => state)].map(
    ([state, { length }]) => `${length} ${state}`,
  );
  return rest.length > 0 ? [...lines, `${''.padEnd(TITLE_WIDTH)}and ${rest.join(', ')}`] : lines;
}

const PAINT_ANSWER = { yes: colour.green, no: colour.red, 'cannot tell': colour.yellow };

export const answerLine = (answer: Answer, text: string): string => PAINT_ANSWER[answer](printable(text));
