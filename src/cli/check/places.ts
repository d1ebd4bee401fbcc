/** Where each object of the files is, so that a fix mends its file and leaves the cluster alone. */
import { readFile, stat } from 'node:fs/promises';
import { contentOf, dataKeyOf } from '../../core/credentials/auth-file.ts';
import { placeFixes, type Finding } from '../../core/findings.ts';
import { IN_CLUSTER, type ContentLine, type Place, type Target } from '../../core/fixes/fix.ts';
import { groupBy } from '../../core/group-by.ts';
import { fromBase64 } from '../../core/json.ts';
import { memo } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Result } from './judge.ts';
import type { Manifest } from './manifests.ts';

/** Found only where the whole auth file stands on one line, in plain ASCII, as `oc` writes it. */
function contentLineIn(text: string, manifest: Manifest): ContentLine | undefined {
  const secret: Secret = manifest.object;
  const content = contentOf(secret);
  if (!content || /\r(?!\n)/.test(text)) return undefined;
  const key = dataKeyOf(secret);
  const first = Math.max(manifest.lineOf(['data', key]), manifest.lineOf(['stringData', key]));
  const lines = text.split('\n');
  // A block scalar starts on the line below its key.
  for (const number of [first, first + 1]) {
    const line = lines[number - 1] ?? '';
    for (const value of [content, fromBase64(content).trim()]) {
      const before = line.indexOf(value);
      if (before < 0 || !/^[\t\r -~]*$/.test(line) || line.includes(value, before + 1)) continue;
      return { number, before, after: line.length - before - value.length, base64: value === content };
    }
  }
  return undefined;
}

async function placeOf(manifest: Manifest): Promise<Place> {
  const { file, resource, isAuthFile } = manifest;
  // Standard input and pipes cannot be read again, let alone mended.
  const isFile = await stat(file).then(
    (found) => found.isFile(),
    () => false,
  );
  if (!isFile) return isAuthFile ? { in: 'request' } : { in: 'manifest', file };
  if (isAuthFile) return { in: 'auth file', file };
  return {
    in: 'manifest',
    file,
    content: resource === secrets ? contentLineIn(await readFile(file, 'latin1'), manifest) : undefined,
  };
}

const nameOf = (target: Target) => `${target.kind} ${namespacedName(target)}`;

/** Several files may define one object: a result's own is the one that it means, and any other is the one that counted. */
export function withFixesPlaced(results: readonly Result[], facts: readonly Manifest[]): Promise<Result[]> {
  const definitions = groupBy(facts, ({ resource, object }) =>
    nameOf({ kind: resource.kind, ...object.metadata }),
  );
  const placeOnce = memo(placeOf);

  return mapLimited(results, async (result) => {
    const fixes = result.findings.flatMap((found) => found.fixes ?? []);
    const places = new Map<string, Place>();
    for (const name of new Set(fixes.flatMap((fix) => (typeof fix === 'string' ? [] : nameOf(fix.target))))) {
      const isOwn = ({ file, lineOf }: Manifest) => file === result.file && lineOf([]) === result.line;
      const manifest = definitions.get(name)?.find(isOwn) ?? definitions.get(name)?.at(-1);
      if (manifest) places.set(name, await placeOnce(manifest));
    }
    const placed = (found: Finding) =>
      placeFixes(found, (target) => places.get(nameOf(target)) ?? IN_CLUSTER);
    return { ...result, findings: result.findings.map((found) => ({ ...found, ...placed(found) })) };
  });
}
