/** YAML and JSON as `oc`, kubectl and Helm read them. No error quotes the text, which may be a secret. */
import { FAILSAFE_SCHEMA, loadAll, Type, YAMLException, type EventType, type State } from 'js-yaml';
import { isRecord } from '../encoding.ts';
import { Unreadable } from '../fact.ts';
import { Positions, type Path } from './positions.ts';

const DEEPEST = 200;
/** 64 MiB of manifests hold about half as many. */
const MOST_NODES = 16_000_000;
const MOST_ALIASED_NODES = 2_000_000;

export interface ParsedDocument {
  /** Without nulls, which Kubernetes and Helm both read as absent. Aliases share their anchor's object. */
  readonly value: unknown;
  /** The line of a field, or of the nearest one around it. */
  readonly lineOf: (path: Path) => number;
}

export class InvalidYaml extends Unreadable {
  constructor(
    name: string,
    readonly line: number,
    readonly reason: string,
  ) {
    super(`${name}:${line}: ${reason}`);
  }
}

const scalar = (name: string, matches: (text: string) => boolean, construct: (text: string) => unknown) =>
  new Type(`tag:yaml.org,2002:${name}`, {
    kind: 'scalar',
    resolve: (text: string | null) => matches(text ?? ''),
    construct,
  });

const NULL = /^(~|null|Null|NULL|)$/;
const TRUE = /^([yY]|[yY]es|YES|[oO]n|ON|[tT]rue|TRUE)$/;
const FALSE = /^([nN]|[nN]o|NO|[oO]ff|OFF|[fF]alse|FALSE)$/;
const NUMBER = /^[-+]?(0x[\da-f]{1,16}|0o[0-7]+|0b[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i;

function toNumber(text: string): number {
  const digits = text.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o');
  return (text.startsWith('-') ? -1 : 1) * Number(digits);
}

const isNumber = (text: string): boolean =>
  /^([-+\d]|\.\d+(_\d+)*($|e[-+]?\d+(_\d+)*$))/i.test(text) &&
  NUMBER.test(text.replaceAll('_', '')) &&
  Number.isFinite(toNumber(text));

/** Go's dialect of YAML 1.1: `no` and `off` are false and `0644` is octal, but dates and `1:30` stay text. */
const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar(
      'null',
      (text) => NULL.test(text),
      () => null,
    ),
    scalar(
      'bool',
      (text) => TRUE.test(text) || FALSE.test(text),
      (text) => TRUE.test(text),
    ),
    scalar('float', isNumber, toNumber),
    scalar('merge', (text) => text === '<<', String),
  ],
  explicit: [
    scalar('int', isNumber, toNumber),
    scalar(
      'binary',
      () => true,
      (text) => Buffer.from(text, 'base64').toString(),
    ),
    // Any other tag is ignored.
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true })),
  ],
});

const TOO_DEEP = `it is nested deeper than ${DEEPEST} levels`;

/** In place of the parser's own reasons, some of which quote the text. */
const CAUSES: [RegExp, string][] = [
  [/^nesting exceeded/, TOO_DEEP],
  [/^merge keys exceeded/, 'an alias expands too far'],
  [/^unidentified alias/, 'an alias has no anchor'],
  [/^tab characters/, 'a tab is used to indent'],
  [/^unexpected end .* quoted/, 'a quote is not closed'],
  [/^unexpected end|^missed comma/, 'a quote, bracket or comma is missing'],
  [/^bad indentation/, 'wrong indentation, or a value with ": " that needs quotes'],
  [/^can not read|^end of the stream/, 'a colon is missing, or the indentation is wrong'],
  [/escape sequence|hexadecimal/, 'a backslash in double quotes starts no escape sequence'],
  [/non-printable|valid JSON character/, 'it holds a control character'],
];

/** What pasting leaves in a line, and the parser can only call misplaced. */
const PASTED: [RegExp, string][] = [
  [/^```/m, "it has Markdown's ``` around it"],
  [/^[ -]*[\w./-]*:?\u00a0/m, 'a no-break space stands for a space'],
  [/^\s*\/\//m, 'a comment starts with //'],
];

function causeOf({ reason, mark }: YAMLException, text: string): string {
  const nearby = text.slice(Math.max(0, mark.position - 200), mark.position + 200);
  const cause =
    PASTED.find(([pattern]) => pattern.test(nearby)) ?? CAUSES.find(([pattern]) => pattern.test(reason));
  return cause?.[1] ?? 'a character is out of place';
}

/** This walk follows aliases, so it also finds those that would keep a later walk from ending. */
function dropNulls(document: unknown, mostNodes: number, refuse: (cause: string) => never): void {
  let nodes = 0;
  const visit = (value: unknown, depth: number): void => {
    if (++nodes > mostNodes) refuse('an alias expands too far');
    if (typeof value !== 'object' || value === null) return;
    if (depth > DEEPEST) refuse(TOO_DEEP);
    if (Array.isArray(value)) {
      for (const item of value) visit(item, depth + 1);
      return;
    }
    for (const key in value) {
      const member: unknown = Reflect.get(value, key);
      if (member === null) Reflect.deleteProperty(value, key);
      else visit(member, depth + 1);
    }
  };
  visit(document, 0);
}

/** kubectl also takes JSON objects one after another, as jq prints them. */
const separateJsonObjects = (text: string): string =>
  /^\s*\{/.test(text) ? text.replace(/(\}[ \t]*[\r\n]\s*)(?=^\{)/gm, '$1--- ') : text;

/** Throws InvalidYaml. A mapping that is `unwanted` reads as null, and takes no memory once it has been parsed. */
export function parseDocuments(
  text: string,
  name: string,
  unwanted?: (mapping: Record<string, unknown>) => boolean,
): ParsedDocument[] {
  const refuse = (line: number, cause: string): never => {
    throw new InvalidYaml(name, line, `not valid YAML or JSON: ${cause}`);
  };
  const yaml = separateJsonObjects(text);
  const positions = new Positions(yaml);
  // An alias may yet need whatever follows an anchor.
  let hasAnchors = false;
  const options = {
    schema: SCHEMA,
    listener(event: EventType, state: State & { anchor?: string | null }) {
      hasAnchors ||= Boolean(state.anchor);
      // `{{ x }}` is a mapping whose key is a mapping. Go refuses that, and this parser makes a string of the key.
      if (event === 'close' && isRecord(state.result) && '[object Object]' in state.result) {
        refuse(state.line + 1, 'a value that starts with {{ needs quotes');
      }
      if (event === 'close' && !hasAnchors && isRecord(state.result) && unwanted?.(state.result)) {
        state.result = null;
        positions.forgetChildren();
      }
      positions.record(event, state);
      if (positions.count > MOST_NODES) throw new InvalidYaml(name, 1, 'it holds too many values; split it');
    },
    // Of a repeated key, the last counts.
    json: true,
    maxDepth: DEEPEST,
    maxTotalMergeKeys: MOST_ALIASED_NODES,
  };
  let values: unknown[];
  try {
    values = loadAll(yaml, null, options);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const { mark } = error;
    // What is never closed is noticed only after the last line.
    const line = mark.position >= yaml.length ? mark.line : mark.line + 1;
    return refuse(line, causeOf(error, yaml));
  }
  dropNulls(values, text.length + MOST_ALIASED_NODES, (cause) => refuse(1, cause));
  return positions.roots.flatMap((root, index) =>
    values[index] === null
      ? []
      : [{ value: values[index], lineOf: (path: Path) => positions.lineOf(root, path) }],
  );
}
