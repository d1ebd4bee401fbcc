import type { Unreadable } from './fact.ts';
import type { Fix, Instruction, Place, Target } from './fixes/fix.ts';
import { groupBy } from './group-by.ts';
import { isInternalRegistry, scopesOf } from './images.ts';
import { MCO_NAMESPACE } from './names.ts';
import { printable, shorten } from './text.ts';

type Severity = 'deny' | 'warn';

/** Every finding code, with the worst that it can be. docs/findings.md is tested against this. */
export const CATALOGUE = {
  // Any secret that holds registry credentials
  'secret-missing': 'deny',
  'secret-wrong-type': 'deny',
  'secret-unparseable': 'deny',
  'secret-not-ready': 'warn',
  'secret-in-use': 'warn',
  'coverage-lost': 'deny',
  'token-expired': 'deny',
  'token-expires-soon': 'warn',
  'password-newline': 'warn',
  'field-refused': 'deny',
  // The global pull secret
  'credential-removed': 'warn',
  'auth-missing': 'warn',
  'stray-key': 'warn',
  'pull-secret-deleted': 'warn',
  'pools-will-rebuild': 'warn',
  'pools-paused': 'warn',
  'hosted-control-plane': 'warn',
  // Mirror sets
  'mirror-credential-missing': 'warn',
  'image-left-uncovered': 'warn',
  // MachineOSConfig
  'push-spec-invalid': 'deny',
  'push-credential-missing': 'deny',
  'base-credential-missing': 'deny',
  'node-credential-missing': 'deny',
  'node-credential-conflict': 'deny',
  'registry-blocked': 'deny',
  'current-pull-secret-required': 'deny',
  'image-registry-required': 'deny',
  'image-may-need-credential': 'warn',
  'push-secret-delivered': 'warn',
  'node-pull-secret-unused': 'warn',
  'upgrade-breaks-node-pull': 'warn',
  // Dependents
  'dependent-pending': 'warn',
  'dependent-failed': 'warn',
  'dependent-foreign': 'warn',
  'dependent-immutable': 'warn',
  'dependent-wrong-type': 'warn',
  'dependent-contested': 'warn',
  'dependent-incomplete': 'warn',
  'dependent-held': 'warn',
  'dependent-too-wide': 'warn',
  'dependent-not-found': 'warn',
  // BareMetalHost
  'oci-credential-missing': 'deny',
  'copy-stale': 'warn',
  'image-service-stale': 'warn',
  'image-service-down': 'warn',
  'pool-serves-old': 'warn',
  'agent-credential-missing': 'warn',
  // rotate
  'old-password-kept': 'warn',
  'key-shadowed': 'deny',
  'key-of-another-secret': 'deny',
  'secret-kept': 'deny',
  'other-user': 'deny',
  'pods-lose-credential': 'warn',
  'pools-stopped': 'warn',
  'machines-left-behind': 'warn',
  'mirrors-pending': 'deny',
  // explain
  'pod-credential-missing': 'deny',
  'pod-secret-not-listed': 'deny',
  // --verify
  'credential-refused': 'deny',
  'image-not-found': 'deny',
  'registry-unreachable': 'warn',
  // Anywhere
  'not-checked': 'warn',
  'self-test': 'warn',
} as const satisfies Record<string, Severity>;

export type Code = keyof typeof CATALOGUE;

export interface Finding {
  readonly code: Code;
  readonly severity: Severity;
  /** The reason, which names the secret and the registry. Never a credential. */
  readonly message: string;
  readonly field?: string;
  readonly secret?: string;
  readonly registry?: string;
  /** Commands or advice, one alternative each. */
  readonly fixes?: readonly Fix[];
  /** What is left to do after the first of them. */
  readonly afterFix?: string;
}

type Details = Pick<Finding, 'field' | 'secret' | 'registry' | 'fixes'>;

export const finding = (code: Code, message: string, details?: Details): Finding => ({
  code,
  severity: CATALOGUE[code],
  message,
  ...details,
});

