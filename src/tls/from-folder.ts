import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { certificatesIn, identityOf, type Identity } from '../core/certificates.ts';
import { issue } from './issue.ts';

/** For a run outside a cluster. Makes a certificate for localhost if the folder has none, and never overwrites one. */
export async function certificateFromFolder(folder: string, lifetimeMs: number): Promise<Identity> {
  const [certFile, keyFile] = [join(folder, 'tls.crt'), join(folder, 'tls.key')];
  if (!existsSync(certFile) && !existsSync(keyFile)) {
    const { cert, key } = await issue(['localhost', '127.0.0.1'], lifetimeMs);
    await mkdir(folder, { recursive: true });
    await writeFile(keyFile, key, { mode: 0o600 });
    await writeFile(certFile, cert);
    await writeFile(join(folder, 'ca.crt'), certificatesIn(cert).at(-1) ?? '');
  }
  const identity = identityOf({
    cert: await readFile(certFile, 'utf8'),
    key: await readFile(keyFile, 'utf8'),
  });
  if (!identity || identity.expiresAt < Date.now()) {
    throw new Error(
      `${certFile} has expired or does not match ${keyFile}; delete both to have new ones made`,
    );
  }
  return identity;
}
