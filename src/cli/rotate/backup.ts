import { mkdir, open, readFile, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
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

/** Whether an earlier run of the same command may have saved this file. */
export async function isRecentBackup(path: string): Promise<boolean> {
  const found = await stat(path).catch(() => undefined);
  return found !== undefined && found.size > 0 && Date.now() - found.mtimeMs < RECENT_MS;
}
