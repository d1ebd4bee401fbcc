/** Helm values, checked against the same schema as Helm's, and given their defaults. */
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { unescapeJsonPointer } from 'ajv/dist/compile/util.js';
import { Ajv } from 'ajv';
import { isRecord } from '../encoding.ts';
import { tryParse, Unreadable } from '../fact.ts';
import { memo } from '../memo.ts';
import type { ConfigMap } from '../objects.ts';
import { describeErrors } from '../validation.ts';
import { parseDocuments } from '../yaml/parse.ts';
import { refusals } from './refusals.ts';
import { Values } from './schema.ts';
import type { Settings } from './settings.ts';

interface BadValue {
  readonly path: readonly string[];
  readonly message: string;
  readonly isUnknownKey?: boolean;
}

const AJV_OPTIONS = {
  useDefaults: true,
  strict: false,
  validateSchema: false,
  meta: false,
  code: { optimize: false },
};
/** Compiling takes a sixth of a command's start, and `audit` needs no values. */
const validatorOf = memo((schema: typeof Values) => new Ajv(AJV_OPTIONS).compile<Settings>(schema));

/** Fills in the defaults as it goes. */
function badValuesIn(values: unknown): BadValue[] {
  for (const section of isRecord(values) ? Object.values(values) : []) {
    // Helm reads a bare `off` as false.
    if (isRecord(section) && section.mode === false) section.mode = 'off';
  }
  const validate = validatorOf(Values);
  if (validate(values)) return refusals(values);
  const { instancePath = '', params = {} } = validate.errors?.[0] ?? {};
  const key = params.additionalProperty as string | undefined;
  const [, ...place] = instancePath.split('/').map(unescapeJsonPointer);
  const path = key === undefined ? place : [...place, key];
  return [{ path, message: describeErrors(validate.errors), isUnknownKey: key !== undefined }];
}

/** For a file of the user's, in which a mistake is an error. */
export function parseValues(text: string, name: string): Settings {
  const documents = parseDocuments(text, name);
  if (documents.length > 1) {
    throw new Error(`${name}: values are one YAML document, and this has ${documents.length}`);
  }
  const values = documents[0]?.value ?? {};
  const bad = badValuesIn(values);
  if (bad.length > 0) throw new Error(`${name}: ${bad.map(({ message }) => message).join('; ')}`);
  return values as Settings;
}

export interface InstalledValues {
  /** Without what could not be read. Undefined if that leaves no telling which copies there are. */
  readonly settings?: Settings;
  readonly leftOut: readonly BadValue[];
  /** The names of the dependents that are left out. */
  readonly unreadable: readonly string[];
}

/** What decides which copies there are. No default can stand in for these, or for `pullSecret.source`. */
const Outline = Type.Object({
  openshift: Type.Boolean(),
  pullSecret: Type.Object({}),
  bareMetal: Type.Object({ enabled: Type.Boolean() }),
  dependents: Type.Optional(Type.Array(Type.Object({ name: Type.String() }))),
});

/** Removes the value at the path, or the list that it is in. Returns whether there was one. */
function remove(from: Record<string, unknown>, [key = '', ...rest]: readonly string[]): boolean {
  const inner = from[key];
  if (rest.length > 0 && isRecord(inner)) return remove(inner, rest);
  return Object.hasOwn(from, key) && Reflect.deleteProperty(from, key);
}

/** For the chart's ConfigMap, which may come from another release than this one. */
export const installedValuesIn = memo(({ data }: ConfigMap): InstalledValues => {
  const values = tryParse(() => parseDocuments(data?.['values.json'] ?? '', 'values.json')[0]?.value);
  if (values instanceof Unreadable || !isRecord(values)) {
    const message = values instanceof Unreadable ? values.message : 'values.json holds no values';
    return { leftOut: [{ path: [], message }], unreadable: [] };
  }
  const outline = Check(Outline, values) ? values : undefined;
  const [leftOut, unreadable]: [BadValue[], string[]] = [[], []];

  for (let [bad] = badValuesIn(values); bad; [bad] = badValuesIn(values)) {
    leftOut.push(bad);
    const [section = '', key = ''] = bad.path;
    const isSource = section === 'pullSecret' && key === 'source';
    if (!outline || (isSource && !bad.isUnknownKey)) return { leftOut, unreadable: [] };
    if (section === 'dependents') {
      // Entries of one name stand or fall together, since a selector removes the copies that no entry asks for.
      const { name = '' } = outline.dependents?.[Number(key)] ?? {};
      unreadable.push(name);
      outline.dependents = outline.dependents?.filter((entry) => entry.name !== name);
    } else if (!remove(values, bad.isUnknownKey ? bad.path : bad.path.slice(0, 2))) {
      return { leftOut, unreadable: [] };
    }
  }
  return { settings: values as unknown as Settings, leftOut, unreadable };
});
