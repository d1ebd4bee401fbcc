import { hostname } from 'node:os';
import { pino, type Logger } from 'pino';

export type Log = Logger;

/** One JSON line each, on standard output. Written at once, so that a replica that is killed has lost none. */
export const createLog = (): Log =>
  pino(
    {
      base: { replica: process.env.POD_NAME ?? hostname() },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    pino.destination({ sync: true }),
  );
