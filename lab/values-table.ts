/** The table of values in the chart's README. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { TSchema } from '@sinclair/typebox';
import { load } from 'js-yaml';
import { Values } from '../src/core/values/schema.ts';
import { ROOT } from './tools.ts';

type Defaults = Record<string, unknown> | undefined;

const propertiesOf = (schema: TSchema | undefined) =>
  Object.entries((schema?.properties ?? {}) as Record<string, TSchema>);

function rowsOf(parent: TSchema | undefined, defaults: Defaults, prefix: string): string[][] {
  return propertiesOf(parent).flatMap(([key, schema]) => {
    const value: unknown = defaults?.[key] ?? schema.default;
    // values.yaml spells out the keys of a section. Any other object is one value.
    if (propertiesOf(schema).length > 0 && Object.keys(value ?? {}).length > 0) {
      return rowsOf(schema, value as Defaults, `${prefix}${key}.`);
    }
    const shown = value === undefined ? '' : `\`${JSON.stringify(value).replaceAll('","', '", "')}\``;
    const row = [`\`${prefix}${key}\``, shown, schema.description ?? ''];
    return key === 'dependents' ? [row, ...rowsOf(schema.items as TSchema, undefined, `${key}[].`)] : [row];
  });
}

export function valuesTable(): string {
  const defaults = load(readFileSync(join(ROOT, 'charts/pullguard/values.yaml'), 'utf8')) as Defaults;
  const rows = [['value', 'default', 'meaning'], ['-', '-', '-'], ...rowsOf(Values, defaults, '')];
  return rows.map((cells) => `| ${cells.join(' | ')} |\n`).join('');
}
