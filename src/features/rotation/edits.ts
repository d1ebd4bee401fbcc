/** Changes to the secrets of some namespaces, and their way back. */
import { Type, type Static } from '@sinclair/typebox';
import { globMatches } from '../../core/credentials/keys.ts';
import { sha256 } from '../../core/digest.ts';
import { factOr, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { memoOfRecent } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject, Secret } from '../../core/objects.ts';
import { hasFinished, secretsReadAtStartBy } from '../../core/pods.ts';
import { namespacesToScan, type UserApi } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row } from '../../runtime/report.ts';
import { pods, secrets, type Resource } from '../../runtime/resources.ts';
import { describeFailure } from './store.ts';

export interface Edit {
  /** As it may be shown. */
  readonly name: string;
  readonly secret: Secret;
  /** The values that change, in base64. */
  readonly data: Record<string, string>;
}

export interface CopyChange {
  readonly name: string;
  /** The data keys that change. */
  readonly keys: readonly string[];
  /** Those that read it only at start, and so keep the old credential until they are restarted. */
  readonly pods: readonly string[];
}

/** What each secret had, and a digest of what it was given. */
export const CopiesBackup = Type.Object({
  copies: Type.Array(
    Type.Object({
      namespace: Type.String({ pattern: '^[a-z0-9-]{1,63}$' }),
      name: Type.String(),
      data: Type.Record(Type.String(), Type.String()),
      replacedBy: Type.String(),
    }),
  ),
});
export type CopiesBackup = Static<typeof CopiesBackup>;

export interface CopiesPlan {
  /** Whose credential takes the place of whose. */
  readonly swaps?: readonly { readonly key: string; readonly from: string; readonly to: string }[];
  readonly changes: readonly CopyChange[];
  /** The secrets that stay as they are, each with what to do. */
  readonly left: readonly Row[];
  readonly notChecked: readonly string[];
  backup(): CopiesBackup;
  /** Makes the changes. Returns those that failed. */
  write(): Promise<Row[]>;
}

export function scanWithin<T extends KubeObject>(
  api: UserApi,
  resource: Resource<T>,
  globs: readonly string[],
  visit: (object: T) => void,
) {
  const isWide = globs.some((glob) => glob.includes('*'));
  const isWithin = memoOfRecent((namespace) => globs.some((glob) => globMatches(glob, namespace)));
  const visitWithin = (object: T) => isWithin(object.metadata.namespace ?? '') && visit(object);
  return Promise.all(
    namespacesToScan(globs, isWide).map((namespace) => api.scan({ resource, namespace }, visitWithin)),
  );
}

/** By each secret's `namespace/name`. */
export async function readPodsThatKeep(
  api: UserApi,
  globs: readonly string[],
): Promise<Map<string, string[]>> {
  const readers = new Map<string, string[]>();
  await scanWithin(api, pods, globs, (pod) => {
    for (const name of new Set(hasFinished(pod) ? [] : secretsReadAtStartBy(pod))) {
      readers.getOrInsert(namespacedName({ ...pod.metadata, name }), []).push(pod.metadata.name);
    }
  });
  return readers;
}

export const edited = ({ secret, data }: Edit): Secret => ({ ...secret, data: { ...secret.data, ...data } });

/** The secret's own values under the keys of `like`. */
const valuesOf = ({ data = {} }: Secret, like: Record<string, string>) =>
  Object.fromEntries(Object.keys(like).map((key) => [key, data[key] ?? '']));

const digestOf = (values: Record<string, string>) => sha256(JSON.stringify(values));

export function planEdits(
  api: UserApi,
  edits: readonly Edit[],
  left: readonly Row[],
  readers: Fact<Map<string, string[]>>,
): CopiesPlan {
  const write = async (edit: Edit): Promise<Row[]> => {
    const { name, secret, data } = edit;
    const patch = { metadata: { resourceVersion: secret.metadata.resourceVersion }, data };
    const failure = await tryRead(api.patchAsUser(secrets, secret.metadata, patch));
    if (!(failure instanceof Unreadable)) return [];
    return [
      { health: 'failing', state: 'failed', name, detail: describeFailure(failure, secret, edited(edit)) },
    ];
  };
  return {
    changes: edits.map(({ name, secret, data }) => ({
      name,
      keys: Object.keys(data),
      pods: factOr(readers, undefined)?.get(namespacedName(secret.metadata)) ?? [],
    })),
    left,
    notChecked:
      readers instanceof Unreadable ? [`which pods read them only at start: ${readers.message}`] : [],
    backup: () => ({
      copies: edits.map(({ secret, data }) => ({
        namespace: secret.metadata.namespace ?? '',
        name: secret.metadata.name,
        data: valuesOf(secret, data),
        replacedBy: digestOf(data),
      })),
    }),
    write: async () => (await mapLimited(edits, write)).flat(),
  };
}

/** Puts back the very bytes, and only where they are still as the swap left them. A swap in reverse would also reach those who never had the old credential. */
export async function planRestore(api: UserApi, { copies }: CopiesBackup): Promise<CopiesPlan> {
  const saved = new Map(copies.map((copy) => [namespacedName(copy), copy]));
  const namespaces = [...new Set(copies.map(({ namespace }) => namespace))];
  const edits: Edit[] = [];
  const left: Row[] = [];
  const [readers] = await Promise.all([
    tryRead(readPodsThatKeep(api, namespaces)),
    scanWithin(api, secrets, namespaces, (secret) => {
      const name = namespacedName(secret.metadata);
      const copy = saved.get(name);
      if (!copy) return;
      const stored = digestOf(valuesOf(secret, copy.data));
      if (stored === copy.replacedBy) edits.push({ name, secret, data: copy.data });
      else if (stored !== digestOf(copy.data)) {
        const fix = 'put the old credential in it by hand';
        left.push({ health: 'note', state: 'by hand', name, detail: 'it has changed since the swap', fix });
      }
    }),
  ]);
  return planEdits(api, edits, left, readers);
}
