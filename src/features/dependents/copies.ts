/** Which copies there should be, and what each should hold. */
import { copyIn, type Copy } from './core/copy.ts';
import { MACHINE_API_DEPENDENT, render, type Rendering } from './core/render.ts';
import { selects } from '../../core/selector.ts';
import { memo } from '../../core/memo.ts';
import { sameRef, type Ref } from '../../core/names.ts';
import { isBeingDeleted, type KubeObject, type Secret } from '../../core/objects.ts';
import { guardsHosts, type Dependent, type Settings } from '../../core/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { namespaces, provisionings, secrets } from '../../runtime/resources.ts';

export const dependentsOf = memo((settings: Settings): readonly Dependent[] =>
  guardsHosts(settings) ? [MACHINE_API_DEPENDENT, ...settings.dependents] : settings.dependents,
);

/** The Machine API's copy exists only where a Provisioning does, which owns it. */
export const readProvisioning = async (facts: Facts) =>
  (await facts.list({ resource: provisionings })).find((provisioning) => !isBeingDeleted(provisioning));

const isSelected = ({ namespaceSelector, mergeWith, name }: Dependent, namespace: KubeObject): boolean =>
  namespaceSelector !== undefined &&
  !isBeingDeleted(namespace) &&
  selects(namespaceSelector, namespace.metadata.labels) &&
  !mergeWith.some((ref) => sameRef({ namespace: namespace.metadata.name, name }, ref));

export async function copiesOf(dependent: Dependent, facts: Facts): Promise<Copy[]> {
  if (dependent === MACHINE_API_DEPENDENT && !(await readProvisioning(facts))) return [];
  const names =
    dependent.namespaces ??
    (await facts.list({ resource: namespaces }))
      .filter((namespace) => isSelected(dependent, namespace))
      .map(({ metadata }) => metadata.name);
  return names.map((namespace) => copyIn(namespace, dependent));
}

const indexOf = memo((dependents: readonly Dependent[]) => {
  const named = new Map<string, Dependent[]>();
  for (const dependent of dependents) {
    for (const namespace of dependent.namespaces ?? []) {
      named.set(namespace, [...(named.get(namespace) ?? []), dependent]);
    }
  }
  return { named, selecting: dependents.filter(({ namespaceSelector }) => namespaceSelector) };
});

/** The same question as `copiesOf`, from the other side: the copies that one namespace should have. */
export async function copiesIn(
  name: string,
  dependents: readonly Dependent[],
  facts: Facts,
  matters: (dependent: Dependent) => boolean,
): Promise<Copy[]> {
  const index = indexOf(dependents);
  const [named, selecting] = [(index.named.get(name) ?? []).filter(matters), index.selecting.filter(matters)];
  const unowned = named.includes(MACHINE_API_DEPENDENT) && !(await readProvisioning(facts));
  const namespace = selecting.length > 0 ? await facts.get(namespaces, { name }) : undefined;
  return [
    ...named.filter((dependent) => !(unowned && dependent === MACHINE_API_DEPENDENT)),
    ...selecting.filter((dependent) => namespace && isSelected(dependent, namespace)),
  ].map((dependent) => copyIn(name, dependent));
}

export const copyAt = async (
  ref: Ref,
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<Copy | undefined> =>
  (await copiesIn(ref.namespace, dependents, facts, ({ name }) => name === ref.name))[0];

export async function isNamespaceGone(name: string, facts: Facts): Promise<boolean> {
  const namespace = await facts.get(namespaces, { name });
  return !namespace || isBeingDeleted(namespace);
}

const renderings = memo((facts: Facts) =>
  memo((source: Secret) =>
    memo(async (dependent: Dependent) =>
      render(dependent, source, await Promise.all(dependent.mergeWith.map((ref) => facts.get(secrets, ref)))),
    ),
  ),
);

/** Rendered once for all of a dependent's namespaces. */
export const renderWith = (facts: Facts, source: Secret, dependent: Dependent): Promise<Rendering> =>
  renderings(facts)(source)(dependent);
