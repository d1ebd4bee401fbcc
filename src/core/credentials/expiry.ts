/** Some passwords say when they expire. */
import { Type } from '@sinclair/typebox';
import { fromBase64, parseAs } from '../encoding.ts';
import { memo } from '../memo.ts';
import type { Credential } from './auth-file.ts';

// The bound is the last second that a Date can hold.
const Seconds = Type.Number({ minimum: 1, maximum: 8.64e12 });
const Claims = Type.Object({ exp: Seconds });
const Issued = Type.Object({ iat: Seconds });
const EcrToken = Type.Object({ payload: Type.String(), expiration: Seconds });

const ECR_LIFETIME_MS = 12 * 3_600_000;
const LONGEST_NOTICE_MS = 7 * 24 * 3_600_000;

const claimsIn = (password: string) => fromBase64(/^[\w-]+\.([\w-]+)\.[\w-]*\s*$/.exec(password)?.[1] ?? '');

/** Of a JWT, or of an ECR token, which is JSON in base64. */
export const expiryOf = memo(({ password }: Credential): number | undefined => {
  if (!password.startsWith('ey')) return undefined;
  const claims = claimsIn(password);
  const seconds = claims ? parseAs(Claims, claims)?.exp : parseAs(EcrToken, fromBase64(password))?.expiration;
  return seconds && seconds * 1000;
});

export const hasExpired = (credential: Credential, now: number): boolean =>
  (expiryOf(credential) ?? Infinity) <= now;

export const describeExpiry = (registry: string, secret: string, expiry: number, now: number): string =>
  `the token for ${registry} in secret ${secret} ${expiry <= now ? 'expired' : 'expires'} at ${new Date(expiry).toISOString()}`;

/** In the last tenth of its life, and at most a week before its end, so that a token that is renewed in time never is. */
export function isExpiring(credential: Credential, writtenAt: number | undefined, now: number): boolean {
  const expiry = expiryOf(credential);
  if (expiry === undefined) return false;
  const claims = claimsIn(credential.password);
  const issuedAt = claims
    ? (parseAs(Issued, claims)?.iat ?? 0) * 1000 || writtenAt
    : expiry - ECR_LIFETIME_MS;
  return expiry - now <= Math.min(LONGEST_NOTICE_MS, Math.max(0, expiry - (issuedAt ?? 0)) / 10);
}
