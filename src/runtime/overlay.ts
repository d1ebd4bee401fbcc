import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import type { Facts, Key, Scope } from './facts.ts';
import type { Resource } from './resources.ts';

/** The same facts, as if one object were stored like this, or were absent. */
export function withObject<T extends KubeObject>(
  facts: Facts,
  resource: Resource<T>,
  key: Key,
  object: T | undefined,
): Facts {
  const isIt = (other: Key) => namespacedName(other) === namespacedName(key);
  const holdsIt = ({ namespace = key.namespace, name = key.name, label, type }: Scope) =>
    isIt({ namespace, name }) && label === undefined && type === undefined;
  return {
    get: <U extends KubeObject>(asked: Resource<U>, at: Key) =>
      asked.kind === resource.kind && isIt(at)
        ? Promise.resolve(object as U | undefined)
        : facts.get(asked, at),
    async list<U extends KubeObject>(scope: Scope<U>) {
      const stored = await facts.list(scope);
      if (scope.resource.kind !== resource.kind || !holdsIt(scope)) return stored;
      return [
        ...stored.filter(({ metadata }) => !isIt(metadata)),
        ...(object ? [object as KubeObject as U] : []),
      ];
    },
  };
}
