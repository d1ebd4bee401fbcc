/** Parsers for the values of options. */
import { InvalidArgumentError } from 'commander';
import { isObjectName, parseRef, type Ref } from '../core/names.ts';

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

export function version(text: string): string {
  if (!/^v?\d+\.\d+(\.[\w.+-]+)?$/.test(text)) {
    throw new InvalidArgumentError('Give a version, such as 4.21 or 4.21.3.');
  }
  return text.replace(/^v/, '');
}

export const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

export function secretRef(text: string): Ref {
  const names = text.split('/');
  if (names.length !== 2 || !names.every(isObjectName)) {
    throw new InvalidArgumentError('Give NAMESPACE/NAME.');
  }
  return parseRef(text);
}

export function namespaceGlob(text: string, earlier: readonly string[] = []): string[] {
  if (!/^[a-z\d*-]{1,63}$/.test(text)) {
    throw new InvalidArgumentError('Give one namespace, in which * stands for any text, such as "team-*".');
  }
  return repeated(text, earlier);
}
