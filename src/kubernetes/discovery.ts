/** Which kinds the cluster serves. */
import type { V1APIGroupList, V1APIResourceList } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import { factOr, tryRead, Unreadable, type Fact } from '../core/fact.ts';
import { BuiltInShape } from '../core/objects.ts';
import type { Discovery } from '../runtime/command.ts';
import { qualifiedName, type Resource } from '../runtime/resources.ts';

const GROUPS_AT_ONCE = 8;

/** Every version of each group is asked, since a kind may be missing from the preferred one. */
export async function discover(get: (path: string) => Promise<unknown>): Promise<Discovery> {
  const { groups } = (await get('/apis')) as V1APIGroupList;
  const served = [
    { group: '', version: 'v1' },
    // They come with the preferred one first.
    ...groups.flatMap(({ name, versions }) => versions.map(({ version }) => ({ group: name, version }))),
  ];
  const lists = await pLimit(GROUPS_AT_ONCE).map(served, async ({ group, version }) => {
    const list = await tryRead(get(group ? `/apis/${group}/${version}` : `/api/${version}`));
    return { group, version, list: list as Fact<Partial<V1APIResourceList>> };
  });
  const resources = new Map<string, Resource>();
  const failures = new Map<string, string>();
  for (const { group, version, list } of lists) {
    if (list instanceof Unreadable) failures.set(group || 'the core group', list.message);
    for (const { name: plural, kind, namespaced, verbs, shortNames } of factOr(list, undefined)?.resources ??
      []) {
      const name = qualifiedName({ plural, group });
      if (plural.includes('/') || !(verbs as string[] | null)?.includes('list') || resources.has(name)) {
        continue;
      }
      resources.set(name, {
        kind,
        group,
        plural,
        shortNames,
        namespaced,
        versions: [version],
        schema: BuiltInShape,
      });
    }
  }
  return {
    resources: [...resources.values()],
    failures: [...failures].map(([group, why]) => ({ group, why })),
  };
}
