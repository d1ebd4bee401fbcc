/** One image, the secrets that must cover it, and what to say if they do not. Every role is judged here. */
import { coverageOf, describeGap, type Coverage, type Endpoint, type Routes } from './coverage.ts';
import { merge } from '../credentials/auth-file.ts';
import { lookUp } from '../credentials/lookup.ts';
import { expiryOf } from '../credentials/token-expiry.ts';
import { asWarning, finding, notChecked, type Code, type Finding } from '../findings.ts';
import type { Access } from '../images/mirrors.ts';
import type { Image } from '../images/reference.ts';
import { Unreadable } from '../fact.ts';
import { namespacedName } from '../names.ts';
import { addCredential, allowAnonymous } from '../fixes.ts';
import { isManaged, type CredentialSource } from './credential-source.ts';
import { trailingNewline } from '../credentials/hygiene.ts';

export type Role = 'push' | 'base' | 'node' | 'platform';

export interface ImageRequirement {
  readonly role: Role;
  /** Who depends on it, as a message names them. */
  readonly purpose: string;
  readonly image: Image;
  readonly access: Access;
  /** Whether failure is certain without a credential. Other images may be public. */
  readonly required: boolean;
  readonly sources: readonly CredentialSource[];
  /** Undefined if it could not be told. */
  readonly coverage?: Coverage;
}

export interface Judgement {
  readonly requirements: readonly ImageRequirement[];
  readonly findings: readonly Finding[];
}

export const NOTHING: Judgement = { requirements: [], findings: [] };

export const findingsOnly = (...findings: Finding[]): Judgement => ({ requirements: [], findings });

export function combine(judgements: readonly Judgement[]): Judgement {
  const all = { requirements: [] as ImageRequirement[], findings: [] as Finding[] };
  for (const { requirements, findings } of judgements) {
    all.requirements.push(...requirements);
    all.findings.push(...findings);
  }
  return all;
}

export interface CoverageQuery extends Omit<ImageRequirement, 'coverage'> {
  readonly field?: string;
  readonly routes: Routes;
  /** A fact, beside the secrets, whose absence would make "not covered" a guess. */
  readonly unreadableInput?: unknown;
  readonly code: Code;
  /** In place of the default, which is to add the credential to the last source. */
  readonly fixes?: (repository: string) => string[];
}

const SOON_MS = 24 * 60 * 60 * 1000;

export const supplierOf = (
  sources: readonly CredentialSource[],
  { repository, credential }: Endpoint,
): CredentialSource | undefined =>
  sources.findLast(({ entries }) => lookUp(entries, repository)?.entry.credential === credential);

function aboutCredential({ sources, field, routes }: CoverageQuery, endpoint: Endpoint): Finding[] {
  const { credential, repository: registry, state } = endpoint;
  if (!credential) return [];
  const expiry = expiryOf(credential) ?? Infinity;
  if (expiry > routes.now + SOON_MS && !credential.password.endsWith('\n')) return [];
  const supplier = supplierOf(sources, endpoint);
  if (!supplier) return [];

  const secret = namespacedName(supplier.ref);
  const findings = trailingNewline(secret, registry, credential);
  if (expiry > routes.now + SOON_MS) return findings;
  const token = `the token for ${registry} in secret ${secret}`;
  const at = new Date(expiry).toISOString();
  const details = {
    field,
    secret,
    registry,
    fixes: [addCredential(supplier.ref, supplier.secret, registry)],
  };
  if (isManaged(supplier.secret)) {
    const late = finding('token-expired', `${token} expired at ${at}; OpenShift should refresh it`, {
      field,
      secret,
    });
    return state === 'expired' ? [asWarning(late)] : [];
  }
  return state === 'expired'
    ? [finding('token-expired', `${token} expired at ${at}`, details)]
    : [
        ...findings,
        finding('token-expires-soon', `${token} expires at ${at}, and nothing refreshes it`, details),
      ];
}

function aboutGap(query: CoverageQuery, coverage: Coverage): Finding[] {
  const { sources, image, field, purpose, role } = query;
  const [first] = coverage.endpoints;
  if (!first) {
    const message = `a mirror set blocks ${image.repository} (NeverContactSource), and no mirror serves ${purpose}`;
    const fixes = ['use a repository that is not blocked; to see the sets: oc get idms,itms -o yaml'];
    return [finding('registry-blocked', message, { field, registry: image.repository, fixes })];
  }
  const expired = coverage.endpoints.find(({ state }) => state === 'expired');
  if (expired) return aboutCredential(query, expired);

  const names = [...new Set(sources.map(({ ref }) => namespacedName(ref)))];
  const subject = role === 'node' ? `what the nodes hold (${names.join(', ')})` : `secret ${names.join()}`;
  const gap = describeGap(merge(sources.map(({ entries }) => entries)), coverage);
  const last = sources.at(-1);
  const fixes =
    query.fixes?.(first.repository) ??
    (last ? [addCredential(last.ref, last.secret, first.repository)] : []);
  return [
    finding(query.code, `${subject} has ${gap} (${purpose})`, {
      field,
      // The nodes hold a merge, and swapping one uncovering secret for another is no new problem.
      secret: role === 'node' ? undefined : names[0],
      registry: image.repository,
      fixes: role === 'push' ? fixes : [...fixes, allowAnonymous(first.repository)],
    }),
  ];
}

export function judgeRequirement(query: CoverageQuery): Judgement {
  const { role, purpose, image, access, required, sources, routes, unreadableInput, field } = query;
  const coverage = coverageOf(merge(sources.map(({ entries }) => entries)), image, access, routes);
  const answer = (findings: readonly Finding[], sure = true): Judgement => ({
    requirements: [{ role, purpose, image, access, required, sources, coverage: sure ? coverage : undefined }],
    findings: required ? findings : findings.map(asWarning),
  });

  if (coverage.covered) {
    const working = coverage.endpoints.find(({ state }) => state === 'credential');
    return answer(working ? aboutCredential(query, working) : []);
  }
  if (coverage.endpoints.length === 0) return answer(aboutGap(query, coverage));
  const unsure = sources.filter(({ state }) => state === 'unsure');
  if (unsure.length > 0) {
    return answer(
      unsure.flatMap(({ findings }) => findings),
      false,
    );
  }
  if (unreadableInput instanceof Unreadable) return answer([notChecked(purpose, unreadableInput, field)], false);
  return answer(sources.some(({ state }) => state === 'broken') ? [] : aboutGap(query, coverage));
}
