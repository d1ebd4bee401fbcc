import { mkdir, open, readFile, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { entriesIn, parseAuthFile, type Entries } from '../../core/credentials/auth-file.ts';
import type { Secret } from '../../core/objects.ts';
import { hasReplaced } from '../../features/rotation/rotation.ts';
import { fileError } from '../../input/files.ts';

export const stateFolder = (): string =>
  join(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'pullguard');

async function defaultPath(server: string): Promise<string> {
  await mkdir(stateFolder(), { recursive: true, mode: 0o700 });
  const time = new Date().toISOString().replace(/[-:]/g, '');
  return join(stateFolder(), `${new URL(server).hostname.replace(/[^\w.-]/g, '_')}-${time}.json`);
}

/** Only its owner may read it, it replaces no file, and it is on the disk before the secret is written. */
export async function saveBackup(
  content: Buffer,
  server: string,
  chosen?: string,
): Promise<{ path: string; isNew: boolean }> {
  // An earlier run may have saved it, and then failed to write.
  const saved = chosen === undefined ? undefined : await readFile(chosen).catch(() => undefined);
  if (chosen !== undefined && saved?.equals(content)) return { path: resolve(chosen), isNew: false };
  try {
    const path = chosen === undefined ? await defaultPath(server) : resolve(chosen);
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

/** An older one is of some earlier rotation, and says nothing of what this one is to retire. */
const RECENT_MS = 24 * 3_600_000;

/** What an earlier run of the same command saved before it wrote the stored content, if it did. */
export async function earlierBackup(path: string | undefined, stored: Secret): Promise<Entries | undefined> {
  const found = path === undefined ? undefined : await stat(path).catch(() => undefined);
  if (path === undefined || !found?.isFile() || Date.now() - found.mtimeMs > RECENT_MS) return undefined;
  const content = await readFile(path);
  return hasReplaced(stored, content) ? entriesIn(parseAuthFile(content.toString())) : undefined;
}
