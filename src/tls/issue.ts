import { generateKeyPair, randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import { promisify } from 'node:util';
import type { KeyPair } from '../core/certificates.ts';

/** For clocks that run behind ours. */
const BACKDATE_MS = 60 * 60 * 1000;

async function newKey(): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: 2048 });
  return privateKey.export({ type: 'pkcs8', format: 'pem' });
}

/** Makes a CA, signs one certificate with it and forgets its key, so that there is none to steal or to outlive. */
export async function issue(names: readonly string[], lifetimeMs: number): Promise<KeyPair> {
  const [{ default: forge }, caPem, key] = await Promise.all([import('node-forge'), newKey(), newKey()]);
  const { pki } = forge;
  const caKey = pki.privateKeyFromPem(caPem);
  const now = Date.now();
  // Unique, so that a bundle with two of our CAs is not ambiguous.
  const caName = `pullguard-ca-${randomBytes(4).toString('hex')}`;

  const sign = (commonName: string, { n, e }: typeof caKey, extensions: object[]) => {
    const certificate = pki.createCertificate();
    certificate.publicKey = pki.setRsaPublicKey(n, e);
    // Go and OpenSSL refuse a serial number whose first byte is zero, or has its sign bit set.
    certificate.serialNumber = `01${randomBytes(15).toString('hex')}`;
    certificate.validity = { notBefore: new Date(now - BACKDATE_MS), notAfter: new Date(now + lifetimeMs) };
    certificate.setSubject([{ name: 'commonName', value: commonName }]);
    certificate.setIssuer([{ name: 'commonName', value: caName }]);
    certificate.setExtensions(extensions);
    certificate.sign(caKey, forge.md.sha256.create());
    return pki.certificateToPem(certificate).replaceAll('\r', '');
  };

  const ca = sign(caName, caKey, [
    { name: 'basicConstraints', cA: true, critical: true },
    { name: 'keyUsage', keyCertSign: true, critical: true },
  ]);
  const leaf = sign('pullguard', pki.privateKeyFromPem(key), [
    { name: 'basicConstraints', cA: false, critical: true },
    { name: 'keyUsage', digitalSignature: true, keyEncipherment: true, critical: true },
    { name: 'extKeyUsage', serverAuth: true },
    {
      name: 'subjectAltName',
      altNames: names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name })),
    },
  ]);
  return { cert: leaf + ca, key };
}
