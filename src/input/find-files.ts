/** Which files the paths on the command line stand for. */
import { stat } from 'node:fs/promises';
import { join, normalize } from 'node:path';
import picomatch from 'picomatch';
import { glob } from 'tinyglobby';
import type { InputFile } from '../features/check/input.ts';
import { displayName, fileError, readText } from './files.ts';

/** A glob matches a file, or a folder above it: from the start of the path, or anywhere inside a searched folder. */
function exclusion(globs: readonly string[]): (path: string, withinFolder: string) => boolean {
  const anchored = globs
    .map((each) => normalize(each).replace(/\/$/, ''))
    .flatMap((each) => [each, `${each}/**`]);
  const matchesPath = picomatch(anchored, { dot: true });
  const matchesWithin = picomatch(
    anchored.map((each) => `**/${each}`),
    { dot: true },
  );
  return (path, withinFolder) => matchesPath(path) || matchesWithin(withinFolder);
}

async function search(folder: string): Promise<string[]> {
  const found = await glob('**/*.{yaml,yml,json}', {
    cwd: folder,
    caseSensitiveMatch: false,
    ignore: ['**/node_modules/**'],
  });
  if (found.length === 0) throw new Error(`${folder}: it holds no .yaml, .yml or .json file`);
  return found.sort();
}

/** In the order of the command line, each file once. */
export async function findFiles(paths: readonly string[], exclude: readonly string[]): Promise<InputFile[]> {
  const isExcluded = exclusion(exclude);
  const files = new Map<string, InputFile>();
  const fileAt = (path: string, more: Partial<InputFile>) => ({
    path,
    name: displayName(path),
    read: () => readText(path),
    ...more,
  });
  for (const path of paths) {
    const stats =
      path === '-'
        ? undefined
        : await stat(path).catch((error: unknown) => Promise.reject(fileError(path, error)));
    if (stats?.isDirectory()) {
      for (const name of await search(path)) {
        const found = join(path, name);
        if (!files.has(found) && !isExcluded(found, name)) files.set(found, fileAt(found, { folder: path }));
      }
    } else if (path === '-' || !isExcluded(normalize(path), normalize(path))) {
      files.set(normalize(path), fileAt(path, { isStream: !stats?.isFile() }));
    }
  }
  if (files.size === 0) throw new Error('--exclude leaves no file to check');
  return [...files.values()];
}
