/** One image, the secrets that must cover it, and what to say if they do not. Every role is judged here. */
import { merge, type Entries } from '../credentials/auth-file.ts';
import { trailingNewline } from '../credentials/changes.ts';
import { describeExpiry, expiryOf } from '../credentials/expiry.ts';
import { showKey } from '../credentials/keys.ts';
import { lookUp } from '../credentials/lookup.ts';
import { Unreadable } from '../fact.ts';
import { asWarning, distinct, finding, notChecked, type Code, type Finding } from '../findings.ts';
import { addCredential, allowAnonymous } from '../fixes/commands.ts';
import type { Fix } from '../fixes/fix.ts';
import { groupBy } from '../group-by.ts';
import { commonScope, hostOf, type Access, type Image } from '../images.ts';
import { namespacedName } from '../names.ts';
import { someOf } from '../text.ts';
import {
  coverageOf,
  describeGap,
  keyToMend,
  whyRefused,
  type Coverage,
  type Endpoint,
  type Routes,
} from './coverage.ts';
import { isManaged, type CredentialSource } from './credential-source.ts';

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

export const combine = (judgements: readonly Judgement[]): Judgement => ({
  requirements: judgements.flatMap(({ requirements }) => requirements),
  findings: judgements.flatMap(({ findings }) => findings),
});

export interface CoverageQuery extends Omit<ImageRequirement, 'coverage'> {
  readonly field?: string;
  readonly routes: Routes;
  /** A fact, beside the secrets, whose absence would make "not covered" a guess. */
  readonly unreadableInput?: unknown;
  readonly code: Code;
  /** In place of the default, which is to add the credential to the last source. */
  readonly fixes?: (key: string) => Fix[];
}

const SOON_MS = 24 * 60 * 60 * 1000;

export const entriesOfAll = (sources: readonly CredentialSource[]): Entries =>
  merge(sources.map(({ entries }) => entries));

export const purposesOf = (requirements: readonly Pick<ImageRequirement, 'purpose'>[]): string =>
  someOf([...new Set(requirements.map(({ purpose }) => purpose))], 8);

export const supplierOf = (
  sources: readonly CredentialSource[],
  { repository, credential }: Endpoint,
): CredentialSource | undefined =>
  sources.findLast(({ entries }) => lookUp(entries, repository)?.entry.credential === credential);

function aboutCredential({ sources, field, routes }: CoverageQuery, endpoint: Endpoint): Finding[] {
  const { credential, state } = endpoint;
  if (!credential) return [];
  const expiry = expiryOf(credential) ?? Infinity;
  if (expiry > routes.now + SOON_MS && !credential.password.endsWith('\n')) return [];
  const supplier = supplierOf(sources, endpoint);
  if (!supplier) return [];

  const secret = namespacedName(supplier.ref);
  // Every image under this key has the same finding.
  const key = endpoint.key ?? endpoint.repository;
  const registry = showKey(key);
  const findings = trailingNewline(secret, registry, credential);
  if (expiry > routes.now + SOON_MS) return findings;
  const message = describeExpiry(registry, secret, expiry, routes.now);
  if (isManaged(supplier.secret)) {
    const late = finding('token-expired', `${message}; OpenShift should refresh it`, { field, secret });
    return state === 'expired' ? [asWarning(late)] : [];
  }
  const details = { field, secret, registry, fixes: [addCredential(supplier.ref, supplier.secret, key)] };
  if (state === 'expired') return [finding('token-expired', message, details)];
  return [...findings, finding('token-expires-soon', `${message}, unless something refreshes it`, details)];
}

/** An image that certainly lacks a credential for `first`, the first place where it is looked for. */
interface Gap {
  readonly query: CoverageQuery;
  readonly coverage: Coverage;
  readonly first: Endpoint;
}

const secretsOf = ({ sources }: CoverageQuery) => [...new Set(sources.map(({ ref }) => namespacedName(ref)))];

const causeOf = ({ query, first }: Gap) =>
  [query.code, query.required, query.field, secretsOf(query), hostOf(first.repository), first.key].join('\n');

/** Takes the gaps that have one cause. */
function aboutGaps(gaps: readonly [Gap, ...Gap[]]): Finding {
  const [{ query }] = gaps;
  const { sources, field, role } = query;
  const names = secretsOf(query);
  const subject = role === 'node' ? `what the nodes hold (${names.join(', ')})` : `secret ${names.join()}`;
  const gap = describeGap(entriesOfAll(sources), {
    endpoints: gaps.flatMap(({ coverage }) => coverage.endpoints),
  });
  const key = keyToMend(gaps.map(({ first }) => first));
  const last = sources.at(-1);
  const fixes = query.fixes?.(key) ?? (last ? [addCredential(last.ref, last.secret, key)] : []);
  const found = finding(query.code, `${subject} has ${gap} (${purposesOf(gaps.map((each) => each.query))})`, {
    field,
    // The nodes hold a merge, and swapping one uncovering secret for another is no new problem.
    secret: role === 'node' ? undefined : names[0],
    registry: commonScope(gaps.map((each) => each.query.image.repository)) || query.image.repository,
    fixes: role === 'push' ? fixes : [...fixes, allowAnonymous(key)],
  });
  return query.required ? found : asWarning(found);
}

function aboutBlock({ image, access, routes, purpose, field }: CoverageQuery): Finding {
  const refusal = whyRefused(image, access, routes);
  const message = refusal
    ? `the Image cluster ${refusal}, which stops ${purpose}`
    : `a mirror set blocks ${image.repository} (NeverContactSource), and no mirror serves ${purpose}`;
  const fix = refusal
    ? 'use another registry, or change spec.registrySources: oc edit image.config.openshift.io cluster'
    : 'use a repository that is not blocked; to see the sets: oc get idms,itms -o yaml';
  return finding('registry-blocked', message, { field, registry: image.repository, fixes: [fix] });
}

function judgeOne(query: CoverageQuery): Judgement & { readonly gap?: Gap } {
  const { purpose, image, access, required, sources, routes, unreadableInput, field } = query;
  const coverage = coverageOf(entriesOfAll(sources), image, access, routes);
  const answer = (findings: readonly Finding[], sure = true): Judgement => ({
    requirements: [{ ...query, coverage: sure ? coverage : undefined }],
    findings: required ? findings : findings.map(asWarning),
  });

  if (coverage.covered) {
    const working = coverage.endpoints.find(({ state }) => state === 'credential');
    return answer(working ? aboutCredential(query, working) : []);
  }
  const [first] = coverage.endpoints;
  if (!first) return answer([aboutBlock(query)]);
  const unsure = sources.filter(({ state }) => state === 'unsure').flatMap(({ findings }) => findings);
  if (unsure.length > 0) return answer(unsure, false);
  if (unreadableInput instanceof Unreadable) {
    return answer([notChecked(purpose, unreadableInput, field)], false);
  }
  if (sources.some(({ state }) => state === 'broken')) return answer([]);
  const expired = coverage.endpoints.find(({ state }) => state === 'expired');
  return expired
    ? answer(aboutCredential(query, expired))
    : { ...answer([]), gap: { query, coverage, first } };
}

/** Images that lack the same credential share one finding. */
export function judgeRequirements(...queries: CoverageQuery[]): Judgement {
  const judged = queries.map(judgeOne);
  const gaps = judged.flatMap(({ gap }) => gap ?? []);
  const { requirements, findings } = combine(judged);
  return {
    requirements,
    findings: distinct([...findings, ...[...groupBy(gaps, causeOf).values()].map(aboutGaps)]),
  };
}
