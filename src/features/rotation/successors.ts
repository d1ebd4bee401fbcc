/** Whether the credentials that a secret already has may be handed to the copies of an old file. */
import { entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { describeExpiry, expiryOf, hasExpired } from '../../core/credentials/expiry.ts';
import { asWarning, denies, finding, type Finding } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { compareWithSource } from '../search/old-credentials.ts';
import { showUser } from '../search/scrub.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { verifyNew, type RotationPlan } from './rotation.ts';
import { hasReplaced } from './store.ts';

export async function planSuccessors(
  context: VerifyingContext,
  stored: Secret,
  old: Entries,
  force?: boolean,
): Promise<RotationPlan> {
  const [secret, entries, now] = [namespacedName(stored.metadata), entriesOf(stored), Date.now()];
  const { retired, current } = compareWithSource(old, entries);
  // A team's own credential may stand under the same key, and the secret's is no successor to that.
  const isItsPast = current.length > 0 || hasReplaced(stored, old);
  const findings = retired.flatMap(({ key: registry, login, successor }): Finding | Finding[] => {
    if (!successor) return [];
    if (hasExpired(successor, now)) {
      const message = describeExpiry(registry, secret, expiryOf(successor) ?? 0, now);
      return finding('token-expired', message, { secret, registry });
    }
    if (isItsPast || successor.username === login.username) return [];
    const message = `nothing shows that secret ${secret} ever had user ${showUser(login)}'s credential for ${registry}, whose copies would get user ${showUser(successor)}'s`;
    const fixes = [
      'if another secret has its successor, name that with --secret',
      'if they are to have this one, add --force',
    ];
    const found = finding('other-user', message, { secret, registry, fixes });
    return force ? asWarning(found) : found;
  });
  const { verifier } = context;
  if (verifier && !findings.some(denies)) {
    // Only what takes the place of something is handed out.
    const was = new Map([...entries].map(([key, entry]) => [key, old.get(key) ?? entry]));
    findings.push(...(await verifyNew(context, was, stored, verifier)));
  }
  return { findings, verified: verifier?.verifications, registries: { added: [], removed: [], changed: [] } };
}
