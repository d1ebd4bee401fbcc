/** The chart's files that are derived from src/core/values-schema.ts. `make generate` writes them. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { Values } from '../src/core/values-schema.ts';
import { ROOT } from './tools.ts';

const filepath = join(ROOT, 'charts/pullguard/values.schema.json');
writeFileSync(
  filepath,
  await format(JSON.stringify(Values), { ...(await resolveConfig(filepath)), filepath }),
);
