/** Finds the objects that a document would put into a cluster, directly or through another controller. */
import { FORMATS } from '../../core/credentials/auth-file.ts';
import { isRecord } from '../../core/encoding.ts';
import { tryParse, Unreadable } from '../../core/fact.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import { parseDocuments, type ParsedDocument } from '../../core/yaml/parse.ts';
import type { Path } from '../../core/yaml/positions.ts';

export interface Candidate extends ParsedDocument {
  /** Set if the files name the object but do not show its content. */
  readonly unreadable?: Unreadable;
}

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce(
    (parent, step) => (typeof parent === 'object' && parent ? Reflect.get(parent, step) : undefined),
    value,
  );
}

const childAt = ({ value, lineOf }: Candidate, ...path: Path): Candidate => ({
  value: valueAt(value, path),
  lineOf: (rest) => lineOf([...path, ...rest]),
});

function itemsAt(parent: Candidate, ...path: Path): Candidate[] {
  const list = valueAt(parent.value, path);
  return Array.isArray(list)
    ? list.flatMap((item, index) => (item ? childAt(parent, ...path, index) : []))
    : [];
}

/** In an ACM policy, `mustnothave` asks for an object to be absent. */
const definitionsIn = (templates: readonly Candidate[]): Candidate[] =>
  templates
    .filter(({ value }) => String(valueAt(value, ['complianceType'])).toLowerCase() !== 'mustnothave')
    .map((template) => childAt(template, 'objectDefinition'));

/** `object-templates-raw` is a string, which is YAML only after its templates have run, if it has any. */
function rawDefinitions({ value: text, lineOf }: Candidate): Candidate[] {
  if (typeof text !== 'string') return [];
  const documents = tryParse(() => parseDocuments(text, ''));
  const found =
    documents instanceof Unreadable
      ? skim(text, new Unreadable('it is inside a template, in object-templates-raw'))
      : documents.flatMap((document) => definitionsIn(itemsAt(document)));
  return found.map((each) => ({ ...each, lineOf: (path) => lineOf([]) + each.lineOf(path) }));
}

export const secretManifest = (metadata: object, fields: object): object => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata,
  type: FORMATS.dockerconfigjson.type,
  ...fields,
});

/** The Secret that an operator will make from content that is kept elsewhere. */
function secretFrom(
  source: Candidate,
  reason: string,
  fields: { name: unknown; namespace?: unknown; type: unknown },
): Candidate {
  const own = (field: string) => valueAt(source.value, ['metadata', field]);
  const { name = own('name'), namespace = own('namespace'), type = FORMATS.dockerconfigjson.type } = fields;
  return {
    value: secretManifest({ name, namespace }, { type }),
    lineOf: () => source.lineOf([]),
    unreadable: new Unreadable(reason),
  };
}

type Unwrapper = (wrapper: Candidate, field: (path: string) => unknown) => Candidate[];

/** By `Kind.group`. */
const WRAPPERS: Record<string, Unwrapper> = {
  'Policy.policy.open-cluster-management.io': (policy, field) =>
    field('spec.disabled') === true ? [] : definitionsIn(itemsAt(policy, 'spec', 'policy-templates')),
  'ConfigurationPolicy.policy.open-cluster-management.io': (policy) => [
    ...definitionsIn(itemsAt(policy, 'spec', 'object-templates')),
    ...rawDefinitions(childAt(policy, 'spec', 'object-templates-raw')),
  ],
  'ManifestWork.work.open-cluster-management.io': (work) => itemsAt(work, 'spec', 'workload', 'manifests'),
  'SyncSet.hive.openshift.io': (set) => itemsAt(set, 'spec', 'resources'),
  'SelectorSyncSet.hive.openshift.io': (set) => itemsAt(set, 'spec', 'resources'),
  'Template.template.openshift.io': (template) => itemsAt(template, 'objects'),
  // Older Templates have `apiVersion: v1`.
  'Template.': (template) => itemsAt(template, 'objects'),
  'SealedSecret.bitnami.com': (sealed, field) => [
    secretFrom(sealed, 'a SealedSecret holds its data, encrypted', {
      name: undefined,
      type: field('spec.template.type'),
    }),
  ],
  'ExternalSecret.external-secrets.io': (external, field) => [
    secretFrom(external, 'an ExternalSecret fetches its data from a secret store', {
      name: field('spec.target.name'),
      type: field('spec.target.template.type'),
    }),
  ],
  'ClusterExternalSecret.external-secrets.io': (external, field) =>
    [field('spec.namespaces')].flat().map((namespace) =>
      secretFrom(external, 'a ClusterExternalSecret fetches its data from a secret store', {
        name: field('spec.externalSecretSpec.target.name') ?? field('spec.externalSecretName'),
        namespace,
        type: field('spec.externalSecretSpec.target.template.type'),
      }),
    ),
  'VaultStaticSecret.secrets.hashicorp.com': (vault, field) => [
    secretFrom(vault, 'a VaultStaticSecret fetches its data from Vault', {
      name: field('spec.destination.name'),
      type: field('spec.destination.type'),
    }),
  ],
};

