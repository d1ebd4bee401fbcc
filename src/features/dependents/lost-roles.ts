/** For `status`: the namespaces in which the installed release should have a Role, and has none. */
import { Type } from '@sinclair/typebox';
import { Unreadable } from '../../core/fact.ts';
import { parseAs } from '../../core/json.ts';
import { KubeObject } from '../../core/objects.ts';
import { tryRead } from '../../runtime/facts.ts';
import { configMaps, type Resource } from '../../runtime/resources.ts';
import type { StatusContext } from '../../runtime/status.ts';

const NAME = 'pullguard';

const RBAC: Resource[] = ['Role', 'RoleBinding'].map((kind) => ({
  kind,
  group: 'rbac.authorization.k8s.io',
  versions: ['v1'],
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
  schema: KubeObject,
}));

const Installed = Type.Object({
  dependents: Type.Array(Type.Object({ namespaces: Type.Optional(Type.Array(Type.String())) })),
});

async function read({ facts, namespace }: StatusContext): Promise<string[]> {
  // Not the context's settings, which may be values that are only being tried out.
  const values = await facts.get(configMaps, { namespace, name: NAME });
  const named =
    parseAs(Installed, values?.data?.['values.json'])?.dependents.flatMap(
      ({ namespaces = [] }) => namespaces,
    ) ?? [];
  if (named.length === 0) return [];
  const lists = await Promise.all(RBAC.map((resource) => facts.list({ resource, name: NAME })));
  const present = lists.map((list) => new Set(list.map(({ metadata }) => metadata.namespace)));
  return named.filter((name) => !present.every((each) => each.has(name)));
}

/** This only explains a copy's state, so a user who may not read Roles goes without it. */
export async function namespacesWithoutRole(context: StatusContext): Promise<ReadonlySet<string>> {
  const found = await tryRead(read(context));
  return new Set(found instanceof Unreadable ? [] : found);
}
