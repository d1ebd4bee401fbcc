/** Reads YAML or JSON as people save it. No error quotes the text, which may be a secret. */
import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, type Document } from 'yaml';
import { isRecord, nestsDeeperThan } from '../core/json.ts';

const MOST_BYTES = 64 * 1024 * 1024;
const DEEPEST = 200;
const TOO_DEEP = `it is nested deeper than ${DEEPEST} levels`;

const FILE_ERRORS = new Map([
  ['ENOENT', 'no such file or folder'],
  ['EACCES', 'permission denied'],
  ['EISDIR', 'it is a folder'],
]);

export const displayName = (path: string): string => (path === '-' ? '(standard input)' : path);

export const fileError = (path: string, cause: unknown): Error => {
  const { code = 'it cannot be read' } = cause as { code?: string };
  return new Error(`${displayName(path)}: ${FILE_ERRORS.get(code) ?? code}`, { cause });
};

export async function* readBytes(path: string): AsyncGenerator<Buffer> {
  try {
    yield* path === '-' ? process.stdin : createReadStream(path);
  } catch (error) {
    throw fileError(path, error);
  }
}

/** UTF-8, or whatever a byte-order mark says. */
export async function readText(path: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readBytes(path)) {
    if ((size += chunk.length) > MOST_BYTES) {
      throw new Error(`${displayName(path)}: it is larger than 64 MiB`);
    }
    chunks.push(chunk);
  }
  const text = legacyHookDecode(Buffer.concat(chunks), 'utf-8');
  if (text.includes('\0')) {
    throw new Error(
      `${displayName(path)}: it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark`,
    );
  }
  return text;
}

export type Path = readonly (string | number)[];

export interface ParsedDocument {
  /** Without nulls, which Kubernetes and Helm both read as absent. */
  readonly value: unknown;
  /** The line of a field, or of the nearest one around it. */
  readonly lineOf: (path: Path) => number;
}

const CAUSES = new Map([
  ['TAB_AS_INDENT', 'a tab is used to indent'],
  ['BAD_INDENT', 'wrong indentation, or a bracket that is not closed'],
  ['MISSING_CHAR', 'a quote, bracket, comma or colon is missing'],
  ['BLOCK_AS_IMPLICIT_KEY', 'wrong indentation, or a value with ": " that needs quotes'],
  ['MULTILINE_IMPLICIT_KEY', 'a colon is missing, or the indentation is wrong'],
  ['RESOURCE_EXHAUSTION', TOO_DEEP],
]);

function withoutNulls(value: unknown, depth = 0): unknown {
  if (depth > DEEPEST) throw new RangeError();
  if (Array.isArray(value)) return value.map((item) => withoutNulls(item, depth + 1));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, member]) =>
      member === null ? [] : [[key, withoutNulls(member, depth + 1)]],
    ),
  );
}

function offsetOf(document: Document.Parsed, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.findLast(({ key }) => isScalar(key) && key.value === step)
      : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    if (isNode(start) && start.range) offset = start.range[0];
  }
  return offset;
}

/** What kubectl takes and this parser does not: a lone CR, and JSON objects one after another, as jq prints them. */
function asYaml(text: string): string {
  const lines = text.replace(/\r(?!\n)/g, '\n');
  return /^\s*\{/.test(lines) ? lines.replace(/(\}\s*\n)(?=\{)/g, '$1--- ') : lines;
}

export function parseDocuments(text: string, name: string): ParsedDocument[] {
  if (/^\s*[[{]/.test(text) && nestsDeeperThan(DEEPEST, text)) throw new Error(`${name}: ${TOO_DEEP}`);
  const lineCounter = new LineCounter();
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  const options = {
    lineCounter,
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'silent',
  } as const;
  return parseAllDocuments(asYaml(text), options).flatMap((document) => {
    const broken = (offset: number, cause: string) =>
      new Error(`${name}:${lineAt(offset)}: not valid YAML or JSON: ${cause}`);
    const [error] = document.errors;
    if (error) {
      throw broken(error.pos[0], CAUSES.get(error.code) ?? error.code.toLowerCase().replaceAll('_', ' '));
    }
    let value: unknown;
    try {
      value = withoutNulls(document.toJS());
    } catch (thrown) {
      const tooDeep = String(thrown).startsWith('RangeError');
      throw broken(document.range[0], tooDeep ? TOO_DEEP : 'an alias has no anchor, or expands too far');
    }
    return value === null ? [] : [{ value, lineOf: (path: Path) => lineAt(offsetOf(document, path)) }];
  });
}
