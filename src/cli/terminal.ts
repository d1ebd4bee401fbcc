import { isatty } from 'node:tty';
import picocolors from 'picocolors';
import { denies, explain, type Finding } from '../core/findings.ts';
import { printable } from '../core/text.ts';

export interface OutputChoice {
  readonly output: 'text' | 'json';
}

/** picocolors on its own would also colour a pipe when CI is set. */
export const colour = picocolors.createColors(isatty(process.stdout.fd) && picocolors.isColorSupported);

export function printLines(lines: readonly string[]): void {
  process.stdout.write(lines.map((line) => `${line}\n`).join(''));
}

/** For what a person should see while standard output holds JSON. */
export function printToStderr(lines: readonly string[]): void {
  process.stderr.write(lines.map((line) => `${line}\n`).join(''));
}

/** JSON escapes only some of what a terminal acts on. */
export const printJson = (value: unknown): void =>
  printLines(JSON.stringify(value, null, 2).split('\n').map(printable));

export function findingLines(found: Finding, prefix = ''): string[] {
  const [first = '', ...fixes] = explain(found);
  const severity = denies(found) ? colour.red('denied') : colour.yellow('warning');
  return [`${printable(prefix)}${severity} ${first}`, ...fixes.map((fix) => colour.dim(`  ${fix}`))];
}

/** Says what is being done now. */
export type Progress = (text: string) => void;

const QUIET_MS = 300;

/** Shows a line while work is slow, on a terminal only. */
export async function withProgress<T>(work: (progress: Progress) => Promise<T>): Promise<T> {
  if (!process.stderr.isTTY) return work(() => undefined);
  let latest = '';
  const timer = setInterval(() => process.stderr.write(`\r\x1b[K${printable(latest)}...`), QUIET_MS);
  try {
    return await work((text) => (latest = text));
  } finally {
    clearInterval(timer);
    process.stderr.write('\r\x1b[K');
  }
}
