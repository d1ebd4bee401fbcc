/** `--verify`: whether the registries still take the old credentials. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import { isForRegistry } from '../../core/credentials/keys.ts';
import { hostOfKey } from '../../core/credentials/lookup.ts';
import { someOf } from '../../core/text.ts';
import type { OldCredential } from '../search/old-credentials.ts';
import type { Verifier } from '../verify/verifier.ts';

export interface Revocation {
  readonly key: string;
  readonly verdict: 'revoked' | 'still accepted' | 'no verdict' | 'not asked';
  readonly reason?: string;
}

async function ask({ key, login }: OldCredential, verifier: Verifier): Promise<Revocation> {
  if (!isForRegistry(key)) {
    return { key, verdict: 'not asked', reason: 'it is for no registry' };
  }
  const { verdict, reason } = await verifier.logIn(hostOfKey(key), login);
  if (verdict === 'accepted') return { key, verdict: 'still accepted' };
  if (verdict === 'open') {
    return { key, verdict: 'no verdict', reason: 'the registry asks for no credential' };
  }
  if (verdict !== 'refused') return { key, verdict: 'no verdict', reason };
  return login.isToken
    ? {
        key,
        verdict: 'no verdict',
        reason: 'it is an identity token, which may be refused as a password and still work',
      }
    : { key, verdict: 'revoked', reason };
}

export const askAboutRevocation = (
  retired: readonly OldCredential[],
  verifier: Verifier,
): Promise<Revocation[]> => Promise.all(retired.map((each) => ask(each, verifier)));

export const REVOCATION_HEALTH: Record<Revocation['verdict'], Health> = {
  revoked: 'ok',
  'still accepted': 'failing',
  'no verdict': 'unknown',
  'not asked': 'note',
};

/** The answer is yes only if it was safe, and has been done. */
export function withRevocations(safety: Conclusion, revocations: readonly Revocation[]): Conclusion {
  const keys = (some: readonly Revocation[]) => someOf([...new Set(some.map(({ key }) => key))], 5);
  const revoked = revocations.filter(({ verdict }) => verdict === 'revoked');
  const evidence = revocations.map((each) => ({
    ...each,
    health:
      REVOCATION_HEALTH[revoked.length === 0 && each.verdict === 'not asked' ? 'no verdict' : each.verdict],
  }));
  const { answer, reason } = conclude(evidence, {
    no: (accepted) => `It is still accepted by ${keys(accepted)}.`,
    cannotTell: (unsure) => `There is no verdict on whether it is revoked at ${keys(unsure)}.`,
    yes: `It is revoked at ${keys(revoked)}.`,
  });
  const worst = (['no', 'cannot tell'] as const).find((each) => each === answer || each === safety.answer);
  return { answer: worst ?? 'yes', reason: `${safety.reason} ${reason}` };
}
