/** Reads files and standard input as people save them. No error quotes the text, which may be a secret. */
import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { Unreadable } from '../core/fact.ts';
import { parseValues } from '../core/values/parse.ts';
import type { Settings } from '../core/values/settings.ts';

const FILE_ERRORS = new Map([
  ['ENOENT', 'no such file or folder'],
  ['EACCES', 'permission denied'],
  ['EISDIR', 'it is a folder'],
]);

export const displayName = (path: string): string => (path === '-' ? '(standard input)' : path);

export const fileError = (path: string, cause: unknown): Unreadable => {
  const { code = 'it cannot be read' } = cause as { code?: string };
  return new Unreadable(`${displayName(path)}: ${FILE_ERRORS.get(code) ?? code}`, { cause });
};

export async function* readBytes(path: string): AsyncGenerator<Buffer> {
  try {
    yield* path === '-' ? process.stdin : createReadStream(path);
  } catch (error) {
    throw fileError(path, error);
  }
}

export async function readWhole(path: string, mostMiB = 64): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readBytes(path)) {
    if ((size += chunk.length) > mostMiB * 1024 * 1024) {
      throw new Unreadable(`${displayName(path)}: it is larger than ${mostMiB} MiB`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export const readText = async (path: string): Promise<string> => decodeText(path, await readWhole(path));

/** UTF-8, or whatever a byte-order mark says. */
export function decodeText(path: string, bytes: Buffer): string {
  const text = legacyHookDecode(bytes, 'utf-8');
  if (text.includes('\0')) {
    throw new Unreadable(
      `${displayName(path)}: it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark`,
    );
  }
  return text;
}

export const readValues = async (path: string | undefined): Promise<Settings> =>
  path === undefined ? parseValues('', 'the defaults') : parseValues(await readText(path), displayName(path));
