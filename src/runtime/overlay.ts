import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { isUnfiltered, type Facts, type Key, type Scope } from './facts.ts';
import type { Resource } from './resources.ts';

/** The same facts, as if these objects were stored. They go by `namespace/name`, and one that is undefined is absent. */
export function withObjects<T extends KubeObject>(
  facts: Facts,
  resource: Resource<T>,
  objects: ReadonlyMap<string, T | undefined>,
): Facts {
  return {
    get: <U extends KubeObject>(asked: Resource<U>, key: Key) =>
      asked.kind === resource.kind && objects.has(namespacedName(key))
        ? Promise.resolve(objects.get(namespacedName(key)) as U | undefined)
        : facts.get(asked, key),
    async list<U extends KubeObject>(scope: Scope<U>) {
      const stored = await facts.list(scope);
      if (scope.resource.kind !== resource.kind) return stored;
      const listed = new Set(stored.map(({ metadata }) => namespacedName(metadata)));
      const isWhole = scope.namespace === undefined && isUnfiltered(scope);
      const laidOver = [...objects].flatMap(([name, object]) =>
        object && (isWhole || listed.has(name)) ? [object] : [],
      );
      return [
        ...stored.filter(({ metadata }) => !objects.has(namespacedName(metadata))),
        ...(laidOver as KubeObject[] as U[]),
      ];
    },
  };
}

export const withObject = <T extends KubeObject>(
  facts: Facts,
  resource: Resource<T>,
  key: Key,
  object: T | undefined,
): Facts => withObjects(facts, resource, new Map([[namespacedName(key), object]]));
