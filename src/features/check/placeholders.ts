/** Tells a value that will be applied from one that another tool has yet to fill in, or has taken out. */
import { Type } from '@sinclair/typebox';
import { fromBase64, isRecord, parseAs } from '../../core/encoding.ts';

/** Go templates and Jinja; OpenShift Templates and envsubst; the shell and Kustomize; argocd-vault-plugin. */
const TEMPLATE = /\{\{|\{%|\$\{\w|\$\(\w|<path:/;
/** What people write where a value is to go. */
const BLANKS = [
  /<(?!token>)[\w .:/-]+>/,
  /(^|["/:])\$[a-zA-Z_]\w*($|["/:@])/,
  /(^|")(changeme|(CHANGE|REPLACE|INSERT|YOUR)(ME|[-_]\w+))($|")/,
  /[{,] *\.\.\. *[,}]/,
];
/** No base64 text looks like this. */
const BLANK_IN_SECRET = /^(<.*>|[A-Z\d]+([-_][A-Z\d]+)+)$/;
/** `oc adm must-gather` and `oc adm inspect` leave only a value's length. */
const REDACTED = /^(\d+ bytes long|<?redacted>?|\*+)$/i;

export const isTemplate = (text: string): boolean => TEMPLATE.test(text);

export const isPlaceholder = (text: string): boolean =>
  isTemplate(text) || BLANKS.some((blank) => blank.test(text));

/** In an auth file, a real password may look like anything. */
const withoutPasswords = (text: string): string =>
  text.includes('"password"') && parseAs(Type.Object({}), text)
    ? text.replace(/"password"\s*:\s*"(\\.|[^"\\])*"/g, '')
    : text;

/** A Containerfile has variables of its own, and a status is not applied. */
const IGNORED_FIELDS = new Set(['containerFile', 'status']);

function findPlaceholder(value: unknown): string[] | undefined {
  if (typeof value === 'string') return isPlaceholder(withoutPasswords(value)) ? [] : undefined;
  if (typeof value !== 'object' || value === null) return undefined;
  for (const [key, member] of Object.entries(value)) {
    const path = IGNORED_FIELDS.has(key) ? undefined : findPlaceholder(member);
    if (path) return [key, ...path];
  }
  return undefined;
}

/** Labels and other people's annotations decide nothing. */
function metadataThatCounts(metadata: unknown): object {
  const { name, namespace, annotations } = isRecord(metadata) ? metadata : {};
  const ours = Object.entries(annotations ?? {}).filter(([key]) => key.startsWith('pullguard.dev/'));
  return { name, namespace, annotations: Object.fromEntries(ours) };
}

/** Why an object's text is not what would be applied, if it is not. */
export function whyTemplated(object: Record<string, unknown>): string | undefined {
  const path = findPlaceholder({ ...object, metadata: metadataThatCounts(object.metadata) });
  return path && `${path.join('.')} is a template or a placeholder`;
}

const textsIn = (mapping: unknown): string[] =>
  isRecord(mapping) ? Object.values(mapping).filter((value) => typeof value === 'string') : [];

/** The same, for the ways in which only a Secret's data is withheld. */
export function whyDataIsWithheld({ data, stringData }: Record<string, unknown>): string | undefined {
  if (data === undefined && stringData === undefined) {
    return 'it has no data, so something else must supply that';
  }
  const values = [...textsIn(data), ...textsIn(data).map(fromBase64), ...textsIn(stringData)];
  if (values.some((value) => REDACTED.test(value))) return 'its data is redacted';
  const isBlank = (value: string) => BLANK_IN_SECRET.test(value.trim()) || value.includes('<path:');
  return values.some(isBlank) ? 'its data is a placeholder' : undefined;
}
