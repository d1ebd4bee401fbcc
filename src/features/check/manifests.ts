/** Turns what the files say into the objects that the API server would store. */
import { decodeBase64 } from '../../core/credentials/go-decoding.ts';
import { isRecord, toBase64 } from '../../core/encoding.ts';
import { tryParse, Unreadable, type Fact } from '../../core/fact.ts';
import type { Place } from '../../core/fixes/fix.ts';
import { groupBy } from '../../core/group-by.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import { parseObject } from '../../core/validation.ts';
import type { Path } from '../../core/yaml/positions.ts';
import { machineOSConfigs, RESOURCES, secrets, type Resource } from '../../runtime/resources.ts';
import { isPlaceholder, whyDataIsWithheld, whyTemplated } from './placeholders.ts';
import { groupOf, isWrapper, type Candidate } from './unwrap.ts';

export interface Manifest {
  readonly resource: Resource;
  /** Of an unreadable object, only its name, namespace and type. */
  readonly object: KubeObject;
  readonly file: string;
  readonly lineOf: (path: Path) => number;
  /** Why the object's content is not known: it is encrypted, templated, redacted or broken. */
  readonly unreadable?: Unreadable;
  /** Where a fix for it is made. */
  readonly place: Place;
}

export const nameOfManifest = ({ resource, object }: Manifest): string =>
  `${resource.kind} ${namespacedName(object.metadata)}`;

/** The object is broken, as opposed to incomplete on purpose. */
export class InvalidObject extends Unreadable {
  constructor(
    message: string,
    /** Of a syntax error. */
    readonly line?: number,
  ) {
    super(message);
  }
}

type Fields = Record<string, unknown>;

/** As the API server does on a write. */
function foldStringData({ data = {}, stringData = {}, ...secret }: Fields): Fields {
  if (!isRecord(data) || !isRecord(stringData)) throw new Unreadable('data and stringData must be mappings');
  const folded = new Map<string, string>();
  for (const [key, value] of Object.entries(data)) {
    const bytes = typeof value === 'string' ? decodeBase64(value) : undefined;
    if (!bytes) throw new Unreadable(`data.${key} is not base64`);
    folded.set(key, bytes.toString('base64'));
  }
  for (const [key, value] of Object.entries(stringData)) {
    if (typeof value !== 'string') {
      throw new Unreadable(`stringData.${key} must be a string, so it needs quotes`);
    }
    folded.set(key, toBase64(value));
  }
  return { ...secret, data: Object.fromEntries(folded) };
}

function validate(resource: Resource, fields: Fields): KubeObject {
  if (typeof fields.apiVersion !== 'string') throw new Unreadable('it has no apiVersion');
  if (fields.kind !== resource.kind) throw new Unreadable(`the kind is spelt ${resource.kind}`);
  return parseObject(resource.schema, resource === secrets ? foldStringData(fields) : fields);
}

function whyIncomplete(resource: Resource, fields: Fields): string | undefined {
  // A policy that only waits for its status, say.
  if (resource === machineOSConfigs && !fields.spec) {
    return 'it has no spec, so something else must supply that';
  }
  return whyTemplated(fields) ?? (resource === secrets ? whyDataIsWithheld(fields) : undefined);
}

function read(resource: Resource, fields: Fields): Fact<KubeObject> {
  const incomplete = whyIncomplete(resource, fields);
  if (incomplete) return new Unreadable(incomplete);
  const object = tryParse(() => validate(resource, fields));
  return object instanceof Unreadable
    ? new InvalidObject(`not a valid ${resource.kind}: ${object.message}`)
    : object;
}

const literal = (value: unknown): string | undefined =>
  typeof value === 'string' && !isPlaceholder(value) ? value : undefined;

const RESOURCES_BY_KIND = groupBy(RESOURCES, ({ kind }) => kind.toLowerCase());

function identify({ apiVersion, kind, metadata: given }: Fields, defaultNamespace?: string) {
  const resource = RESOURCES_BY_KIND.get(String(kind).trim().toLowerCase())?.find(
    ({ group }) => typeof apiVersion !== 'string' || groupOf(apiVersion) === group,
  );
  const metadata = isRecord(given) ? given : {};
  const name = metadata.name ?? metadata.generateName;
  const namespace = resource?.namespaced ? (metadata.namespace ?? defaultNamespace) : undefined;
  return { resource, metadata, name, namespace };
}

/** What is asked of the files. */
export interface Question {
  /** The secret that an auth file is proposed for. */
  readonly source?: Ref;
  /** For manifests that name none. */
  readonly namespace?: string;
  /** A preview may look at an object in any namespace. */
  readonly previews: boolean;
}

/** Outside OpenShift's own namespaces, the rules read no built-in objects but Secrets. */
export function isOfNoUse(value: Fields, question: Question): boolean {
  if (typeof value.kind !== 'string' || !isRecord(value.metadata) || isWrapper(value)) return false;
  const { resource, namespace } = identify(value, question.namespace);
  if (!resource) return true;
  const isBulk = resource.namespaced && !resource.group.includes('.') && resource !== secrets;
  return isBulk && !question.previews && !literal(namespace)?.startsWith('openshift-');
}

/** Undefined for a kind that pullguard does not know. */
export function toManifest(
  candidate: Candidate,
  origin: Pick<Manifest, 'file' | 'place'>,
  defaultNamespace?: string,
): Manifest | undefined {
  const { value, lineOf } = candidate;
  if (!isRecord(value) || typeof value.kind !== 'string') return undefined;
  const { resource, metadata, name, namespace } = identify(value, defaultNamespace);
  if (!resource) return undefined;
  const object =
    candidate.unreadable ?? read(resource, { ...value, metadata: { ...metadata, name, namespace } });
  if (!(object instanceof Unreadable)) return { resource, object, ...origin, lineOf };
  const known = {
    metadata: { name: literal(name) ?? '(unnamed)', namespace: literal(namespace) },
    type: literal(value.type),
  };
  return { resource, object: known, ...origin, lineOf, unreadable: object };
}
