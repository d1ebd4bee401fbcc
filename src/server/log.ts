import { hostname } from 'node:os';
import { pino, type Logger } from 'pino';
import { printable } from '../core/text.ts';

export type Log = Logger;

/** One JSON line each, on standard output. Written at once, so that a replica that is killed has lost none. */
export function createLog(): Log {
  const log = pino(
    {
      base: { replica: process.env.POD_NAME ?? hostname() },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
      // JSON escapes only some of what a terminal acts on.
      hooks: { streamWrite: (line) => `${printable(line.slice(0, -1))}\n` },
    },
    pino.destination({ sync: true }),
  );
  process.once('uncaughtExceptionMonitor', ({ stack }) => log.fatal({ stack }, 'Crashed'));
  return log;
}
