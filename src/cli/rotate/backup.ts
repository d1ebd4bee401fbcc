import { mkdir, open, readFile, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { entriesIn, parseAuthFile, type Entries } from '../../core/credentials/auth-file.ts';
import { parseAs } from '../../core/encoding.ts';
import type { Secret } from '../../core/objects.ts';
import { CopiesBackup } from '../../features/rotation/edits.ts';
import { hasReplaced } from '../../features/rotation/store.ts';
import { decodeText, displayName, fileError, readWhole } from '../../input/files.ts';

export const stateFolder = (): string =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'pullguard');

const timestamp = () => new Date().toISOString().replace(/[-:]/g, '');

async function defaultPath(server: string, ending: string): Promise<string> {
  await mkdir(stateFolder(), { recursive: true, mode: 0o700 });
  return join(stateFolder(), `${new URL(server).hostname.replace(/[^\w.-]/g, '_')}-${timestamp()}${ending}`);
}

/** Only its owner may read it, it replaces no file, and it is on the disk before the secret is written. */
export async function saveBackup(
  content: Buffer,
  server: string,
  chosen?: string,
  ending = '.json',
): Promise<{ path: string; isNew: boolean }> {
  // An earlier run may have saved it, and then failed to write.
  const saved = chosen === undefined ? undefined : await readFile(chosen).catch(() => undefined);
  if (chosen !== undefined && saved?.equals(content)) return { path: resolve(chosen), isNew: false };
  try {
    const path = chosen === undefined ? await defaultPath(server, ending) : resolve(chosen);
    const file = await open(path, 'wx', 0o600);
    try {
      await file.writeFile(content);
      await file.sync();
    } finally {
      await file.close();
    }
    return { path, isNew: true };
  } catch (cause) {
    const { code, path = chosen ?? stateFolder() } = cause as NodeJS.ErrnoException;
    const why =
      code === 'EEXIST' ? `${path} exists, and is never overwritten` : fileError(path, cause).message;
    throw new Error(`nothing was written, since the old content could not be saved: ${why}`, { cause });
  }
}

/** Beside the secret's own backup. Each run has its own, since each changes other copies. */
export async function saveCopiesBackup(
  copies: CopiesBackup,
  server: string,
  beside?: string,
): Promise<string> {
  const chosen = beside && `${beside}-${timestamp()}.copies`;
  return (await saveBackup(Buffer.from(JSON.stringify(copies)), server, chosen, '.copies')).path;
}

export async function readCopiesBackup(path: string): Promise<CopiesBackup> {
  const copies = parseAs(CopiesBackup, decodeText(path, await readWhole(path, 256)));
  if (!copies) throw new Error(`${displayName(path)}: it is not a backup that --copies-in has saved`);
  return copies;
}

/** An older one is of some earlier rotation, and says nothing of what this one is to retire. */
const RECENT_MS = 24 * 3_600_000;

/** What an earlier run of the same command saved before it wrote the stored content, if it did. */
export async function earlierBackup(path: string | undefined, stored: Secret): Promise<Entries | undefined> {
  const found = path === undefined ? undefined : await stat(path).catch(() => undefined);
  if (path === undefined || !found?.isFile() || Date.now() - found.mtimeMs > RECENT_MS) return undefined;
  const entries = entriesIn(parseAuthFile(await readFile(path, 'utf8')));
  return hasReplaced(stored, entries) ? entries : undefined;
}
