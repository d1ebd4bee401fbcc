/** All that a command prints goes through here, where text is made printable, coloured and fitted to the terminal. */
import { styleText } from 'node:util';
import type { Answer, Conclusion } from '../core/answer.ts';
import { printable, printableLines, shorten } from '../core/text.ts';

export type Colour = 'red' | 'yellow' | 'green' | 'magenta' | 'bold' | 'dim';
type Span = string | { readonly text: string; readonly colour: Colour };

export type Line =
  | string
  | {
      /** The text wraps beside it. */
      readonly label?: readonly Span[];
      readonly text: readonly Span[];
      /** Follows the text. It is there to be copied, so it is never wrapped. */
      readonly command?: string;
    };

export interface OutputChoice {
  readonly output: 'text' | 'json' | 'sarif';
}

/** It takes a tenth of a command's start to load, and a pipe has no use for it. */
const wrapAnsi =
  process.stdout.isTTY || process.stderr.isTTY ? (await import('wrap-ansi')).default : undefined;
/** With less room than this beside a label, the text wraps under it. */
const NARROWEST = 20;

/** Asked once, since asking for each line would take a tenth of a long `audit`. */
const hasColour = styleText('red', 'text') !== 'text';

function paint(span: Span): string {
  if (typeof span === 'string') return printable(span);
  return hasColour ? styleText(span.colour, printable(span.text)) : printable(span.text);
}

export const tint = (colour: Colour, text: string): Span => ({ colour, text });

export const labelled = (label: string, text: string): Line => ({ label: [label], text: [text] });

/** A pipe has no width, so that each row there is one line. */
export function render(line: Line, stream: NodeJS.WriteStream = process.stdout): string {
  const { columns } = stream;
  const { label = [], text, command = '' } = typeof line === 'string' ? { text: [line] } : line;
  const [head, body] = [label.map(paint).join(''), text.map(paint).join('')];
  if (!columns || !wrapAnsi) return head + body + printable(command);

  const indent = label.reduce((sum, span) => sum + (typeof span === 'string' ? span : span.text).length, 0);
  if (columns - indent < NARROWEST && indent > 0) {
    return render({ text: [...label, ...text], command }, stream);
  }
  const wrapped = body ? wrapAnsi(body, columns - indent, { hard: true }).split('\n') : [];
  return head + [...wrapped, ...(command ? [printable(command)] : [])].join(`\n${' '.repeat(indent)}`);
}

const QUIET_MS = 300;
let showing: NodeJS.Timeout | undefined;
let doing = '';

/** Says what is being done, on a terminal and if it is slow, until the next thing is printed. */
export function progress(text: string): void {
  doing = text;
  if (!process.stderr.isTTY) return;
  const show = () =>
    process.stderr.write(`\r\x1b[K${shorten(printable(doing), (process.stderr.columns || 80) - 4)}...`);
  showing ??= setInterval(show, QUIET_MS);
}

/** For text that is printable already. */
export function write(text: string, stream: NodeJS.WriteStream = process.stdout): void {
  if (text === '') return;
  if (showing) process.stderr.write('\r\x1b[K');
  clearInterval(showing);
  showing = undefined;
  stream.write(text);
}

export const print = (lines: readonly Line[], stream?: NodeJS.WriteStream): void =>
  write(lines.map((line) => `${render(line, stream)}\n`).join(''), stream);

export function warn(warnings: readonly string[]): void {
  for (const warning of warnings) print([labelled('Warning: ', warning)], process.stderr);
}

/** Where lines for a person go. Standard output may be taken by JSON. */
export const screenOf = ({ output }: OutputChoice): NodeJS.WriteStream =>
  output === 'text' ? process.stdout : process.stderr;

/** JSON escapes only some of what a terminal acts on. */
export const printJson = (value: unknown): void =>
  write(`${printableLines(JSON.stringify(value, null, 2))}\n`);

const ANSWER_COLOURS = { yes: 'green', no: 'red', 'cannot tell': 'yellow' } as const;

export const lastLine = ({ answer, reason }: Conclusion): Line => ({
  text: [tint(ANSWER_COLOURS[answer], reason)],
});

/** Ends a command. */
export function report(
  { output }: OutputChoice,
  conclusion: Conclusion,
  { lines, json }: { readonly lines: readonly Line[]; readonly json: object },
): Answer {
  if (output === 'text') print([...lines, lastLine(conclusion)]);
  else printJson({ ...conclusion, ...json });
  return conclusion.answer;
}
