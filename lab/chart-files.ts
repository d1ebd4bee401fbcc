/** Writes the chart's files that are derived from src/core/values/schema.ts: `make generate`. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { Values } from '../src/core/values/schema.ts';
import { CHART } from './lab.ts';
import { valuesTable } from './values-table.ts';

async function write(name: string, text: string): Promise<void> {
  const filepath = join(CHART, name);
  writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));
}

await write('values.schema.json', JSON.stringify(Values));
const readme = readFileSync(join(CHART, 'README.md'), 'utf8');
await write('README.md', readme.replace(/^\| value [^]*/m, valuesTable));
