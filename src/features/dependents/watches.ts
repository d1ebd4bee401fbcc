/** What the dependents need watched, which changes with the values. */
import { refOf, type Ref } from '../../core/names.ts';
import type { KubeObject, Secret } from '../../core/objects.ts';
import {
  namespaces,
  provisionings,
  secrets,
  serviceAccounts,
  workloads,
  type Resource,
} from '../../runtime/resources.ts';
import type { WantedWatch } from '../../runtime/watch-set.ts';
import { EVERY_ACCOUNT, type Declared, type ResolvedDependent } from './core/entry.ts';
import type { WorkloadRef } from './restart-facts.ts';

/** They are given names and never entries, since a watch outlasts a change of the entry that asked for it. */
export interface Listeners {
  source(source: Secret, gone: boolean): void;
  /** The copy itself, or else something that bears on it. */
  copy(ref: Ref, secret?: Secret): void;
  workload(ref: WorkloadRef, copy: Ref): void;
  /** Something that bears on every copy of this name. */
  dependent(name: string): void;
}

function* watchesFor(dependent: ResolvedDependent, on: Listeners): Generator<WantedWatch> {
  const { name } = dependent;
  const copyOf = ({ metadata }: KubeObject) => ({ namespace: metadata.namespace ?? '', name });
  const everyCopy = () => on.dependent(name);

  for (const namespace of dependent.namespaces ?? [undefined]) {
    // A watch that fails or recovers is how the loss or the return of a Role shows.
    const onHealthChange = namespace ? () => on.copy({ namespace, name }) : everyCopy;
    // By name only, so that no other secret is ever cached, and RBAC can be limited to that name.
    const named = (
      resource: Resource,
      target: string | undefined,
      onChange: WantedWatch['onChange'],
    ): WantedWatch => ({
      purpose: `target ${name}`,
      scope: { resource, namespace, name: target },
      onChange,
      onHealthChange,
    });
    yield named(secrets, name, (secret) => on.copy(copyOf(secret), secret));
    for (const account of dependent.serviceAccounts) {
      yield named(serviceAccounts, account === EVERY_ACCOUNT ? undefined : account, (object) =>
        on.copy(copyOf(object)),
      );
    }
    for (const { kind, name: target } of dependent.restart) {
      yield named(workloads[kind], target, (object) =>
        on.workload({ ...refOf(object), kind }, copyOf(object)),
      );
    }
  }
  const shared = { purpose: `input ${name}`, onChange: everyCopy, onHealthChange: everyCopy };
  for (const ref of dependent.mergeWith) yield { ...shared, scope: { resource: secrets, ...ref } };
  if (dependent.ownedByProvisioning) yield { ...shared, scope: { resource: provisionings } };
  if (dependent.namespaceSelector) {
    const onChange = ({ metadata }: KubeObject) => on.copy({ namespace: metadata.name, name });
    yield { ...shared, scope: { resource: namespaces }, onChange };
  }
}

export function watchesOf({ source, dependents }: Declared, on: Listeners): WantedWatch[] {
  const watches = dependents.flatMap((dependent) => [...watchesFor(dependent, on)]);
  if (!source) return watches;
  const onChange = (secret: Secret, gone: boolean) => on.source(secret, gone);
  return [{ scope: { resource: secrets, ...source }, onChange, essential: true }, ...watches];
}