export const notChecked = (what: string, { message }: Unreadable, field?: string): Finding =>
  finding('not-checked', `${what}: ${message}`, { field });

export const denies = ({ severity }: Finding): boolean => severity === 'deny';

/** It says that something could not be found out, as opposed to what was found. */
export const isUndecided = ({ code, registry = '' }: Finding): boolean =>
  // The internal registry is seldom reachable from outside the cluster.
  code === 'not-checked' || (code === 'registry-unreachable' && !isInternalRegistry(registry));

export const gotNoVerdict = (found: Finding): boolean =>
  found.code === 'registry-unreachable' && isUndecided(found);

export const asWarning = (found: Finding): Finding => ({ ...found, severity: 'warn' });

/** Tells whether a finding is among these, whatever its wording. */
export function isAmong(findings: readonly Finding[]): (found: Finding) => boolean {
  const identity = ({ code, field, secret }: Finding, registry = '') =>
    [code, field, secret, registry].join('\n');
  const identities = new Set(findings.map((found) => identity(found, found.registry)));
  // A finding about several repositories names the path above them all.
  return (found) => scopesOf(found.registry ?? '').some((scope) => identities.has(identity(found, scope)));
}

/** A write answers only for what it introduces: a problem that was there before becomes a warning. */
export function softenExisting(after: readonly Finding[], before: readonly Finding[]): Finding[] {
  const existed = isAmong(before.filter(denies));
  return after.map((found) => (existed(found) ? asWarning(found) : found));
}

/** A denial is told for each field that needs mending, a warning only once. */
export function distinct(findings: readonly Finding[]): Finding[] {
  const key = (found: Finding) => [found.code, found.message, denies(found) && found.field].join();
  return [...new Map(findings.map((found) => [key(found), found])).values()];
}

/** When one entry is wrong, these follow from one another, in this order. */
const CAUSES: readonly Code[] = [
  'secret-unparseable',
  'field-refused',
  'coverage-lost',
  'token-expired',
  'auth-missing',
  'credential-removed',
];

/** For the findings of one auth file: tells the cause, and leaves out what follows from it. A warning never hides a denial. */
export function onePerEntry(findings: readonly Finding[]): Finding[] {
  const rank = ({ code }: Finding) => CAUSES.indexOf(code);
  const causes = findings.filter((found) => rank(found) >= 0);
  const byEntry = groupBy(causes, ({ registry = '' }) => registry);
  const isExplained = (found: Finding) =>
    found.registry !== undefined &&
    byEntry
      .get(found.registry)
      ?.some((cause) => rank(cause) < rank(found) && (denies(cause) || !denies(found)));
  return findings.filter((found) => !isExplained(found));
}

/** Words each fix for where its object is. */
export function placeFixes(found: Finding, placeOf: (target: Target) => Place): Finding {
  if (!found.fixes) return found;
  const instructions = found.fixes.map((fix): Instruction =>
    typeof fix === 'string' ? { text: fix } : fix.at(placeOf(fix.target)),
  );
  return { ...found, fixes: instructions.flatMap(({ text }) => text || []), afterFix: instructions[0]?.then };
}

export const headlineOf = ({ code, field, message }: Finding): string =>
  `[${code}] ${field ? `${field}: ` : ''}${message}`;

export function remediesOf({ fixes = [], afterFix }: Finding): [label: string, text: string][] {
  const remedies = fixes.map((fix, index): [string, string] => [
    index === 0 ? '  fix: ' : '   or: ',
    String(fix),
  ]);
  return afterFix ? remedies.toSpliced(1, 0, ['  then ', afterFix]) : remedies;
}

/** The long form, for denials. */
export const explain = (found: Finding): string[] =>
  [headlineOf(found), ...remediesOf(found).map((remedy) => remedy.join(''))].map(printable);

/** The short form, for warnings, which the API server may cut at 256 characters. */
export const summarise = ({ code, message }: Finding): string =>
  shorten(printable(`[${code}] ${message.replaceAll(`secret ${MCO_NAMESPACE}/`, 'secret ')}`), 256);
