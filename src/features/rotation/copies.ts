/** `--copies-in`: gives the new credential to the secrets of some namespaces that have the retired one. */
import { entriesOf, formatOf } from '../../core/credentials/auth-file.ts';
import { globMatches } from '../../core/credentials/keys.ts';
import { factOr, tryParse, tryRead, Unreadable } from '../../core/fact.ts';
import { denies } from '../../core/findings.ts';
import { memoOfRecent } from '../../core/memo.ts';
import { MCO_NAMESPACE, namespacedName, sameRef, type Ref } from '../../core/names.ts';
import { KubeObject, type Secret } from '../../core/objects.ts';
import { hasFinished, secretsReadAtStartBy } from '../../core/pods.ts';
import { sh } from '../../core/text.ts';
import { isSource } from '../../core/values/settings.ts';
import type { UserApi } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row } from '../../runtime/report.ts';
import { pods, secrets, type Resource } from '../../runtime/resources.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { credentialsInSecret } from '../search/match.ts';
import type { OldCredential } from '../search/old-credentials.ts';
import { scrubName } from '../search/scrub.ts';
import { swapIn } from '../search/swap.ts';
import { whyRelic } from '../trace/relics.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { describeFailure, verifyNew } from './rotation.ts';

export interface CopyChange {
  readonly name: string;
  /** The data keys that change. */
  readonly keys: readonly string[];
  /** Those that read it only at start, and so keep the old credential until they are restarted. */
  readonly pods: readonly string[];
}

export interface CopiesPlan {
  readonly changes: readonly CopyChange[];
  /** The secrets that keep the old credential, each with what to do. */
  readonly left: readonly Row[];
  readonly notChecked: readonly string[];
  /** Makes the changes. Returns those that failed. */
  write(): Promise<Row[]>;
}

/** Namespaces that are spelt out are listed one by one, if they are few, which needs no wider right. */
const MOST_NAMESPACES = 10;

function scanWithin<T extends KubeObject>(
  api: UserApi,
  resource: Resource<T>,
  globs: readonly string[],
  visit: (object: T) => void,
) {
  const isWide = globs.length > MOST_NAMESPACES || globs.some((glob) => glob.includes('*'));
  const isWithin = memoOfRecent((namespace) => globs.some((glob) => globMatches(glob, namespace)));
  const visitWithin = (object: T) => isWithin(object.metadata.namespace ?? '') && visit(object);
  return Promise.all(
    (isWide ? [undefined] : [...new Set(globs)]).map((namespace) =>
      api.scan({ resource, namespace }, visitWithin),
    ),
  );
}

/** By each secret's `namespace/name`. */
async function readPodsThatKeep(api: UserApi, globs: readonly string[]): Promise<Map<string, string[]>> {
  const readers = new Map<string, string[]>();
  await scanWithin(api, pods, globs, (pod) => {
    for (const name of new Set(hasFinished(pod) ? [] : secretsReadAtStartBy(pod))) {
      readers.getOrInsert(namespacedName({ ...pod.metadata, name }), []).push(pod.metadata.name);
    }
  });
  return readers;
}

type Leaving = Pick<Row, 'state' | 'detail' | 'fix'>;

const BY_HAND = 'put the new credential in it by hand';

/** Why a secret that has the credential is not to be written at all. */
async function whyUntouchable(
  secret: Secret,
  after: Secret,
  context: VerifyingContext,
): Promise<Leaving | undefined> {
  const { settings, verifier } = context;
  if (isSource(secret, settings)) {
    return { state: 'the source', fix: 'rotate it by itself, without --secret' };
  }
  const keeper = await readKeeper(secret, context);
  if (keeper) return { state: keeper.state, fix: keeper.fix };
  if (secret.immutable) {
    return { state: 'immutable', fix: 'delete it, and create it again with the new credential' };
  }
  // The old credential may have had a right to push that the new one lacks.
  const isBuilders = secret.metadata.namespace === MCO_NAMESPACE && formatOf(secret);
  const refusal =
    verifier && isBuilders && (await verifyNew(context, entriesOf(secret), after, verifier)).find(denies);
  const fix = `give it another credential: ${sh`pullguard rotate FILE --secret ${namespacedName(secret.metadata)}`}`;
  return refusal ? { state: 'refused', detail: refusal.message, fix } : undefined;
}

export async function planCopies(
  context: VerifyingContext,
  subject: Ref,
  retired: readonly OldCredential[],
  globs: readonly string[],
): Promise<CopiesPlan> {
  const { api, settings } = context;
  const heldBy = ({ data }: Secret) => tryParse(() => credentialsInSecret({ data }, retired));
  const isClean = (secret: Secret) => factOr(heldBy(secret), undefined)?.length === 0;
  const holders: { secret: Secret; data: Record<string, string> }[] = [];
  const [readers] = await Promise.all([
    tryRead(readPodsThatKeep(api, globs)),
    scanWithin(api, secrets, globs, (secret) => {
      if (sameRef(secret.metadata, subject) || whyRelic(secrets, secret, settings)) return;
      const data = swapIn(secret, retired);
      if (Object.keys(data).length > 0 || !isClean(secret)) holders.push({ secret, data });
    }),
  ]);

  const left: Row[] = [];
  const writes: (CopyChange & { secret: Secret; data: Record<string, string> })[] = [];
  for (const { secret, data } of holders) {
    const name = scrubName(namespacedName(secret.metadata), retired);
    const after = { ...secret, data: { ...secret.data, ...data } };
    const why = await whyUntouchable(secret, after, context);
    if (why?.state === 'ours' && !context.installation.whyIdle) continue;
    const keys = why ? [] : Object.keys(data);
    const rest = why ? [] : heldBy(after);
    const detail =
      rest instanceof Unreadable
        ? rest.message
        : 'it has the credential in a form that cannot be swapped exactly';
    if (why ?? (rest instanceof Unreadable || rest.length > 0)) {
      left.push({ health: 'note', name, ...(why ?? { state: 'by hand', detail, fix: BY_HAND }) });
    }
    const keeping = factOr(readers, undefined)?.get(namespacedName(secret.metadata)) ?? [];
    if (keys.length > 0) writes.push({ name, keys, pods: keeping, secret, data });
  }

  const write = async ({ name, secret: { metadata }, data }: (typeof writes)[number]): Promise<Row[]> => {
    const failure = await tryRead(
      api.patchAsUser(secrets, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, data }),
    );
    return failure instanceof Unreadable
      ? [{ health: 'failing', state: 'failed', name, detail: describeFailure(failure, retired) }]
      : [];
  };
  return {
    changes: writes.map(({ name, keys, pods: keeping }) => ({ name, keys, pods: keeping })),
    left,
    notChecked:
      readers instanceof Unreadable ? [`which pods read them only at start: ${readers.message}`] : [],
    write: async () => (await mapLimited(writes, write)).flat(),
  };
}
