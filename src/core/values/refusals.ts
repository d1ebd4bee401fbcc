/** What a schema cannot say about `dependents`. The chart's _refusals.tpl refuses the same, and one test covers both. */
import { GLOBAL_SECRET_COPY, MACHINE_API_COPY, MCO_NAMESPACE, namespacedName, type Ref } from '../names.ts';
import { requirementsOf } from '../selector.ts';
import { sourceOf, type Dependent, type Settings } from './settings.ts';

/** The secrets that no entry may write or merge with, and why. */
export function reservedBy(settings: Settings): [Ref, string][] {
  const source = sourceOf(settings);
  const reserved: [Ref, string][] = source ? [[source, 'targets the source']] : [];
  if (settings.openshift) {
    reserved.push(
      [MACHINE_API_COPY, 'overlaps the built-in copy'],
      [{ namespace: MCO_NAMESPACE, name: GLOBAL_SECRET_COPY }, 'overlaps a copy that OpenShift keeps'],
    );
  }
  return reserved;
}

const names = (dependent: Dependent, { namespace, name }: Ref) =>
  dependent.name === name && (dependent.namespaces?.includes(namespace) ?? false);

/** Every namespace has the name label, so its mere existence selects nothing. */
const asksForALabel = (selector: Dependent['namespaceSelector']) =>
  requirementsOf(selector).some(
    ({ key, operator }) =>
      operator === 'In' || (operator === 'Exists' && key !== 'kubernetes.io/metadata.name'),
  );

/** A selector may come to match any namespace, unless the two ask for different values of one label. */
function mayOverlap(a: Dependent, b: Dependent): boolean {
  if (a.name !== b.name) return false;
  if (a.namespaces && b.namespaces) {
    return a.namespaces.some((namespace) => names(b, { namespace, name: a.name }));
  }
  const theirs = new Map(Object.entries(b.namespaceSelector?.matchLabels ?? {}));
  return Object.entries(a.namespaceSelector?.matchLabels ?? {}).every(
    ([key, value]) => (theirs.get(key) ?? value) === value,
  );
}

/** A selector's ClusterRole is for its name in every namespace. Only the chart knows whether the cluster serves policies. */
function whyGrantsTooMuch(name: string, settings: Settings): string | undefined {
  if (settings.openshift && name === GLOBAL_SECRET_COPY) return "OpenShift's own secret";
  return name === sourceOf(settings)?.name && settings.admissionPolicy?.enabled === false
    ? 'the source, which only the admission policy prevents. That needs Kubernetes 1.30 or later, and admissionPolicy.enabled'
    : undefined;
}

function* refusalsOf(dependent: Dependent, index: number, settings: Settings): Generator<string> {
  const [all, reserved] = [settings.dependents, reservedBy(settings)];
  const { name, namespaces, namespaceSelector: selector, registries, mergeWith } = dependent;
  if (!namespaces === !selector) yield 'needs either namespaces or namespaceSelector';
  if (registries.length + mergeWith.length === 0) yield 'needs registries or mergeWith';
  if (name.startsWith('pullguard-')) yield 'has a name that pullguard keeps for its own secrets';
  for (const [ref, reason] of reserved) {
    if (names(dependent, ref)) yield `${reason}, ${namespacedName(ref)}`;
  }
  const granted = selector && whyGrantsTooMuch(name, settings);
  if (granted) {
    yield `cannot use a namespaceSelector with the name ${name}: that would grant writing ${granted}`;
  }
  if (selector && !asksForALabel(selector)) {
    yield "has a namespaceSelector that is empty or only negative, so any tenant's new project would match";
  }
  for (const field of ['registries', 'serviceAccounts'] as const) {
    if (dependent[field].includes('*') && dependent[field].length > 1) {
      yield `lists "*" beside other ${field}`;
    }
  }
  const earlier = all.slice(0, index).findIndex((other) => mayOverlap(other, dependent));
  if (earlier >= 0) yield `overlaps dependents[${earlier}]`;
  for (const ref of mergeWith) {
    if (
      reserved.some(([each]) => namespacedName(each) === namespacedName(ref)) ||
      all.some((other) => names(other, ref))
    ) {
      yield `merges with ${namespacedName(ref)}, which is the source or a copy of it`;
    }
  }
}

/** The path leads to the value at fault. */
export function refusals(settings: Settings): { path: string[]; message: string }[] {
  const { dependents, openshift, pullSecret } = settings;
  const aboutSource = (message: string) => [{ path: ['pullSecret', 'source'], message }];
  if (openshift && pullSecret.source) return aboutSource('pullSecret.source is only for openshift: false');
  if (!sourceOf(settings) && dependents.some(({ registries }) => registries.length > 0)) {
    return aboutSource('dependents need a source: set pullSecret.source');
  }
  return dependents.flatMap((dependent, index) =>
    [...refusalsOf(dependent, index, settings)].map((reason) => ({
      path: ['dependents', `${index}`],
      message: `dependents[${index}] (${dependent.name}) ${reason}`,
    })),
  );
}
