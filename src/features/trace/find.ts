/** The objects that hold an old credential, and those that could not be looked into. */
import { formatOf } from '../../core/credentials/auth-file.ts';
import { factOr, tryParse, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { LAST_APPLIED, namespacedName } from '../../core/names.ts';
import { annotation, type KubeObject, type Secret } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import type { Key } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { qualifiedName, secrets, type Resource } from '../../runtime/resources.ts';
import { storedCredentials } from '../machines/question.ts';
import { Budget } from '../search/budget.ts';
import { visitEveryObject, type Searched } from '../search/every-object.ts';
import { asJson, credentialsInSecret, credentialsInText, isClean, isCleanText } from '../search/match.ts';
import type { OldCredential } from '../search/old-credentials.ts';
import { WITHHELD } from '../search/scrub.ts';
import { swapIn } from '../search/swap.ts';
import { isSubject, type TraceContext } from './holder.ts';
import { whyRelic } from './relics.ts';

export interface Found {
  readonly resource: Resource;
  /** Its metadata. Of a Docker secret, all of it. */
  readonly object: Secret;
  readonly key: Key;
  /** As it may be shown. */
  readonly name: string;
  readonly held: Fact<readonly OldCredential[]>;
  /** Some of the fields that have it. */
  readonly fields: readonly string[];
  /** What its last-applied annotation has. */
  readonly inManifest: readonly OldCredential[];
  readonly relic?: string;
  readonly isSwappable: boolean;
}

const MOST_FIELDS = 3;

export const isSecret = (resource: Resource): boolean => qualifiedName(resource) === secrets.plural;

/** Goes down as far as a part still has the credential by itself. */
function fieldsHolding(value: unknown, holds: (part: unknown) => boolean, path = '', depth = 0): string[] {
  const members = typeof value === 'object' && value !== null && depth < 8 ? Object.entries(value) : [];
  const inner: string[] = [];
  for (const [key, member] of members.slice(0, 200)) {
    if (inner.length >= MOST_FIELDS || holds(key) || !holds(member)) continue;
    const step = Array.isArray(value) ? `[${key}]` : `${path && '.'}${key}`;
    inner.push(...fieldsHolding(member, holds, path + step, depth + 1));
  }
  return inner.length > 0 || path === '' ? inner.slice(0, MOST_FIELDS) : [path];
}

/** Whatever is printed of an object must not be a credential. What cannot be searched in time is withheld too. */
function withoutCredentials(
  metadata: Secret['metadata'],
  credentials: readonly OldCredential[],
): Secret['metadata'] {
  const json = JSON.stringify(metadata);
  if (isCleanText(json, credentials)) return metadata;
  const budget = new Budget();
  return JSON.parse(json, (key, value: unknown) =>
    typeof value !== 'string' ||
    isCleanText(`${key}=${value}`, credentials, value === metadata.name ? undefined : budget)
      ? value
      : WITHHELD,
  ) as Secret['metadata'];
}

/** Takes the object as the API serves it, and changes it. Undefined if there is nothing to tell of it. */
function inspect(
  resource: Resource,
  object: Secret,
  { retired, question, settings }: TraceContext,
): Found | undefined {
  const { metadata } = object;
  const manifest = annotation(object, LAST_APPLIED);
  Reflect.deleteProperty(metadata.annotations ?? {}, LAST_APPLIED);
  // These repeat the names of the fields, and nothing else.
  const managedFields = metadata.managedFields?.map(({ manager }) => ({ manager }));
  metadata.managedFields = undefined;
  const search = (value: unknown, budget?: Budget) =>
    tryParse(() => credentialsInText(asJson(value), retired, budget));
  const inObject = isSecret(resource) ? tryParse(() => credentialsInSecret(object, retired)) : search(object);
  const inManifest = manifest === undefined ? [] : search(manifest);
  if (isClean(inObject) && isClean(inManifest)) return undefined;

  const held = isClean(inObject) && inManifest instanceof Unreadable ? inManifest : inObject;
  const relic = whyRelic(resource, object, settings);
  const unprintable = [...retired, ...storedCredentials(question)];
  const shown = { ...withoutCredentials(metadata, unprintable), managedFields };
  const budget = new Budget();
  const holds = (part: unknown) => part !== undefined && factOr(search(part, budget), []).length > 0;
  const fields =
    relic || held instanceof Unreadable || isSecret(resource) ? [] : fieldsHolding(object, holds);
  return {
    resource,
    object:
      isSecret(resource) && formatOf(object)
        ? { ...object, metadata: shown }
        : { metadata: shown, type: object.type },
    key: { namespace: metadata.namespace, name: metadata.name },
    name: namespacedName(shown),
    held,
    fields: fields
      .filter((field) => isCleanText(asJson(field), unprintable))
      .map((field) => shorten(field, 120)),
    inManifest: factOr(inManifest, []),
    relic,
    isSwappable: isSecret(resource) && !object.immutable && Object.keys(swapIn(object, retired)).length > 0,
  };
}

interface Outcome {
  readonly found: readonly Found[];
  /** Undefined if only the suspects were looked at. */
  readonly searched?: Searched;
}

export const findObjects = memo(async (context: TraceContext): Promise<Outcome> => {
  const { api, facts, subject, suspects, ignores, onProgress } = context;
  const found = new Map<string, Found>();
  const visit = (resource: Resource, object: KubeObject) => {
    const result = inspect(resource, object, context);
    // Revoking what the source holds is never safe.
    const isSource = isSecret(resource) && isSubject(object, context);
    if (result && (isSource || !ignores.accepts(resource, result.key))) {
      found.set(`${qualifiedName(resource)} ${namespacedName(result.key)}`, result);
    }
  };
  // By name, since someone who may not list secrets may still read it.
  const stored = subject && (await facts.get(secrets, subject));
  if (stored) visit(secrets, structuredClone(stored));
  await mapLimited(suspects ?? [], ({ resource, key }) =>
    api.scan({ resource, ...key }, (object) => visit(resource, object)),
  );
  const searched = suspects
    ? undefined
    : await visitEveryObject(api, { visit, skips: ignores.accepts, onProgress });
  return { found: [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, each]) => each), searched };
});
