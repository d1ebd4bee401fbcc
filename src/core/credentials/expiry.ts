/** Some passwords say when they expire. */
import { Type } from '@sinclair/typebox';
import { fromBase64, parseAs } from '../encoding.ts';
import { memo } from '../memo.ts';
import type { Credential } from './auth-file.ts';

// The bound is the last second that a Date can hold.
const Seconds = Type.Number({ minimum: 1, maximum: 8.64e12 });
const Claims = Type.Object({ exp: Seconds });
const EcrToken = Type.Object({ payload: Type.String(), expiration: Seconds });

/** Of a JWT, or of an ECR token, which is JSON in base64. */
export const expiryOf = memo(({ password }: Credential): number | undefined => {
  if (!password.startsWith('ey')) return undefined;
  const claims = /^[\w-]+\.([\w-]+)\.[\w-]*\s*$/.exec(password)?.[1];
  const seconds = claims
    ? parseAs(Claims, fromBase64(claims))?.exp
    : parseAs(EcrToken, fromBase64(password))?.expiration;
  return seconds && seconds * 1000;
});

export const hasExpired = (credential: Credential, now: number): boolean =>
  (expiryOf(credential) ?? Infinity) <= now;

export const describeExpiry = (registry: string, secret: string, expiry: number, now: number): string =>
  `the token for ${registry} in secret ${secret} ${expiry <= now ? 'expired' : 'expires'} at ${new Date(expiry).toISOString()}`;
