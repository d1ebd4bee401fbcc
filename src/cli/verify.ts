/** --verify: which credentials to try where, and what the answers mean. */
import { readFile } from 'node:fs/promises';
import { createSecureContext, rootCertificates } from 'node:tls';
import pLimit from 'p-limit';
import { EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { works, type Endpoint } from '../core/coverage/coverage.ts';
import { supplierOf, type ImageRequirement } from '../core/coverage/requirement.ts';
import { entriesOf, loginOf } from '../core/credentials/auth-file.ts';
import { isRegistryKey, isShowable, showKey, TELEMETRY_KEY } from '../core/credentials/keys.ts';
import { normaliseKey } from '../core/credentials/lookup.ts';
import { asWarning, denies, distinct, finding, type Finding } from '../core/findings.ts';
import { addCredential } from '../core/fixes.ts';
import type { Fix } from '../core/fixes/fix.ts';
import { isWithin } from '../core/images/reference.ts';
import { namespacedName, sameRef, type Ref } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import { fileError } from '../input/documents.ts';
import { probeRegistry, type Probe, type ProbeResult } from '../registry/probe.ts';
import type { Verifier } from '../runtime/status.ts';
import { certificatesIn } from '../tls/inspect.ts';
import type { Progress } from './terminal.ts';
import { describeAction } from './verified.ts';

export interface VerifyOptions {
  readonly verify?: boolean;
  readonly registryCa?: string;
  readonly timeout?: number;
}

/** One question to a registry, and its answer. */
export interface Verification extends ProbeResult {
  /** Undefined if no credential was offered. */
  readonly secret?: string;
  readonly registry: string;
  readonly action: Probe['action'];
}

interface Attempt {
  readonly endpoint: Endpoint;
  readonly verification: Verification;
  readonly findings: readonly Finding[];
}

export const succeeded = ({ verdict }: ProbeResult): boolean => verdict === 'accepted' || verdict === 'open';

function findingsFor(verification: Verification, fix?: Fix): Finding[] {
  const { verdict, reason = '', secret, registry } = verification;
  const what = secret
    ? `the credential in secret ${secret} for ${describeAction(verification)}`
    : `${describeAction(verification)} without a credential`;
  const details = { secret, registry };
  if (verdict === 'refused') {
    return [
      finding('credential-refused', `${what} was refused: ${reason}`, {
        ...details,
        fixes: fix ? [fix] : [],
      }),
    ];
  }
  if (verdict === 'no verdict') {
    return [finding('registry-unreachable', `${what} could not be tried: ${reason}`, details)];
  }
  const fixes = ['copy the image there, or correct the mirror sets'];
  return verdict === 'missing'
    ? [finding('image-not-found', `${registry} does not have the image: ${reason}`, { ...details, fixes })]
    : [];
}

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
  readonly #verifications = new Map<string, Verification>();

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

  /** All that was asked so far. */
  get verifications(): Verification[] {
    return [...this.#verifications]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, verification]) => verification);
  }

  async requirements(requirements: readonly ImageRequirement[]): Promise<Finding[]> {
    return distinct((await Promise.all(requirements.map((each) => this.#requirement(each)))).flat());
  }

  async secret(
    secret: Secret,
    requirements: readonly ImageRequirement[],
    keys = [...entriesOf(secret).keys()],
  ): Promise<Finding[]> {
    const name = namespacedName(secret.metadata);
    const own = requirements.filter(({ sources }) =>
      sources.some(({ ref }) => sameRef(secret.metadata, ref)),
    );
    const [logins, pulls] = await Promise.all([
      Promise.all(keys.map((key) => this.#logIn(secret, key))).then((all) => all.flat()),
      this.requirements(own),
    ]);
    const repeatsLogin = ({ code, registry = '' }: Finding) =>
      logins.some((login) => login.code === code && isWithin(registry, login.registry ?? ''));
    return [...logins, ...pulls.filter((found) => (found.secret ?? name) === name && !repeatsLogin(found))];
  }

  async isOpen(requirement: ImageRequirement): Promise<boolean> {
    for (const endpoint of requirement.coverage?.endpoints.filter((each) => !works(each)) ?? []) {
      if (succeeded((await this.attempt(requirement, endpoint)).verification)) return true;
    }
    return false;
  }

  /** Tries one place for an image, with the credential that a node would send there. */
  async attempt({ sources, access, image, role }: ImageRequirement, endpoint: Endpoint): Promise<Attempt> {
    const { repository: scope, key = scope } = endpoint;
    const credential = endpoint.state === 'credential' ? endpoint.credential : undefined;
    const source = credential && supplierOf(sources, endpoint);
    const action = access === 'push' ? 'push' : 'pull';
    // A layered image is built after its MachineOSConfig is stored, so access is all that can be proved.
    const mayBeMissing = role === 'node';
    const verification = await this.#ask(
      { scope, action, reference: image.digest ?? image.tag, credential },
      source?.ref,
      mayBeMissing,
    );
    const fix = source && isShowable(key) ? addCredential(source.ref, source.secret, key) : undefined;
    return { endpoint, verification, findings: findingsFor(verification, fix) };
  }

  async #logIn(secret: Secret, key: string): Promise<Finding[]> {
    const entry = entriesOf(secret).get(key);
    const credential = entry && loginOf(entry);
    if (!credential || !isRegistryKey(key) || key === TELEMETRY_KEY) return [];
    const ref = { namespace: secret.metadata.namespace ?? '', name: secret.metadata.name };
    const verification = await this.#ask({ scope: normaliseKey(key), action: 'login', credential }, ref);
    return findingsFor(verification, isShowable(key) ? addCredential(ref, secret, key) : undefined);
  }

  /** In a node's order. One working place is enough, but the source cannot stand in for all of its mirrors. */
  async #requirement(requirement: ImageRequirement): Promise<Finding[]> {
    const attempts: Attempt[] = [];
    for (const endpoint of requirement.coverage?.endpoints.filter(works) ?? []) {
      if (!endpoint.isMirror && attempts.length > 0) break;
      attempts.push(await this.attempt(requirement, endpoint));
      if (attempts.some(({ findings }) => findings.length === 0)) break;
    }
    const findings = attempts.flatMap((attempt) => attempt.findings);
    const isCertain = requirement.required && attempts.every((attempt) => attempt.findings.some(denies));
    return isCertain ? findings : findings.map(asWarning);
  }

  async #ask(probe: Probe, ref?: Ref, mayBeMissing = false): Promise<Verification> {
    const { scope, action, reference, credential } = probe;
    const registry = showKey(scope);
    const key = [scope, action, reference, credential?.auth].join(' ');
    const asked =
      this.#answers.get(key) ??
      this.#limit((): Promise<ProbeResult> | ProbeResult => {
        if (scope.includes('*')) return { verdict: 'no verdict', reason: 'a wildcard names no one registry' };
        this.progress(`Asking ${registry}`);
        return probeRegistry(probe, this.dispatcher, this.timeoutMs);
      });
    this.#answers.set(key, asked);
    const answer = await asked;
    const granted: ProbeResult = { verdict: credential ? 'accepted' : 'open' };
    const secret = ref && namespacedName(ref);
    const verification = {
      secret,
      registry,
      action,
      ...(mayBeMissing && answer.verdict === 'missing' ? granted : answer),
    };
    this.#verifications.set([registry, action, secret, verification.verdict].join(' '), verification);
    return verification;
  }
}
