/** The write of a rotation, and the mark by which a later run knows it. */
import { contentOf, dataKeyOf, entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { digesterFor } from '../../core/digest.ts';
import { Unreadable } from '../../core/fact.ts';
import { ANNOTATION } from '../../core/names.ts';
import { annotation, type Secret } from '../../core/objects.ts';
import { shorten } from '../../core/text.ts';
import { Denied, failedWith } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { secrets } from '../../runtime/resources.ts';
import { stampReason } from '../history/history.ts';
import { compareWithSource, secretIn } from '../search/old-credentials.ts';
import { scrub } from '../search/scrub.ts';
/** Keyed by the new content, so that only someone who may read the secret can try a guess. */
function digestOfRetired(old: Entries, after: Secret): string {
  const retired = compareWithSource(old, entriesOf(after)).retired.map(
    ({ login }) => `${login.username}:${secretIn(login.password)}`,
  );
  return digesterFor(Buffer.from(contentOf(after) ?? ''))(JSON.stringify([...new Set(retired)].sort()));
}

/** Whether `rotate` wrote the secret's content, and so retired exactly the credentials that only `old` has. */
export const hasReplaced = (stored: Secret, old: Entries): boolean =>
  annotation(stored, ANNOTATION.replaced) === digestOfRetired(old, stored);

/** Fails with 409 if the secret has changed since it was read. Returns the webhook's warnings. */
export function storeRotation(
  { api }: CommandContext,
  before: Secret,
  after: Secret,
  reason?: string,
): Promise<string[]> {
  const annotations = {
    [ANNOTATION.reason]: reason ? stampReason(reason, before) : null,
    [ANNOTATION.replaced]: digestOfRetired(entriesOf(before), after),
  };
  return api.patchAsUser(secrets, before.metadata, {
    metadata: { resourceVersion: before.metadata.resourceVersion, annotations },
    data: { [dataKeyOf(after)]: contentOf(after) },
  });
}

/** Another webhook's reason may quote what it was sent. */
export function describeFailure(error: Unreadable, before: Secret, after: Secret): string {
  if (failedWith(error, 409)) return 'someone else changed it meanwhile';
  if (!(error instanceof Denied)) return error.message;
  return `${error.message}: ${shorten(scrub(error.reason(), [before, after]), 600)}`;
}
