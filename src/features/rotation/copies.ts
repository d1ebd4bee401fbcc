/** `--copies-in`: gives the new credential to the secrets of some namespaces that have the retired one. */
import { entriesOf, formatOf } from '../../core/credentials/auth-file.ts';
import { tryParse, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { denies } from '../../core/findings.ts';
import { rotateAlone } from '../../core/fixes/commands.ts';
import { MCO_NAMESPACE, namespacedName, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { isMergedWith, isSource } from '../../core/values/settings.ts';
import type { Row } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { credentialsInSecret, isClean } from '../search/match.ts';
import type { OldCredential } from '../search/old-credentials.ts';
import { scrubName, showUser } from '../search/scrub.ts';
import { swapIn } from '../search/swap.ts';
import { whyRelic } from '../trace/relics.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { edited, planEdits, readPodsThatKeep, scanWithin, type CopiesPlan, type Edit } from './edits.ts';
import { verifyNew } from './rotation.ts';

type Leaving = Pick<Row, 'state' | 'detail' | 'fix'>;

function whyStillHeld(held: Fact<readonly OldCredential[]>): Leaving | undefined {
  if (isClean(held)) return undefined;
  const detail = held instanceof Unreadable ? held.message : 'it has the credential where no swap is certain';
  return { state: 'by hand', detail, fix: 'put the new credential in it by hand' };
}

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
  const alone = rotateAlone(secret.metadata);
  // Through the dependent, the new credential would reach namespaces that nobody has named.
  if (isMergedWith(secret.metadata, settings)) {
    return { state: 'merged', detail: 'a dependent merges with it', fix: `rotate it by itself: ${alone}` };
  }
  // The old credential may have had a right to push that the new one lacks.
  const isBuilders = secret.metadata.namespace === MCO_NAMESPACE && formatOf(secret);
  const refusal =
    verifier && isBuilders && (await verifyNew(context, entriesOf(secret), after, verifier)).find(denies);
  const fix = `give it another credential: ${alone}`;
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
  const holders: Edit[] = [];
  const [readers] = await Promise.all([
    tryRead(readPodsThatKeep(api, globs)),
    scanWithin(api, secrets, globs, (secret) => {
      if (sameRef(secret.metadata, subject) || whyRelic(secrets, secret, settings)) return;
      const data = swapIn(secret, retired);
      if (Object.keys(data).length === 0 && isClean(heldBy(secret))) return;
      holders.push({ name: scrubName(namespacedName(secret.metadata), retired), secret, data });
    }),
  ]);

  const left: Row[] = [];
  const edits: Edit[] = [];
  for (const edit of holders) {
    const why = await whyUntouchable(edit.secret, edited(edit), context);
    if (why?.state === 'ours' && !context.installation.whyIdle) continue;
    const leaving = why ?? whyStillHeld(heldBy(edited(edit)));
    if (leaving) left.push({ health: 'note', name: edit.name, ...leaving });
    if (!why && Object.keys(edit.data).length > 0) edits.push(edit);
  }
  const swaps = retired.flatMap(({ key, login, successor }) =>
    successor ? { key, from: showUser(login), to: showUser(successor) } : [],
  );
  return { swaps, ...planEdits(api, edits, left, readers) };
}
