import { createPrivateKey, X509Certificate } from 'node:crypto';
import { getCACertificates } from 'node:tls';
import { fromBase64 } from './encoding.ts';
import type { Secret } from './objects.ts';
import type { Settings } from './values/settings.ts';

/** In PEM. The certificate is followed by its CA's. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** One for each mode, since service-ca will not take over a Secret that someone else made. */
export const tlsSecretName = ({ tls }: Settings): string =>
  tls.mode === 'self-managed' ? 'pullguard-tls' : `pullguard-${tls.mode}`;

export const certificatesIn = (pem: string): string[] =>
  pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\r?\n?/g) ?? [];

export interface Identity extends KeyPair {
  readonly leaf: X509Certificate;
  readonly expiresAt: number;
}

/** Undefined unless both parse, and belong together. */
export function identityOf({ cert, key }: KeyPair): Identity | undefined {
  try {
    const leaf = new X509Certificate(cert);
    return leaf.checkPrivateKey(createPrivateKey(key))
      ? { cert, key, leaf, expiresAt: Date.parse(leaf.validTo) }
      : undefined;
  } catch {
    return undefined;
  }
}

export const identityIn = (secret: Secret | undefined, slot: 'tls' | 'next' = 'tls'): Identity | undefined =>
  identityOf({
    cert: fromBase64(secret?.data?.[`${slot}.crt`] ?? ''),
    key: fromBase64(secret?.data?.[`${slot}.key`] ?? ''),
  });

export function isTrustedBy(bundle: string, { leaf, cert }: Identity): boolean {
  const chain = [
    leaf,
    ...certificatesIn(cert)
      .slice(1)
      .map((pem) => new X509Certificate(pem)),
  ];
  try {
    return certificatesIn(bundle).some((pem) =>
      chain.some((link) => link.verify(new X509Certificate(pem).publicKey)),
    );
  } catch {
    return false;
  }
}

/** Go programs trust the CAs that are installed on the machine. By itself, Node trusts only those that it comes with. */
export const trustedCas = (): string[] => [...getCACertificates('default'), ...getCACertificates('system')];
