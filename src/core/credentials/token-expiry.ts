import { Type } from '@sinclair/typebox';
import { fromBase64, parseAs } from '../json.ts';
import { memo } from '../memo.ts';
import type { Credential } from './auth-file.ts';

// The bound is the last second that a Date can hold.
const Claims = Type.Object({ exp: Type.Number({ minimum: 1, maximum: 8.64e12 }) });

/** When a password expires, if it is a JWT that says so. */
export const expiryOf = memo(({ password }: Credential): number | undefined => {
  const payload = /^ey[\w-]+\.([\w-]+)\.[\w-]*\s*$/.exec(password)?.[1];
  const claims = payload === undefined ? undefined : parseAs(Claims, fromBase64(payload));
  return claims && claims.exp * 1000;
});
