/** What the commands' definitions share. */
import { InvalidArgumentError, Option } from 'commander';
import { EXIT, type Answer } from './exit.ts';

const UNITS = new Map([
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
  ['d', 86_400_000],
]);

function durationMs(text: string): number | undefined {
  if (!/^(\d+(\.\d+)?[smhd])+$/.test(text)) return undefined;
  return [...text.matchAll(/([\d.]+)(\w)/g)].reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (UNITS.get(unit) ?? 0),
    0,
  );
}

export function duration(text: string): number {
  const ms = durationMs(text);
  if (!ms) throw new InvalidArgumentError('Give a duration, such as 10s.');
  return ms;
}

export function time(text: string): number {
  const ago = durationMs(text);
  const at = ago === undefined ? (/^\d{4}-/.test(text) ? Date.parse(text) : NaN) : Date.now() - ago;
  if (Number.isNaN(at)) {
    throw new InvalidArgumentError('Give a duration, such as 2h, or a time, such as 2026-05-01T09:00:00Z.');
  }
  return at;
}

export function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a port number.');
  return Number(text);
}

export const outputOption = (...more: string[]): Option =>
  new Option('-o, --output <format>', 'the output format').choices(['text', 'json', ...more]).default('text');

export const valuesOption = (): Option =>
  new Option(
    '--values <file>',
    "the chart's values (default: the installed ones, or else the chart's defaults)",
  );

export const installationOption = (): Option =>
  new Option('-n, --namespace <name>', 'where pullguard is installed (default: where its webhook points)');

export const verifyOption = (): Option =>
  new Option(
    '--verify',
    'ask the registries whether the credentials work; nothing is sent to them without it',
  );

export const registryCaOption = (): Option =>
  new Option('--registry-ca <file>', 'when verifying, a CA bundle to trust beside the usual ones');

export const timeoutOption = (): Option =>
  new Option(
    '--timeout <duration>',
    'when verifying, the time allowed for each credential (default: 10s)',
  ).argParser(duration);

/** The end of a command's --help. */
export const usage = (examples: readonly string[], exits: Partial<Record<Answer, string>>): string =>
  [
    '',
    'Examples:',
    ...examples.map((line) => `  ${line}`),
    '',
    'Exit status:',
    ...Object.entries(exits).map(([answer, meaning]) => `  ${EXIT[answer as Answer]}  ${meaning}`),
  ].join('\n');

export function exitWith(answer: Answer): void {
  process.exitCode = EXIT[answer];
}
