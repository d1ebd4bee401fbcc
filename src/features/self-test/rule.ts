import { finding } from '../../core/findings.ts';
import type { Secret } from '../../core/objects.ts';
import type { Rule } from '../../runtime/admission.ts';
import { secrets } from '../../runtime/resources.ts';

const concerns = ({ metadata }: Secret): boolean =>
  metadata.labels?.['pullguard.dev/self-test'] !== undefined;

/** Webhooks fail open, so silence proves nothing. `helm test` sends this dry run, and looks for the warning. */
export const selfTestRule: Rule<Secret> = {
  resource: secrets,
  mode: 'warn',
  concerns,
  applies: ({ after, dryRun }) => dryRun && after !== undefined && concerns(after),
  judge: () => Promise.resolve([finding('self-test', 'the API server reached pullguard')]),
};
