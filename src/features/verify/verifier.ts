/** --verify: which credentials to try where, and what the answers mean. */
import pLimit from 'p-limit';
import { works, type Endpoint } from '../../core/coverage/coverage.ts';
import { supplierOf, type ImageRequirement } from '../../core/coverage/requirement.ts';
import { entriesOf, loginOf, type Credential } from '../../core/credentials/auth-file.ts';
import { isForRegistry, isShowable, showKey } from '../../core/credentials/keys.ts';
import { normaliseKey } from '../../core/credentials/lookup.ts';
import { asWarning, denies, distinct, finding, type Code, type Finding } from '../../core/findings.ts';
import { addCredential } from '../../core/fixes/commands.ts';
import type { Fix } from '../../core/fixes/fix.ts';
import { isWithin } from '../../core/images.ts';
import { namespacedName, refOf, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';

export interface Probe {
  /** A repository, or for a login a key of an auth file. */
  readonly scope: string;
  readonly action: 'login' | 'pull' | 'push';
  /** A tag or a digest. */
  readonly reference?: string;
  /** Without one, the question is whether the registry needs any. */
  readonly credential?: Credential;
}

export interface ProbeResult {
  /** `open`: it worked, and no credential was sent. `missing`: access was granted, and the image is not there. */
  readonly verdict: 'accepted' | 'open' | 'missing' | 'refused' | 'no verdict';
  readonly reason?: string;
}

/** There is a verifier only if the user asked for one. */
export type VerifyingContext = CommandContext & { readonly verifier?: Verifier };

/** One question to a registry, and its answer. */
export interface Verification extends ProbeResult {
  /** Undefined if no credential was offered. */
  readonly secret?: string;
  readonly registry: string;
  readonly action: Probe['action'];
}

interface Attempt {
  readonly verification: Verification;
  readonly findings: readonly Finding[];
}

export const succeeded = ({ verdict }: ProbeResult): boolean => verdict === 'accepted' || verdict === 'open';

export const describeAction = ({ action, registry }: Verification): string =>
  action === 'login' ? registry : `a ${action} of ${registry}`;

function findingsFor(verification: Verification, fix?: Fix): Finding[] {
  const { verdict, reason = '', secret, registry } = verification;
  const action = describeAction(verification);
  const what = secret ? `the credential in secret ${secret} for ${action}` : `${action} without a credential`;
  const found = (code: Code, message: string, fixes?: Fix[]) => [
    finding(code, `${message}: ${reason}`, { secret, registry, fixes }),
  ];
  if (verdict === 'refused') return found('credential-refused', `${what} was refused`, fix ? [fix] : []);
  if (verdict === 'no verdict') return found('registry-unreachable', `${what} could not be tried`);
  const fixes = ['copy the image there, or correct the mirror sets'];
  return verdict === 'missing' ? found('image-not-found', `${registry} does not have the image`, fixes) : [];
}

export class Verifier {
  readonly #answers = new Map<string, Promise<ProbeResult>>();
  readonly #limit = pLimit(16);
  readonly #verifications = new Map<string, Verification>();

  constructor(private readonly probe: (probe: Probe) => Promise<ProbeResult>) {}

  /** All that was asked so far. */
  get verifications(): Verification[] {
    return [...this.#verifications]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, verification]) => verification);
  }

  /** Tries each pull and push, with whichever secret serves it. */
  async requirements(requirements: readonly ImageRequirement[]): Promise<Finding[]> {
    return distinct((await Promise.all(requirements.map((each) => this.#requirement(each)))).flat());
  }

  /** Logs in with each of these entries, and tries those of these images that the secret serves. */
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

  /** Leaves out the images that are served from a place that has no credential. */
  async notOpen(requirements: readonly ImageRequirement[]): Promise<ImageRequirement[]> {
    const unlessOpen = async (requirement: ImageRequirement) => {
      for (const endpoint of requirement.coverage?.endpoints.filter((each) => !works(each)) ?? []) {
        if (succeeded((await this.attempt(requirement, endpoint)).verification)) return [];
      }
      return [requirement];
    };
    return (await Promise.all(requirements.map(unlessOpen))).flat();
  }

  /** Tries one place for an image, with the credential that a node would send there. */
  async attempt(
    { sources, access, image, role }: Pick<ImageRequirement, 'sources' | 'access' | 'image' | 'role'>,
    endpoint: Endpoint,
  ): Promise<Attempt> {
    const { repository: scope, key = scope } = endpoint;
    const credential = endpoint.state === 'credential' ? endpoint.credential : undefined;
    const source = credential && supplierOf(sources, endpoint);
    const action = access === 'push' ? 'push' : 'pull';
    // A layered image is built after its MachineOSConfig is stored, so access is all that can be proved.
    const probe: Probe = { scope, action, reference: image.digest ?? image.tag, credential };
    const verification = await this.#ask(probe, source?.ref, role === 'node');
    const fix = source && isShowable(key) ? addCredential(source.ref, source.secret, key) : undefined;
    return { verification, findings: findingsFor(verification, fix) };
  }

  logIn(scope: string, credential: Credential): Promise<Verification> {
    return this.#ask({ scope, action: 'login', credential });
  }

  async #logIn(secret: Secret, key: string): Promise<Finding[]> {
    const entry = entriesOf(secret).get(key);
    const credential = entry && loginOf(entry);
    if (!credential || !isForRegistry(key)) return [];
    const ref = refOf(secret);
    const verification = await this.#ask({ scope: normaliseKey(key), action: 'login', credential }, ref);
    return findingsFor(verification, isShowable(key) ? addCredential(ref, secret, key) : undefined);
  }

  /** In a node's order. One working place is enough, but the source cannot stand in for all of its mirrors. */
  async #requirement(requirement: ImageRequirement): Promise<Finding[]> {
    const attempts: Attempt[] = [];
    for (const endpoint of requirement.coverage?.endpoints.filter(works) ?? []) {
      // Only a node can reach it.
      if (endpoint.state === 'built in') return [];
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
    const asked = this.#answers.get(key) ?? this.#limit(this.probe, probe);
    this.#answers.set(key, asked);
    const answer = await asked;
    const granted: ProbeResult = { verdict: credential ? 'accepted' : 'open' };
    const secret = ref && namespacedName(ref);
    const result = mayBeMissing && answer.verdict === 'missing' ? granted : answer;
    const verification = { secret, registry, action, ...result };
    this.#verifications.set([registry, action, secret, verification.verdict].join(' '), verification);
    return verification;
  }
}
