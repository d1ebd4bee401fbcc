import { orThrow, Unreadable } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { Facts, Key, Scope } from '../../runtime/facts.ts';
import type { Resource } from '../../runtime/resources.ts';
import { nameOfManifest, type Manifest } from './manifests.ts';

const isInScope = (
  { metadata }: KubeObject,
  { namespace = metadata.namespace, name = metadata.name }: Scope,
) => metadata.namespace === namespace && metadata.name === name;

/** Whoever asks for a list does not know which of its objects is in the way. */
function listed(manifest: Manifest): KubeObject {
  const { object, unreadable, file } = manifest;
  if (unreadable) throw new Unreadable(`${nameOfManifest(manifest)} in ${file}: ${unreadable.message}`);
  return object;
}

/**
 * The cluster as it would be with the files applied. Without a cluster, an object that the files lack is
 * unknown, while a list (of mirror sets, say) is whatever they hold.
 */
export function fileFacts(manifests: readonly Manifest[], cluster?: Facts): Facts {
  const byResource = new Map<Resource, Map<string, Manifest>>();
  for (const manifest of manifests) {
    const ofKind = byResource.get(manifest.resource) ?? new Map<string, Manifest>();
    byResource.set(manifest.resource, ofKind.set(namespacedName(manifest.object.metadata), manifest));
  }
  const absent = new Unreadable('not in the files; --cluster would read it');

  return {
    async get<T extends KubeObject>(resource: Resource<T>, key: Key) {
      const manifest = byResource.get(resource)?.get(namespacedName(key));
      if (!manifest) {
        if (!cluster) throw absent;
        return cluster.get(resource, key);
      }
      // Applying a manifest leaves the status as it is.
      const stored = Object.hasOwn(resource.schema.properties as object, 'status')
        ? await cluster?.get(resource, key)
        : undefined;
      // If the files name the object but do not show it, what is stored is no guide to what will be.
      const object = orThrow(manifest.unreadable ?? manifest.object);
      return (stored ? { ...stored, ...object } : object) as T;
    },
    async list<T extends KubeObject>(scope: Scope<T>) {
      const stored = (await cluster?.list(scope)) ?? [];
      const inFiles = [...(byResource.get(scope.resource)?.values() ?? [])]
        .filter(({ object }) => isInScope(object, scope))
        .map(listed);
      const byName = new Map(
        [...stored, ...inFiles].map((object) => [namespacedName(object.metadata), object]),
      );
      return [...byName.values()] as T[];
    },
  };
}
