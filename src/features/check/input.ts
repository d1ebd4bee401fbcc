/** Reads the files and folders that `check` is given. */
import { basename, dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { FORMATS } from '../../core/credentials/auth-file.ts';
import { isRecord, toBase64 } from '../../core/encoding.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import type { Place } from '../../core/fixes/fix.ts';
import { groupBy } from '../../core/group-by.ts';
import { InvalidYaml, parseDocuments, type ParsedDocument } from '../../core/yaml/parse.ts';
import {
  InvalidObject,
  isOfNoUse,
  nameOfManifest,
  toManifest,
  type Manifest,
  type Question,
} from './manifests.ts';
import { isTemplate } from './placeholders.ts';
import { isInstallConfig, secretManifest, skim, unwrap, type Candidate } from './unwrap.ts';

export interface InputFile {
  readonly path: string;
  /** As it is shown. */
  readonly name: string;
  /** The folder in which it was found. Undefined if the command line names the file itself. */
  readonly folder?: string;
  /** Standard input or a pipe, which no fix can mend. */
  readonly isStream?: boolean;
  readonly read: () => Promise<string>;
}

/** Something that was not judged, and where it is, if it is in a file. */
export interface Note {
  readonly file?: string;
  readonly line?: number;
  readonly message: string;
}

interface Input {
  /** What is to be judged. */
  readonly manifests: readonly Manifest[];
  /** What the rules may look up. Of two with one name, the later counts. */
  readonly facts: readonly Manifest[];
  /** The files in folders that could not be read. */
  readonly skipped: readonly Note[];
}

interface FileContent {
  readonly candidates: readonly Candidate[];
  readonly skipped?: Omit<Note, 'file'>;
  readonly isEmpty?: boolean;
  readonly isAuthFile?: boolean;
  /** The files that a kustomization uses as patches. */
  readonly patches?: readonly string[];
}

type ReadFile = InputFile & Omit<FileContent, 'candidates'> & { manifests: Manifest[] };

const hasKind = ({ value }: ParsedDocument) => isRecord(value) && typeof value.kind === 'string';

const isKustomization = (path: string) => /^kustomization\.ya?ml$/i.test(basename(path));

/** Keeps only what can be of use, so that memory does not follow the number of other objects. */
function parseFile(text: string, { path, name }: InputFile, question: Question) {
  let dropped = 0;
  const unwanted = (value: Record<string, unknown>) => {
    const drops = isOfNoUse(value, question);
    if (drops) dropped++;
    return drops;
  };
  const documents = parseDocuments(text, name, isKustomization(path) ? undefined : unwanted);
  const [first] = documents;
  const count = documents.length + dropped;
  const isAuthFile =
    count === 1 && first && isRecord(first.value) && 'auths' in first.value && !hasKind(first);
  return { documents, isEmpty: count === 0, authFile: isAuthFile ? first : undefined };
}

/** A file that was asked for by name must be readable, and something that we know. */
async function readNamedFile(file: InputFile, question: Question): Promise<FileContent> {
  const [{ name }, { source }] = [file, question];
  const text = await file.read();
  const { documents, isEmpty, authFile } = parseFile(text, file, question);
  if (authFile) {
    if (!source) {
      throw new Error(`${name}: it is an auth file, but the values set no pullSecret.source`);
    }
    const value = secretManifest(source, { data: { [FORMATS.dockerconfigjson.key]: toBase64(text) } });
    return { candidates: [{ value, lineOf: () => authFile.lineOf([]) }], isAuthFile: true };
  }
  const unknown = documents.find((document) => !hasKind(document) && !isInstallConfig(document.value));
  if (unknown) {
    throw new Error(
      `${name}:${unknown.lineOf([])}: neither a manifest (it has no "kind") nor an auth file (it has no "auths")`,
    );
  }
  return { candidates: documents.flatMap(unwrap), isEmpty };
}

function patchesIn(path: string, kustomization: unknown): string[] {
  if (!isKustomization(path) || !isRecord(kustomization)) return [];
  return [kustomization.patches, kustomization.patchesStrategicMerge]
    .flat()
    .map((patch) => (isRecord(patch) ? patch.path : patch))
    .flatMap((patch) => (typeof patch === 'string' ? resolve(dirname(path), patch) : []));
}

/** A folder holds all sorts of files, and none of them keeps the others from being judged. */
async function readFoundFile(file: InputFile, question: Question): Promise<FileContent> {
  const { path, read } = file;
  const text = await tryRead(read());
  if (text instanceof Unreadable) {
    return { candidates: [], skipped: { message: text.message.replace(`${path}: `, '') } };
  }
  let parsed;
  try {
    parsed = parseFile(text, file, question);
  } catch (error) {
    if (!(error instanceof InvalidYaml)) throw error;
    const { line, reason } = error;
    return isTemplate(text)
      ? {
          candidates: skim(text, new Unreadable('its file is a template')),
          skipped: { line, message: 'it is a template' },
        }
      : { candidates: skim(text, new InvalidObject(reason, line)), skipped: { line, message: reason } };
  }
  const { documents, isEmpty, authFile } = parsed;
  // In YAML, `auths` is some other program's setting.
  if (authFile && text.trimStart().startsWith('{')) {
    const message = 'it is an auth file; name it on the command line to judge it as the global pull secret';
    return { candidates: [], skipped: { message } };
  }
  return {
    candidates: documents.flatMap(unwrap),
    isEmpty,
    patches: patchesIn(path, documents[0]?.value),
  };
}

/** One folder may hold the overlays of several clusters. The order of its files does not say which of them counts. */
function conflictsAmong(manifests: readonly Manifest[]): Manifest[] {
  return [...groupBy(manifests, nameOfManifest)].flatMap(([name, [first, ...others]]) => {
    const other = others.find(
      ({ file, object }) => file !== first.file && !isDeepStrictEqual(object, first.object),
    );
    if (!other) return [];
    return {
      ...first,
      unreadable: new Unreadable(`${name} is defined differently in ${first.file} and ${other.file}`),
    };
  });
}

export async function readInput(given: readonly InputFile[], question: Question): Promise<Input> {
  const files: ReadFile[] = [];
  for (const file of given) {
    const { candidates, ...content } = await (file.folder === undefined
      ? readNamedFile(file, question)
      : readFoundFile(file, question));
    const place: Place =
      content.isAuthFile && file.isStream
        ? { in: 'request' }
        : { in: content.isAuthFile ? 'auth file' : 'manifest', file: file.name };
    const manifests = candidates.flatMap(
      (candidate) => toManifest(candidate, { file: file.name, place }, question.namespace) ?? [],
    );
    files.push({ ...file, ...content, manifests });
  }
  // Most likely a command before ours in the pipeline failed, and that must not pass for clean.
  if (files.every(({ isEmpty }) => isEmpty)) {
    throw new Error(
      `${[...new Set(files.map(({ folder, name }) => folder ?? name))].join(', ')}: it is empty, so there is nothing to check`,
    );
  }

  const patches = new Set(files.flatMap((file) => file.patches ?? []));
  const unreadable = new Unreadable('it is a Kustomize patch; check the output of kustomize build');
  for (const file of files.filter(({ path }) => patches.has(resolve(path)))) {
    file.manifests = file.manifests.map((manifest) => ({ ...manifest, unreadable }));
  }

  const manifestsOf = (some: readonly ReadFile[]) => some.flatMap(({ manifests }) => manifests);
  const byArgument = groupBy(files, ({ path, folder }) => folder ?? path);
  return {
    manifests: manifestsOf(files),
    facts: [
      ...[...byArgument.values()]
        .map(manifestsOf)
        .flatMap((manifests) => [...manifests, ...conflictsAmong(manifests)]),
      // A proposed secret replaces the one in the manifests, wherever it stands on the command line.
      ...manifestsOf(files.filter(({ isAuthFile }) => isAuthFile)),
    ],
    skipped: files.flatMap(({ path, skipped }) => (skipped ? { file: path, ...skipped } : [])),
  };
}
