/** Helm values, checked against the same schema as Helm's, and given their defaults. */
import { Ajv } from 'ajv';
import { isRecord } from '../core/json.ts';
import type { Settings } from '../core/settings.ts';
import { Values } from '../core/values-schema.ts';
import { refusals } from '../features/dependents/core/declarations.ts';
import { displayName, readText } from './documents.ts';
import { describeErrors } from './schemas.ts';
import { parseDocuments } from './yaml.ts';

/** Where the chart puts the values for the server. */
export const VALUES_CONFIG_MAP = { name: 'pullguard', key: 'values.json' };

let validate: ReturnType<typeof compile> | undefined;
const compile = () =>
  new Ajv({ useDefaults: true, strict: false, validateSchema: false, meta: false }).compile<Settings>(Values);

export function parseValues(text: string, name: string): Settings {
  const documents = parseDocuments(text, name);
  if (documents.length > 1) {
    throw new Error(`${name}: values are one YAML document, and this has ${documents.length}`);
  }
  const values = documents[0]?.value ?? {};
  // Helm reads a bare `off` as false.
  for (const section of isRecord(values)
    ? [values.pullSecret, values.machineOSConfig, values.bareMetal]
    : []) {
    if (isRecord(section) && section.mode === false) section.mode = 'off';
  }
  validate ??= compile();
  if (!validate(values)) throw new Error(`${name}: ${describeErrors(validate.errors)}`);
  const refused = refusals(values);
  if (refused.length > 0) throw new Error(`${name}: ${refused.join('; ')}`);
  return values;
}

export const readValues = async (path: string | undefined): Promise<Settings> =>
  path === undefined ? parseValues('', 'the defaults') : parseValues(await readText(path), displayName(path));
