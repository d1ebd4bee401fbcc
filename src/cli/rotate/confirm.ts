import { openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ReadStream } from 'node:tty';
import { write } from '../terminal.ts';

const NOBODY = 'nothing was written, since there is nobody to ask; pass --yes';

function openTerminal(): ReadStream {
  try {
    return new ReadStream(openSync('/dev/tty', 'r'));
  } catch (cause) {
    throw new Error(NOBODY, { cause });
  }
}

/** Asks on the terminal itself if standard input has already carried the file. */
export async function confirm(question: string, stdinIsUsed: boolean): Promise<boolean> {
  const input = stdinIsUsed ? openTerminal() : process.stdin;
  write(`${question} [y/N] `, process.stderr);
  try {
    for await (const line of createInterface({ input })) return /^y(es)?$/i.test(line.trim());
    throw new Error(NOBODY);
  } finally {
    input.destroy();
  }
}
