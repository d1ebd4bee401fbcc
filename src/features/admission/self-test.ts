/** Webhooks fail open, so silence proves nothing. `status` and `helm test` send a dry run, and look for its warning. */
import { isDeepStrictEqual } from 'node:util';
import { finding } from '../../core/findings.ts';
import type { Ref } from '../../core/names.ts';
import type { Secret, WebhookConfiguration } from '../../core/objects.ts';
import type { Decision, Write } from '../../core/verdict.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { UserApi } from '../../runtime/command.ts';
import { secrets } from '../../runtime/resources.ts';

const LABEL = 'pullguard.dev/self-test';

export const isSelfTest = ({ before, after, dryRun }: Write<Secret>): boolean =>
  dryRun && after?.metadata.labels?.[LABEL] !== undefined && isDeepStrictEqual(before?.data, after.data);

export const REACHED: Decision = {
  verdict: 'allowed',
  findings: [finding('self-test', 'the API server reached pullguard')],
};

/** Whether a dry run draws the webhook's answer. One that fails open draws none. Undefined if none can be made. */
export async function isReached(
  api: UserApi,
  source: Ref,
  { webhooks }: WebhookConfiguration,
): Promise<boolean | undefined> {
  // An earlier release does not know this dry run, and would seem out of reach.
  if (!webhooks?.some(({ name }) => name?.startsWith('self-test.'))) return undefined;
  try {
    const patch = { metadata: { labels: { [LABEL]: '' } } };
    const warnings = await api.patchAsUser(secrets, source, patch, { dryRun: true });
    return warnings.some((warning) => /^\[(self-test|not-checked)\]/.test(warning));
  } catch (error) {
    // The user may not write the source, or it is absent.
    if (failedWith(error, 400, 403, 404, 422)) return undefined;
    throw error;
  }
}
