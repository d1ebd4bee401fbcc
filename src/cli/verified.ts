/** How the answers of --verify are shown. Those that failed are findings. */
import type { StatusRow } from '../runtime/status.ts';
import { sectionLines } from './rows.ts';
import type { Verification } from './verify.ts';

export const describeAction = ({ action, registry }: Verification): string =>
  action === 'login' ? registry : `a ${action} of ${registry}`;

function rowOf(verification: Verification): StatusRow[] {
  const { verdict, secret = '' } = verification;
  const name = describeAction(verification);
  if (verdict === 'accepted') {
    return [{ health: 'ok', state: verdict, name, detail: `with secret ${secret}` }];
  }
  return verdict === 'open'
    ? [{ health: 'ok', state: verdict, name, detail: 'no credential is needed, so none was tried' }]
    : [];
}

export const verifiedLines = (verifications: readonly Verification[] = []): string[] =>
  sectionLines('Verified', verifications.flatMap(rowOf), Infinity);
