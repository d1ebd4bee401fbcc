/**
 * Renews the self-managed certificate in three steps, an overlap apart, so that no request fails: add the next
 * CA to the bundle, serve the next certificate, drop the old CA. Each step is one conditional write to the Secret.
 */
import { certificatesIn, identityIn, type Identity, type KeyPair } from '../core/certificates.ts';
import { fromBase64, toBase64 } from '../core/encoding.ts';
import { ANNOTATION } from '../core/names.ts';
import { annotation, type Secret } from '../core/objects.ts';

interface Situation {
  readonly secret?: Secret;
  /** What this replica serves now. */
  readonly serving?: Identity;
  /** Whether every webhook has the Secret's bundle. */
  readonly published: boolean;
  readonly host: string;
  readonly lifetimeMs: number;
  readonly now: number;
}

type Renewal =
  | { readonly waitMs: number }
  | {
      readonly message: string;
      readonly data: (issue: () => Promise<KeyPair>) => Promise<Record<string, string | null>>;
    };

/** Longer than it takes a replica to notice a silent watch. */
const LONGEST_OVERLAP_MS = 5 * 60 * 1000;

const caOf = ({ cert }: KeyPair) => certificatesIn(cert).at(-1) ?? '';

export const bundleIn = (secret: Secret | undefined): string => fromBase64(secret?.data?.['ca.crt'] ?? '');

const dataFor = (current: KeyPair, next: KeyPair | undefined, trusted: readonly KeyPair[]) => ({
  'tls.crt': toBase64(current.cert),
  'tls.key': toBase64(current.key),
  'next.crt': next ? toBase64(next.cert) : null,
  'next.key': next ? toBase64(next.key) : null,
  'ca.crt': toBase64(trusted.map(caOf).join('')),
});

const stage = (current: KeyPair, message: string): Renewal => ({
  message,
  data: async (issue) => {
    const next = await issue();
    return dataFor(current, next, [current, next]);
  },
});

const settle = (message: string, current: KeyPair, trusted: readonly KeyPair[]): Renewal => ({
  message,
  data: () => Promise.resolve(dataFor(current, undefined, trusted)),
});

export function planRenewal({ secret, serving, published, host, lifetimeMs, now }: Situation): Renewal {
  const valid = (identity?: Identity) =>
    identity?.leaf.checkHost(host) && identity.expiresAt > now ? identity : undefined;
  const current = valid(identityIn(secret));
  const next = valid(identityIn(secret, 'next'));
  const bundle = bundleIn(secret);

  if (!current) {
    // Someone who deletes the Secret wants a new key, and gets one without a failed request.
    const stillGood = valid(serving);
    if (stillGood) return stage(stillGood, 'Restored the Secret, and made the next certificate');
    return {
      message: 'Made a CA and a certificate',
      data: async (issue) => {
        const first = await issue();
        return dataFor(first, undefined, [first]);
      },
    };
  }
  if (![current, next ?? current].every((each) => bundle.includes(caOf(each)))) {
    return stage(current, 'Mended the CA bundle');
  }

  const overlapMs = Math.min(LONGEST_OVERLAP_MS, lifetimeMs / 10);
  const overlapLeft = (Date.parse(annotation(secret, ANNOTATION.tlsStepAt) ?? '') || 0) + overlapMs - now;
  if (next ?? bundle !== caOf(current)) {
    if (overlapLeft > 0 || !published) return { waitMs: overlapLeft > 0 ? overlapLeft : overlapMs };
    return next
      ? settle('Began to serve the next certificate', next, [current, next])
      : settle('Dropped the old CA', current, [current]);
  }
  const renewIn = current.expiresAt - lifetimeMs / 3 - now;
  return renewIn > 0 ? { waitMs: renewIn } : stage(current, 'Made the next certificate');
}
