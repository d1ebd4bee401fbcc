/** The entries of `dependents`, and the built-in one, each with all that is needed to keep its copies. */
import { groupBy } from '../../../core/group-by.ts';
import { memo } from '../../../core/memo.ts';
import { GLOBAL_SECRET, MACHINE_API_COPY, type Ref } from '../../../core/names.ts';
import { reservedBy } from '../../../core/values/refusals.ts';
import { guardsHosts, sourceOf, type Dependent, type Settings } from '../../../core/values/settings.ts';

export interface ResolvedDependent extends Dependent {
  /** Absent if it consists of `mergeWith` alone. */
  readonly source?: Ref;
  /** The namespaces in which its name is the source's, or another secret's that a selector must leave alone. */
  readonly except?: readonly string[];
  /** Its copy exists only where a Provisioning does, which owns it. */
  readonly ownedByProvisioning?: boolean;
  /** Machines boot from it, so it never waits behind other copies. */
  readonly critical?: boolean;
}

const MACHINE_API_DEPENDENT: ResolvedDependent = {
  name: MACHINE_API_COPY.name,
  namespaces: [MACHINE_API_COPY.namespace],
  format: 'machine-api',
  registries: ['*'],
  mergeWith: [],
  adopt: true,
  serviceAccounts: [],
  restart: [],
  source: GLOBAL_SECRET,
  ownedByProvisioning: true,
  critical: true,
};

export const dependentsOf = memo((settings: Settings): readonly ResolvedDependent[] => [
  ...(guardsHosts(settings) ? [MACHINE_API_DEPENDENT] : []),
  ...settings.dependents.map((entry) => ({
    ...entry,
    source: entry.registries.length > 0 ? sourceOf(settings) : undefined,
    except: [...reservedBy(settings).map(([ref]) => ref), ...entry.mergeWith]
      .filter(({ name }) => name === entry.name)
      .map(({ namespace }) => namespace),
  })),
]);

/** What the values ask for. It changes while a replica runs. */
export interface Declared {
  readonly source?: Ref;
  readonly dependents: readonly ResolvedDependent[];
  /** The names of entries that only another release can read. */
  readonly unreadable: readonly string[];
}

export const declaredBy = (settings: Settings, unreadable: readonly string[] = []): Declared => ({
  source: sourceOf(settings),
  dependents: dependentsOf(settings),
  unreadable,
});

/** Stands for the namespaces of a selector. */
export const ANY_NAMESPACE = '*';

export const placesOf = (dependents: readonly ResolvedDependent[]) =>
  dependents.flatMap((dependent) =>
    (dependent.namespaces ?? [ANY_NAMESPACE]).map((namespace) => ({
      namespace,
      name: dependent.name,
      dependent,
    })),
  );

const indexOf = memo((dependents: readonly ResolvedDependent[]) =>
  groupBy(placesOf(dependents), ({ namespace }) => namespace),
);

/** The entries that name this namespace, and the ones whose selector may match it. */
export const candidatesIn = (
  namespace: string,
  dependents: readonly ResolvedDependent[],
): ResolvedDependent[] =>
  [namespace, ANY_NAMESPACE]
    .flatMap((key) => indexOf(dependents).get(key) ?? [])
    .map(({ dependent }) => dependent)
    .filter(({ except }) => !except?.includes(namespace));

export const candidatesAt = (ref: Ref, dependents: readonly ResolvedDependent[]): ResolvedDependent[] =>
  candidatesIn(ref.namespace, dependents).filter(({ name }) => name === ref.name);

/** In `serviceAccounts`. */
export const EVERY_ACCOUNT = '*';

export const includesAccount = (accounts: readonly string[], name: string): boolean =>
  accounts.includes(name) || accounts.includes(EVERY_ACCOUNT);
