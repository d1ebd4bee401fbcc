import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { accounts } from './accounts.ts';
import { commands } from './commands.ts';
import { compare } from './compare.ts';
import { inventory } from './inventory.ts';
import { largeSecret } from './large-secret.ts';
import { machines } from './machines.ts';
import { scale } from './scale.ts';
import { search } from './search.ts';

const wanted = process.argv.slice(2);
const dir = mkdtempSync(join(tmpdir(), 'pullguard-bench-'));
console.log(
  `${cpus().length} cores (${cpus()[0]?.model ?? ''}), ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
);
for (const [name, part] of Object.entries({
  compare,
  large: largeSecret,
  commands,
  machines,
  search,
  inventory,
  accounts,
  scale,
})) {
  if (wanted.length === 0 || wanted.includes(name)) await part(dir);
}
rmSync(dir, { recursive: true });
process.exit(0);
