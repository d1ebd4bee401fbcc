import { createHmac, hash } from 'node:crypto';
import { Type } from '@sinclair/typebox';

/** Digests content under a secret key, so that the result can be published without allowing guesses. */
export type Digester = (content: string | Buffer) => string;

/** `<key id>.<value>`. */
export const Digest = Type.String({ pattern: '^[0-9a-f]{6}\\.[0-9a-f]{20}$' });

/** With no key, so only for what is no secret, or is never shown. */
export const sha256 = (content: string | Buffer): string => hash('sha256', content);

export function digesterFor(key: Buffer): Digester {
  const keyId = sha256(key).slice(0, 6);
  return (content) => `${keyId}.${createHmac('sha256', key).update(content).digest('hex').slice(0, 20)}`;
}

/** A digest under the key of `like` that matches no content. */
export const unmatchable = (like: string): string => like.replace(/\..*/, `.${'0'.repeat(20)}`);

/** Digests under different keys say nothing about a change, and must never cause a restart. */
export const sameKey = (a: string, b: string): boolean => a.split('.')[0] === b.split('.')[0];
