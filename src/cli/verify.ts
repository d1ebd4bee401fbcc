import { createSecureContext } from 'node:tls';
import { EnvHttpProxyAgent } from 'undici';
import { certificatesIn, trustedCas } from '../core/certificates.ts';
import { showKey } from '../core/credentials/keys.ts';
import { Verifier } from '../features/verify/verifier.ts';
import { readWhole } from '../input/files.ts';
import { probeRegistry } from '../registry/probe.ts';
import { progress } from './terminal.ts';

export interface VerifyOptions {
  readonly verify?: boolean;
  readonly registryCa?: string;
  readonly timeout?: number;
}

async function readCa(path: string): Promise<string[]> {
  const found = certificatesIn((await readWhole(path)).toString());
  if (found.length === 0) throw new Error(`${path}: it holds no PEM certificate`);
  return found;
}

export async function verifierFor(options: VerifyOptions): Promise<Verifier | undefined> {
  const { verify, registryCa, timeout = 10_000 } = options;
  if (!verify) return undefined;
  const ca = [...trustedCas(), ...(registryCa === undefined ? [] : await readCa(registryCa))];
  // Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED cannot send a credential to a stranger.
  const tls = { secureContext: createSecureContext({ ca }), rejectUnauthorized: true, timeout };
  const limits = { headersTimeout: timeout, maxResponseSize: 4 * 1024 * 1024 };
  const agent = new EnvHttpProxyAgent({ connect: tls, requestTls: tls, proxyTls: tls, ...limits });
  return new Verifier((probe) => {
    progress(`Asking ${showKey(probe.scope)}`);
    return probeRegistry(probe, agent, timeout);
  });
}
