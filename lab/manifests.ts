import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import pLimit from 'p-limit';
import type { Admin, Manifest } from './admin.ts';
import { until } from './processes.ts';

/** From a file, or from the files of a folder. */
export function loadManifests(path: string): Manifest[] {
  if (statSync(path).isDirectory()) {
    return readdirSync(path)
      .filter((name) => /\.(ya?ml|json)$/.test(name))
      .flatMap((name) => loadManifests(join(path, name)));
  }
  const documents = loadAll(readFileSync(path, 'utf8'), undefined, { filename: path }) as (Manifest | null)[];
  return documents.flatMap((document) => (document?.items as Manifest[] | undefined) ?? document ?? []);
}

const CRD = 'CustomResourceDefinition';

/** Kind by kind, in the order of their first appearance, but CRDs and namespaces before all. */
export async function applyAll(admin: Admin, manifests: readonly Manifest[]): Promise<void> {
  const limit = pLimit(16);
  for (const kind of new Set([CRD, 'Namespace', ...manifests.map((manifest) => manifest.kind)])) {
    const ofKind = manifests.filter((manifest) => manifest.kind === kind);
    await limit.map(ofKind, (manifest) => {
      // A dump of another cluster has its resourceVersions, and a CRD's status is the API server's to write.
      const metadata = { ...manifest.metadata, resourceVersion: undefined };
      return admin.apply({ ...manifest, metadata, status: kind === CRD ? undefined : manifest.status });
    });
    if (kind === CRD) {
      await limit.map(ofKind, (crd) =>
        until(`the CRD ${crd.metadata.name}`, () => isEstablished(admin, crd)),
      );
    }
  }
}

async function isEstablished(admin: Admin, crd: Manifest): Promise<boolean> {
  const { body } = await admin.get<{ status?: { conditions?: { type: string; status: string }[] | null } }>(
    crd,
  );
  return (
    body.status?.conditions?.some(({ type, status }) => type === 'Established' && status === 'True') ?? false
  );
}
