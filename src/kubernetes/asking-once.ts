/** Asks each question once, so that one decision rests on one set of answers. */
import { groupBy } from '../core/group-by.ts';
import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { isUnfiltered, scopeName, type Facts, type Key, type Scope } from '../runtime/facts.ts';
import type { Resource } from '../runtime/resources.ts';

function hasLabel({ label }: Scope): (object: KubeObject) => boolean {
  const [key, value] = label?.split('=') ?? [];
  return ({ metadata }) => key === undefined || metadata.labels?.[key] === value;
}

export function askingOnce(facts: Facts): Facts {
  const answers = new Map<string, Promise<unknown>>();
  const once = <T>({ group }: Resource, question: string, ask: () => Promise<T>): Promise<T> => {
    // Two groups have a kind Machine.
    const key = `${group} ${question}`;
    if (!answers.has(key)) answers.set(key, ask());
    return answers.get(key) as Promise<T>;
  };
  const getOnce = <T>(resource: Resource, key: Key, ask: () => Promise<T>) =>
    once(resource, `${resource.kind} ${namespacedName(key)}`, ask);
  /** What has been listed in all namespaces answers for each, and for any label. */
  const everywhere = new Map<Resource, Map<string, KubeObject[]>>();
  return {
    get: (resource, key) => getOnce(resource, key, () => facts.get(resource, key)),
    list: <T extends KubeObject>(scope: Scope<T>) =>
      once(scope.resource, scopeName(scope), async () => {
        const known =
          scope.namespace && isUnfiltered({ ...scope, label: undefined }) && everywhere.get(scope.resource);
        if (known) return (known.get(scope.namespace ?? '') ?? []).filter(hasLabel(scope)) as T[];
        const items = await facts.list(scope);
        for (const item of items) void getOnce(scope.resource, item.metadata, () => Promise.resolve(item));
        if (isUnfiltered(scope) && !scope.namespace) {
          everywhere.set(
            scope.resource,
            groupBy(items, ({ metadata }) => metadata.namespace ?? ''),
          );
        }
        return items;
      }),
  };
}
