/** From 4.20 the Machine Config Operator decodes auth files strictly, and fails on any field that it does not know. */
import { asWarning, finding, type Finding } from '../findings.ts';
import { editAuthFile, entryPath, jqPath } from '../fixes/commands.ts';
import type { Fix } from '../fixes/fix.ts';
import { groupBy } from '../group-by.ts';
import { namespacedName, type Ref } from '../names.ts';
import type { Secret } from '../objects.ts';
import {
  authFileOf,
  contentField,
  ENTRY_FIELDS,
  extraFieldsOfEntry,
  loginOf,
  Unparseable,
  type AuthFile,
  type ExtraField,
} from './auth-file.ts';
import { fieldName, membersOf } from './go-decoding.ts';
import { isRegistryKey, isShowable, showKey } from './keys.ts';

/** Most builds accept these two, and ignore them. */
const HELPER_FIELDS = ['credhelpers', 'credsstore'];

// Only well-known names are shown: an unknown one may be a credential in the wrong place.
const WELL_KNOWN = [
  ...ENTRY_FIELDS,
  ...['identitytoken', 'registrytoken', 'serveraddress', 'credHelpers', 'credsStore', 'HttpHeaders'],
  ...['currentContext', 'experimental', 'features', 'plugins', 'proxies', 'aliases'],
  ...['psFormat', 'detachKeys'],
];

const nameOf = ({ path }: ExtraField) => path.at(-1) ?? '';
const isHelper = (field: ExtraField) =>
  field.path.length === 1 && HELPER_FIELDS.includes(fieldName(nameOf(field)));
const isWellKnown = (name: string) => WELL_KNOWN.some((known) => fieldName(known) === fieldName(name));
const isPastedRegistry = (field: ExtraField) =>
  isRegistryKey(nameOf(field)) && membersOf(field.value) !== undefined;
const isMistyped = (field: ExtraField) =>
  field.path.length > 1 && ENTRY_FIELDS.includes(fieldName(nameOf(field)));

/** With nothing under `auths`, the operator tries again as if the file were a `.dockercfg`. */
const decodesAsDockercfg = ({ wrapped, entries, extraFields }: AuthFile): boolean =>
  wrapped &&
  entries.size === 0 &&
  extraFields.every(
    (field) =>
      field.path.length === 1 &&
      !isHelper(field) &&
      (field.value === null || membersOf(field.value) !== undefined) &&
      extraFieldsOfEntry([], field.value).length === 0,
  );

const fieldsRefusedIn = (file: AuthFile): ExtraField[] =>
  decodesAsDockercfg(file) ? [] : file.extraFields.filter((field) => !isHelper(field));

function describe(field: ExtraField): string {
  const [name, entry] = [nameOf(field), field.path.at(-2)];
  if (isPastedRegistry(field)) {
    const place = entry === undefined ? 'outside "auths"' : `inside the entry "${showKey(entry)}"`;
    return `the registry "${showKey(name)}" pasted ${place}`;
  }
  if (isMistyped(field)) return `a "${name}" that is not a string`;
  return isWellKnown(name) ? `the field "${name}"` : 'an unknown field';
}

/** A pasted registry is moved to its place, and anything else is dropped. */
function mendingOf(field: ExtraField, file: AuthFile): string | undefined {
  const [name, parents] = [nameOf(field), field.path.slice(0, -1)];
  if (!parents.slice(file.wrapped ? 1 : 0).every(isShowable)) return undefined;
  const path = jqPath(field.path);
  if (isPastedRegistry(field)) {
    return isShowable(name) ? `${entryPath(file, name)} = ${path} | del(${path})` : undefined;
  }
  return isWellKnown(name) ? `del(${path})` : undefined;
}

const MOST_MENDED = 10;

/** The key of an entry that has nothing else to log in with, as after `az acr login`. */
function keyRelyingOn(field: ExtraField, { entries }: AuthFile): string | undefined {
  const key = field.path.at(-2) ?? '';
  const entry = entries.get(key);
  const isToken = ['identitytoken', 'registrytoken'].includes(fieldName(nameOf(field)));
  return isToken && entry && !loginOf(entry)?.password ? key : undefined;
}

function fixFor(ref: Ref, secret: Secret, file: AuthFile, fields: readonly ExtraField[]): Fix {
  const [relying] = fields.flatMap((field) => keyRelyingOn(field, file) ?? []);
  if (relying !== undefined) {
    return `that token is the only credential for ${showKey(relying)}, so do not just remove it. Give that entry a user name and a password, such as a service principal's`;
  }
  const filters = fields.flatMap((field) => mendingOf(field, file) ?? []);
  return filters.length === fields.length && filters.length <= MOST_MENDED
    ? editAuthFile(ref, secret, { filter: filters.join(' | '), loses: true })
    : `remove every field but "auths" at the top, and in each entry every field but ${ENTRY_FIELDS.join(', ')}`;
}

interface FieldsQuery {
  readonly ref: Ref;
  readonly secret: Secret;
  /** Its fields were there already, and are no reason to deny. */
  readonly before?: Secret;
  /** Whether this cluster's operator decodes the secret strictly. */
  readonly strict: boolean;
  /** By default, the secret's own data. */
  readonly field?: string;
}

const identity = ({ path }: ExtraField) => JSON.stringify(path);

export function judgeFields(query: FieldsQuery): Finding[] {
  const { ref, secret, before, strict, field = contentField(secret) } = query;
  const [file, old] = [authFileOf(secret), before && authFileOf(before)];
  if (file instanceof Unparseable || file.extraFields.length === 0) return [];
  const name = namespacedName(ref);
  const existed = new Set(old && !(old instanceof Unparseable) ? fieldsRefusedIn(old).map(identity) : []);
  const refused = new Set(fieldsRefusedIn(file));

  return [...groupBy(file.extraFields, describe)].map(([what, fields]) => {
    const [first] = fields;
    const outcome = !refused.has(first)
      ? `which nodes do not use${isHelper(first) ? ' and some builds of OpenShift 4.20 refuse' : ''}`
      : `which ${strict ? "this cluster's Machine Config Operator refuses" : 'OpenShift 4.20 and later refuse'}`;
    // Only these two spoil an entry. Any other field leaves its entry working.
    const key = isPastedRegistry(first) ? nameOf(first) : isMistyped(first) ? first.path.at(-2) : undefined;
    const found = finding('field-refused', `secret ${name} has ${what}, ${outcome}`, {
      field,
      secret: name,
      registry: key === undefined ? undefined : showKey(key),
      fixes: [fixFor(ref, secret, file, fields)],
    });
    const isNew = fields.some((each) => refused.has(each) && !existed.has(identity(each)));
    return strict && isNew ? found : asWarning(found);
  });
}
