import { Unreadable } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { Facts, Key, Scope } from '../../runtime/facts.ts';
import type { Resource } from '../../runtime/resources.ts';
import type { Manifest } from './manifests.ts';

/**
 * The cluster as it would be with the files applied. Without a cluster, an object that the files lack is
 * unknown, while a list (of mirror sets, say) is whatever they hold.
 */
export function fileFacts(manifests: readonly Manifest[], cluster?: Facts): Facts {
  const byResource = new Map<Resource, Map<string, KubeObject>>();
  for (const { resource, object } of manifests) {
    byResource.set(
      resource,
      (byResource.get(resource) ?? new Map<string, KubeObject>()).set(
        namespacedName(object.metadata),
        object,
      ),
    );
  }
  const absent = new Unreadable('not in the files; --cluster would read it');

  return {
    async get<T extends KubeObject>(resource: Resource<T>, key: Key) {
      const inFiles = byResource.get(resource)?.get(namespacedName(key));
      if (!cluster && !inFiles) throw absent;
      if (!cluster || !inFiles) return (inFiles ?? (await cluster?.get(resource, key))) as T | undefined;
      // Applying a manifest leaves the status as it is.
      return 'status' in resource.schema.properties
        ? ({ ...(await cluster.get(resource, key)), ...inFiles } as T)
        : (inFiles as T);
    },
    async list<T extends KubeObject>(scope: Scope<T>) {
      const stored = (await cluster?.list(scope)) ?? [];
      const inFiles = [...(byResource.get(scope.resource) ?? [])].filter(
        ([, { metadata }]) =>
          metadata.namespace === (scope.namespace ?? metadata.namespace) &&
          metadata.name === (scope.name ?? metadata.name),
      );
      return [
        ...new Map([
          ...stored.map((object) => [namespacedName(object.metadata), object] as const),
          ...inFiles,
        ]).values(),
      ] as T[];
    },
  };
}
