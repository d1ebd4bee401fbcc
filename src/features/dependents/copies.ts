/** Which copies there should be, and what each should hold. */
import { memo } from '../../core/memo.ts';
import type { Ref } from '../../core/names.ts';
import { isBeingDeleted, type KubeObject, type Secret } from '../../core/objects.ts';
import { selects } from '../../core/selector.ts';
import type { Facts } from '../../runtime/facts.ts';
import { namespaces, provisionings, secrets } from '../../runtime/resources.ts';
import { copyIn, type Copy } from './core/copy.ts';
import { candidatesIn, type ResolvedDependent } from './core/entry.ts';
import { render, type Rendering } from './core/render.ts';

export const readProvisioning = async (facts: Facts) =>
  (await facts.list({ resource: provisionings })).find((provisioning) => !isBeingDeleted(provisioning));

const lacksOwner = async ({ ownedByProvisioning }: ResolvedDependent, facts: Facts) =>
  ownedByProvisioning === true && !(await readProvisioning(facts));

const isSelected = ({ namespaceSelector, except }: ResolvedDependent, namespace: KubeObject): boolean =>
  namespaceSelector !== undefined &&
  !isBeingDeleted(namespace) &&
  selects(namespaceSelector, namespace.metadata.labels) &&
  !except?.includes(namespace.metadata.name);

export async function copiesOf(dependent: ResolvedDependent, facts: Facts): Promise<Copy[]> {
  if (await lacksOwner(dependent, facts)) return [];
  const names =
    dependent.namespaces ??
    (await facts.list({ resource: namespaces }))
      .filter((namespace) => isSelected(dependent, namespace))
      .map(({ metadata }) => metadata.name);
  return names.map((namespace) => copyIn(namespace, dependent));
}

/** The same question as `copiesOf`, from the other side: the copies that one namespace should have. */
export async function copiesIn(
  name: string,
  dependents: readonly ResolvedDependent[],
  facts: Facts,
  matters: (dependent: ResolvedDependent) => boolean,
): Promise<Copy[]> {
  const copies: Copy[] = [];
  for (const dependent of candidatesIn(name, dependents).filter(matters)) {
    const namespace = dependent.namespaceSelector && (await facts.get(namespaces, { name }));
    const belongs = dependent.namespaces ?? (namespace && isSelected(dependent, namespace));
    if (belongs && !(await lacksOwner(dependent, facts))) copies.push(copyIn(name, dependent));
  }
  return copies;
}

export const copyAt = async (
  ref: Ref,
  dependents: readonly ResolvedDependent[],
  facts: Facts,
): Promise<Copy | undefined> =>
  (await copiesIn(ref.namespace, dependents, facts, ({ name }) => name === ref.name))[0];

export async function isNamespaceGone(name: string, facts: Facts): Promise<boolean> {
  const namespace = await facts.get(namespaces, { name });
  return !namespace || isBeingDeleted(namespace);
}

/** A key to remember renderings by, where there is no source. */
const NO_SOURCE: Secret = { metadata: { name: '' } };

const renderings = memo((facts: Facts) =>
  memo((source: Secret) =>
    memo(async (dependent: ResolvedDependent) => {
      const extras = await Promise.all(dependent.mergeWith.map((ref) => facts.get(secrets, ref)));
      return render(dependent, source === NO_SOURCE ? undefined : source, extras);
    }),
  ),
);

/** Rendered once for all of a dependent's namespaces. */
export const renderWith = (
  facts: Facts,
  source: Secret | undefined,
  dependent: ResolvedDependent,
): Promise<Rendering> => renderings(facts)(source ?? NO_SOURCE)(dependent);
