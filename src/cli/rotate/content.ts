/** From the command's arguments to the bytes that would be stored. */
import { stat } from 'node:fs/promises';
import { contentOf, entriesIn, layoutOf, parseAuthFile } from '../../core/credentials/auth-file.ts';
import { fromBase64, toBase64 } from '../../core/encoding.ts';
import type { Place } from '../../core/fixes/fix.ts';
import type { Secret } from '../../core/objects.ts';
import { BadFile, mergeAuthFiles } from '../../features/rotation/merge.ts';
import { readAuthFile } from '../../input/auth-file.ts';
import { decodeText, displayName } from '../../input/files.ts';

export interface ContentOptions {
  readonly remove?: readonly string[];
  readonly replace?: boolean;
  readonly replacing?: string;
  readonly restoreCopies?: string;
}

export interface NewFile {
  readonly path?: string;
  readonly bytes?: Buffer;
  /** Where a fix for the new content is made. */
  readonly place: Place;
}

export async function readNewFile(
  file: string | undefined,
  { remove = [], replace, replacing, restoreCopies }: ContentOptions,
): Promise<NewFile> {
  if (replace && remove.length > 0) {
    throw new Error('--replace writes a whole file, so it cannot go with --remove');
  }
  if (file === undefined && (remove.length > 0 || replacing || (restoreCopies && !replace))) {
    return { place: { in: 'rotation' } };
  }
  if (file === undefined && process.stdin.isTTY) throw new Error('give an auth file, or a key to --remove');

  const path = file ?? '-';
  const { bytes, isBare } = await readAuthFile(path);
  const isFile = isBare && path !== '-' && (await stat(path)).isFile();
  if (replace) return { path, bytes, place: isFile ? { in: 'auth file', file: path } : { in: 'request' } };
  // A fix that edits the file needs jq to read it, and must not add a key that is being removed.
  const isEditable = isFile && remove.length === 0 && /^\s*\{\s*"auths"/.test(bytes.toString());
  return { path, bytes, place: { in: 'rotation', file: isEditable ? path : undefined } };
}

/** In base64, as the API takes it. */
export function newContent(
  stored: Secret,
  { path, bytes }: NewFile,
  { remove = [], replace }: ContentOptions,
): string {
  if (replace && bytes) return bytes.toString('base64');
  const old = contentOf(stored) ?? '';
  if (!bytes && remove.length === 0) return old;
  const incoming = path === undefined || !bytes ? undefined : decodeText(path, bytes);
  try {
    const merged = mergeAuthFiles(fromBase64(old), incoming, remove, layoutOf(stored));
    return merged === fromBase64(old) ? old : toBase64(merged);
  } catch (cause) {
    if (cause instanceof BadFile) throw new Error(`${displayName(path ?? '')}: ${cause.message}`, { cause });
    throw cause;
  }
}

/** The keys of a file that is to be merged in. */
export function keysGiven({ path, bytes }: NewFile, { replace }: ContentOptions): Set<string> {
  const isMerged = path !== undefined && bytes !== undefined && !replace;
  return new Set(isMerged ? entriesIn(parseAuthFile(decodeText(path, bytes))).keys() : []);
}
