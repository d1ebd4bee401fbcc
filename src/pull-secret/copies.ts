/** Which copies there should be, and what each should hold. */
import { copyIn, type Copy } from '../core/dependents/copy.ts';
import { MACHINE_API_DEPENDENT, render, type Rendering } from '../core/dependents/render.ts';
import { selects } from '../core/dependents/selector.ts';
import { memo } from '../core/memo.ts';
import { sameRef, type Ref } from '../core/names.ts';
import { isBeingDeleted, type KubeObject, type Secret } from '../core/objects.ts';
import { guardsHosts, type Dependent, type Settings } from '../core/settings.ts';
import type { Facts } from '../ports/facts.ts';
import { namespaces, provisionings, secrets } from '../ports/resources.ts';

export const dependentsOf = (settings: Settings): readonly Dependent[] =>
  guardsHosts(settings) ? [MACHINE_API_DEPENDENT, ...settings.dependents] : settings.dependents;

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

const namedIn = memo(({ namespaces: named }: Dependent) => new Set(named));

/** The same question as `copiesOf`, for one namespace. */
export async function hasCopyIn(name: string, dependent: Dependent, facts: Facts): Promise<boolean> {
  if (dependent.namespaceSelector) {
    const namespace = await facts.get(namespaces, { name });
    return namespace !== undefined && isSelected(dependent, namespace);
  }
  return (
    namedIn(dependent).has(name) &&
    (dependent !== MACHINE_API_DEPENDENT || Boolean(await readProvisioning(facts)))
  );
}

export async function copyAt(
  ref: Ref,
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<Copy | undefined> {
  for (const dependent of dependents) {
    if (dependent.name === ref.name && (await hasCopyIn(ref.namespace, dependent, facts))) {
      return copyIn(ref.namespace, dependent);
    }
  }
  return undefined;
}

export async function isClosed(name: string, facts: Facts): Promise<boolean> {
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
