/** Visits every object of every kind that the cluster can list. */
import pLimit from 'p-limit';
import { tryRead, Unreadable } from '../../core/fact.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { UserApi } from '../../runtime/command.ts';
import { qualifiedName, type Resource } from '../../runtime/resources.ts';

/** Each has one request in flight. This runs against production. */
const KINDS_AT_ONCE = 6;

/** By `plural.group`, or by group. These store nothing of their own that people write. */
const PASSED_OVER = new Map(
  Object.entries({
    measurements: ['metrics.k8s.io', 'custom.metrics.k8s.io', 'external.metrics.k8s.io', 'componentstatuses'],
    'another view of a kind that is searched': [
      'events.events.k8s.io',
      'project.openshift.io',
      'imagestreamtags.image.openshift.io',
      'imagetags.image.openshift.io',
      'appliedclusterresourcequotas.quota.openshift.io',
      ...['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'].map(
        (plural) => `${plural}.authorization.openshift.io`,
      ),
    ],
    "the contents of operators' catalogues": ['packages.operators.coreos.com'],
  }).flatMap(([why, names]) => names.map((name) => [name, why] as const)),
);

export interface Searched {
  readonly objects: number;
  readonly kinds: number;
  readonly passedOver: readonly { readonly kind: string; readonly why: string }[];
  /** Kinds that could not be listed to their end, and groups that did not say which kinds they have. */
  readonly unlisted: readonly { readonly kind: string; readonly why: string }[];
}

interface Visitor {
  visit(resource: Resource, object: KubeObject): void;
  /** A group that could not be asked has no plural. */
  skips(resource: Pick<Resource, 'group'> & Partial<Resource>): boolean;
  onProgress?: (text: string) => void;
}

export async function visitEveryObject(api: UserApi, visitor: Visitor): Promise<Searched> {
  const { resources, failures } = await api.discover();
  const passedOver: Searched['passedOver'][number][] = [];
  const isWanted = (resource: Parameters<Visitor['skips']>[0]) => {
    const kind = qualifiedName(resource);
    const why = PASSED_OVER.get(kind) ?? PASSED_OVER.get(resource.group);
    if (why) passedOver.push({ kind, why });
    return !why && !visitor.skips(resource);
  };
  const unlisted = failures.filter(isWanted).map(({ group, why }) => ({ kind: group, why }));
  const wanted = resources.filter(isWanted);
  let objects = 0;
  let kinds = 0;
  await pLimit(KINDS_AT_ONCE).map(wanted, async (resource) => {
    const failure = await tryRead(
      api.scan({ resource }, (object) => {
        visitor.visit(resource, object);
        if (objects++ % 100 === 0) {
          visitor.onProgress?.(`Searched ${objects} objects, and ${kinds} of ${wanted.length} kinds`);
        }
      }),
    );
    if (failure instanceof Unreadable) unlisted.push({ kind: qualifiedName(resource), why: failure.message });
    else kinds++;
  });
  return { objects, kinds, passedOver, unlisted: unlisted.sort((a, b) => (a.kind < b.kind ? -1 : 1)) };
}
