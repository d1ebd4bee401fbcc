import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { Unreadable } from '../core/fact.ts';

export type LineReader = (line: string) => void;

/** Far above the largest object, or an audit line that names five thousand dependents. */
const LONGEST_LINE = 16 * 1024 * 1024;

/** Not node:readline, which sets no limit on a line, and whose iterator takes 32 KiB for each stream. */
export async function readLines(
  name: string,
  chunks: AsyncIterable<Buffer>,
  onLine: LineReader,
): Promise<void> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let rest = '';
  const take = (chunk: Buffer) => {
    decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? 'utf-8');
    const lines = decoder.decode(chunk, { stream: true }).split('\n');
    lines[0] = rest + (lines[0] ?? '');
    rest = lines.pop() ?? '';
    if (rest.length > LONGEST_LINE) {
      throw new Unreadable(`${name}: it has a line longer than 16 MiB, so it is not a log`);
    }
    for (const line of lines) onLine(line);
  };
  for await (const chunk of chunks) take(chunk);
  if (rest) onLine(rest);
}