const UNWRAPPER_BY_KIND = new Map(
  Object.entries(WRAPPERS).map(([kind, unwrapper]) => [kind.toLowerCase(), unwrapper]),
);

export const groupOf = (apiVersion: unknown): string =>
  typeof apiVersion === 'string' ? apiVersion.replace(/\/?[^/]*$/, '') : '';

const unwrapperOf = ({ apiVersion, kind }: Record<string, unknown>) =>
  UNWRAPPER_BY_KIND.get(`${String(kind)}.${groupOf(apiVersion)}`.toLowerCase());

export const isWrapper = (value: Record<string, unknown>): boolean =>
  Array.isArray(value.items) || unwrapperOf(value) !== undefined;

/** The installer's configuration has no kind. */
export const isInstallConfig = (value: unknown): boolean =>
  isRecord(value) && !('kind' in value) && 'apiVersion' in value && 'baseDomain' in value;

/** The installer makes the global pull secret and a mirror set from it. */
function installedObjects(config: Candidate): Candidate[] {
  const pullSecret = childAt(config, 'pullSecret');
  const secret = {
    value: secretManifest(GLOBAL_SECRET, {
      stringData: { [FORMATS.dockerconfigjson.key]: pullSecret.value },
    }),
    lineOf: () => pullSecret.lineOf([]),
    unreadable: pullSecret.value ? undefined : new Unreadable('pullSecret is left blank'),
  };
  const mirrorSets = ['imageDigestSources', 'imageContentSources']
    .map((field) => childAt(config, field))
    .filter(({ value }) => value !== undefined)
    .map(({ value, lineOf }) => ({
      value: {
        apiVersion: 'config.openshift.io/v1',
        kind: 'ImageDigestMirrorSet',
        metadata: { name: 'image-digest-mirror' },
        spec: { imageDigestMirrors: value },
      },
      lineOf: () => lineOf([]),
    }));
  return [secret, ...mirrorSets];
}

export function unwrap(candidate: Candidate): Candidate[] {
  const { value } = candidate;
  if (isInstallConfig(value)) return installedObjects(candidate);
  if (!isRecord(value) || typeof value.kind !== 'string') return [];
  const { apiVersion, kind } = value;
  // As for kubectl, whatever has items is a list. The API leaves the kind out of the items of a SecretList.
  if (Array.isArray(value.items)) {
    const defaults = { apiVersion, kind: kind.replace(/List$/, '') };
    return itemsAt(candidate, 'items').flatMap((item) =>
      isRecord(item.value) ? unwrap({ ...item, value: { ...defaults, ...item.value } }) : [],
    );
  }
  const unwrapper = unwrapperOf(value);
  if (unwrapper) return unwrapper(candidate, (path) => valueAt(value, path.split('.'))).flatMap(unwrap);
  return [
    'sops' in value ? { ...candidate, unreadable: new Unreadable('it is encrypted with SOPS') } : candidate,
  ];
}

const OBJECT_START = /^(?=---|[ -]*objectDefinition:)/m;

const fieldIn = (text: string, name: string, before = '\\b'): string | undefined =>
  new RegExp(`${before}${name}["']?: *["']?([^\\s"',}]+)`, 'm').exec(text)?.[1];

/** Picks out which objects a text is about when it cannot be parsed, so that none of ours goes unmentioned. */
export function skim(text: string, unreadable: Unreadable): Candidate[] {
  let nextLine = 1;
  return text.split(OBJECT_START).flatMap((part) => {
    const line = nextLine;
    nextLine += part.split('\n').length - 1;
    // Deeper in an object, `kind` refers to some other one.
    const topLevel = /^[ -]*objectDefinition:/.test(part) ? '^ *' : '^(?:\\{?\\s{0,4}"|\\{.*?")?';
    const [apiVersion, kind] = ['apiVersion', 'kind'].map((name) => fieldIn(part, name, topLevel));
    const rest = part.slice(Math.max(0, part.search(/\bmetadata["']?:/)));
    const metadata = { name: fieldIn(rest, 'name'), namespace: fieldIn(rest, 'namespace') };
    const value = { apiVersion, kind, metadata, type: fieldIn(part, 'type', topLevel) };
    return kind ? [{ value, lineOf: () => line, unreadable }] : [];
  });
}
