/** --verify: which credentials to try where, and what the answers mean. */
import { readFile } from 'node:fs/promises';
import { createSecureContext, rootCertificates } from 'node:tls';
import pLimit from 'p-limit';
import { EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { credentialSourceOf, type CredentialSource } from '../core/coverage/credential-source.ts';
import { supplierOf, type ImageRequirement } from '../core/coverage/requirement.ts';
import { entriesOf } from '../core/credentials/auth-file.ts';
import { isRegistryKey, normaliseKey } from '../core/credentials/lookup.ts';
import { asWarning, distinct, finding, type Finding } from '../core/findings.ts';
import { addCredential } from '../core/fixes.ts';
import { isWithin } from '../core/images/reference.ts';
import { GLOBAL_SECRET, namespacedName, sameRef } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import type { Platform } from '../core/platform.ts';
import { platformRequirements } from '../features/pull-secret/core/global-secret.ts';
import { fileError } from '../input/documents.ts';
import { probe, type Probe, type ProbeResult } from '../registry/probe.ts';
import type { Verifier } from '../runtime/status.ts';
import { certificatesIn } from '../tls/inspect.ts';
import type { Progress } from './terminal.ts';

export interface VerifyOptions {
  readonly verify?: boolean;
  readonly registryCa?: string;
  readonly timeout?: number;
}

/** The telemetry token shares the file, and is for no registry. */
const NOT_REGISTRIES = ['cloud.openshift.com'];

async function readCa(path: string): Promise<string[]> {
  const found = certificatesIn(
    await readFile(path, 'utf8').catch((error: unknown) => Promise.reject(fileError(path, error))),
  );
  if (found.length === 0) throw new Error(`${path}: it holds no PEM certificate`);
  return found;
}

export class RegistryVerifier implements Verifier {
  readonly #answers = new Map<string, Promise<ProbeResult>>();
  readonly #limit = pLimit(16);

  private constructor(
    private readonly dispatcher: Dispatcher,
    private readonly timeoutMs: number,
    private readonly progress: Progress,
  ) {}

  static async open(
    { registryCa, timeout = 10_000 }: VerifyOptions,
    progress: Progress,
  ): Promise<RegistryVerifier> {
    const ca = registryCa === undefined ? undefined : [...rootCertificates, ...(await readCa(registryCa))];
    // Explicit, so that NODE_TLS_REJECT_UNAUTHORIZED cannot send a credential to a stranger.
    const tls = { secureContext: createSecureContext({ ca }), rejectUnauthorized: true, timeout };
    const agent = new EnvHttpProxyAgent({
      connect: tls,
      requestTls: tls,
      proxyTls: tls,
      headersTimeout: timeout,
      maxResponseSize: 4 * 1024 * 1024,
    });
    return new RegistryVerifier(agent, timeout, progress);
  }

  close(): Promise<void> {
    return this.dispatcher.destroy();
  }

  async requirements(uses: readonly ImageRequirement[]): Promise<Finding[]> {
    return distinct((await Promise.all(uses.map((use) => this.#use(use)))).flat());
  }

  /** Of these uses, only as far as this secret serves them. */
  async secret({ metadata }: Secret, uses: readonly ImageRequirement[]): Promise<Finding[]> {
    const own = uses.filter(({ sources }) => sources.some(({ ref }) => sameRef(metadata, ref)));
    return (await this.requirements(own)).filter(({ secret }) => secret === namespacedName(metadata));
  }

  /** Logs in with every entry. Where that works, also tries the platform's images and any further uses. */
  async globalSecret(
    secret: Secret,
    platform: Platform,
    further: readonly ImageRequirement[] = [],
  ): Promise<Finding[]> {
    const source = credentialSourceOf(GLOBAL_SECRET, secret);
    const logins = [...entriesOf(secret)].map(async ([key, { credential }]) => {
      if (!credential || !isRegistryKey(key) || key.includes('*') || NOT_REGISTRIES.includes(key)) return [];
      return this.#ask({ scope: normaliseKey(key), action: 'login', credential }, source);
    });
    const [failed, pulls] = await Promise.all([
      Promise.all(logins).then((all) => all.flat()),
      this.secret(secret, [...platformRequirements(secret, platform, Date.now()).requirements, ...further]),
    ]);
    const repeatsLogin = ({ code, registry = '' }: Finding) =>
      failed.some((login) => login.code === code && isWithin(registry, login.registry ?? ''));
    return [...failed, ...pulls.filter((found) => !repeatsLogin(found))];
  }

  /** One working endpoint is enough, so a refusal is certain only if every one refuses. */
  async #use({ coverage, sources, access, required }: ImageRequirement): Promise<Finding[]> {
    const findings: Finding[] = [];
    for (const endpoint of coverage?.endpoints ?? []) {
      const { repository: scope, credential, state } = endpoint;
      if (state === 'anonymous') return [];
      const source = state === 'credential' ? supplierOf(sources, endpoint) : undefined;
      if (!credential || !source) continue;
      const found = await this.#ask(
        { scope, action: access === 'push' ? 'push' : 'pull', credential },
        source,
      );
      if (found.length === 0) return [];
      findings.push(...found);
    }
    return required && findings.every(({ code }) => code === 'credential-refused')
      ? findings
      : findings.map(asWarning);
  }

  async #ask(question: Probe, source: CredentialSource): Promise<Finding[]> {
    const { scope: registry, action, credential } = question;
    const key = [registry, action, credential.auth].join(' ');
    const asked =
      this.#answers.get(key) ??
      this.#limit(() => {
        this.progress(`Asking ${registry}`);
        return probe(question, this.dispatcher, this.timeoutMs);
      });
    this.#answers.set(key, asked);
    const answer = await asked;
    if (answer.verdict === 'accepted') return [];

    const secret = namespacedName(source.ref);
    const what = `the credential in secret ${secret} for ${action === 'login' ? '' : `a ${action} of `}${registry}`;
    return answer.verdict === 'refused'
      ? [
          finding('credential-refused', `${what} was refused: ${answer.reason}`, {
            secret,
            registry,
            fixes: [addCredential(source.ref, source.secret, registry)],
          }),
        ]
      : [
          finding('registry-unreachable', `${what} could not be tried: ${answer.reason}`, {
            secret,
            registry,
          }),
        ];
  }
}
