/** Turns files into the objects that the API server would store. */
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { glob } from 'tinyglobby';
import * as resources from '../../runtime/resources.ts';
import { FORMATS } from '../../core/credentials/auth-file.ts';
import { decodeBase64 } from '../../core/credentials/go-decoding.ts';
import { tryParse, Unreadable } from '../../core/fact.ts';
import { isRecord, toBase64 } from '../../core/json.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import { displayName, fileError, readText } from '../../input/documents.ts';
import type { Path } from '../../input/positions.ts';
import { parseObject } from '../../input/schemas.ts';
import { parseDocuments } from '../../input/yaml.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Progress } from '../terminal.ts';

export interface Manifest {
  readonly resource: resources.Resource;
  readonly object: KubeObject;
  readonly file: string;
  readonly lineOf: (path: Path) => number;
}

async function filesIn(path: string): Promise<string[]> {
  const isFolder =
    path !== '-' &&
    (await stat(path).catch((error: unknown) => Promise.reject(fileError(path, error)))).isDirectory();
  if (!isFolder) return [path];
  const found = await glob('**/*.{yaml,yml,json}', {
    cwd: path,
    caseSensitiveMatch: false,
    ignore: ['**/node_modules/**'],
  });
  if (found.length === 0) throw new Error(`${path}: it holds no .yaml, .yml or .json file`);
  return found.sort().map((file) => join(path, file));
}

/** As the API server does on a write. Returns what is wrong, if anything is. */
function foldStringData(secret: Record<string, unknown>): string | undefined {
  const { data = {}, stringData = {} } = secret;
  if (!isRecord(data) || !isRecord(stringData)) return 'data and stringData must be mappings';
  const folded = new Map<string, string>();
  for (const [key, value] of Object.entries(data)) {
    const bytes = typeof value === 'string' ? decodeBase64(value) : undefined;
    if (!bytes) return `data.${key} is not base64`;
    folded.set(key, bytes.toString('base64'));
  }
  for (const [key, value] of Object.entries(stringData)) {
    if (typeof value !== 'string') return `stringData.${key} must be a string, so it needs quotes`;
    folded.set(key, toBase64(value));
  }
  secret.data = Object.fromEntries(folded);
  return undefined;
}

const asPullSecret = (text: string) => ({
  metadata: GLOBAL_SECRET,
  type: FORMATS.dockerconfigjson.type,
  data: { [FORMATS.dockerconfigjson.key]: toBase64(text) },
});

function manifestsIn(
  value: unknown,
  file: string,
  lineOf: Manifest['lineOf'],
  namespace?: string,
): Manifest[] {
  // A SOPS file is as good as kept out of git.
  if (!isRecord(value) || typeof value.kind !== 'string' || 'sops' in value) return [];
  const { kind, items, apiVersion, metadata } = value;
  // As for kubectl, whatever has items is a list.
  if (Array.isArray(items)) {
    // The API leaves the kind out of the items of a SecretList.
    const typed = (item: unknown) =>
      isRecord(item) ? { apiVersion, kind: kind.replace(/List$/, ''), ...item } : item;
    return items.flatMap((item, index) =>
      manifestsIn(typed(item), file, (path) => lineOf(['items', index, ...path]), namespace),
    );
  }
  const broken = (reason: string) => new Error(`${file}:${lineOf([])}: not a valid ${kind}: ${reason}`);
  const ofKind = resources.RESOURCES.find(
    (resource) => resource.kind.toLowerCase() === kind.trim().toLowerCase(),
  );
  if (ofKind && typeof apiVersion !== 'string') throw broken('it has no apiVersion');
  if (!ofKind || String(apiVersion).replace(/\/?[^/]*$/, '') !== ofKind.group) return [];
  if (kind !== ofKind.kind) throw broken(`the kind is spelt ${ofKind.kind}`);

  if (isRecord(metadata)) {
    metadata.name ??= metadata.generateName;
    metadata.namespace = ofKind.namespaced ? (metadata.namespace ?? namespace) : undefined;
  }
  const flaw = ofKind === resources.secrets ? foldStringData(value) : undefined;
  if (flaw) throw broken(flaw);
  const object = tryParse(() => parseObject(ofKind, value));
  if (object instanceof Unreadable) throw broken(object.message);
  return [{ resource: ofKind, object, file, lineOf }];
}

/** Undefined if the file holds no document at all. */
async function readFile(path: string, named: boolean, namespace?: string): Promise<Manifest[] | undefined> {
  const file = displayName(path);
  const text = await readText(path);
  const documents = parseDocuments(text, file);
  const [first] = documents;
  if (!first) return undefined;
  if (documents.length === 1 && isRecord(first.value) && 'auths' in first.value && !('kind' in first.value)) {
    return [
      { resource: resources.secrets, object: asPullSecret(text), file, lineOf: () => first.lineOf([]) },
    ];
  }
  // A folder may hold other YAML, such as values. A file that was asked for by name must be something we know.
  const stranger = named
    ? documents.find(({ value }) => !isRecord(value) || typeof value.kind !== 'string')
    : undefined;
  if (stranger) {
    throw new Error(
      `${file}:${stranger.lineOf([])}: neither a manifest (it has no "kind") nor an auth file (it has no "auths")`,
    );
  }
  return documents.flatMap(({ value, lineOf }) => manifestsIn(value, file, lineOf, namespace));
}

export async function readManifests(
  paths: readonly string[],
  namespace: string | undefined,
  progress: Progress,
): Promise<Manifest[]> {
  const files = [...new Set((await Promise.all(paths.map(filesIn))).flat())];
  const named = new Set(paths);
  const read = await mapLimited(files, (path) => {
    progress(`Reading ${displayName(path)}`);
    return readFile(path, named.has(path), namespace);
  });
  // Most likely a command before ours in the pipeline failed, and that must not pass for clean.
  if (!read.some(Boolean)) {
    throw new Error(`${paths.map(displayName).join(', ')}: it is empty, so there is nothing to check`);
  }
  return read.flatMap((manifests) => manifests ?? []);
}
