import type { Unreadable } from './fact.ts';
import { MCO_NAMESPACE } from './names.ts';
import { printable, shorten } from './text.ts';

export type Severity = 'deny' | 'warn';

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
  'field-refused': 'warn',
  // The global pull secret
  'stray-key': 'warn',
  'pull-secret-deleted': 'warn',
  'pools-will-rebuild': 'warn',
  'hosted-control-plane': 'warn',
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
  'agent-credential-missing': 'warn',
  // --verify
  'credential-refused': 'deny',
  'registry-unreachable': 'warn',
  // Anywhere
  'not-checked': 'warn',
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
  readonly fixes?: readonly string[];
}

export type Details = Pick<Finding, 'field' | 'secret' | 'registry' | 'fixes'>;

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
export const isUndecided = ({ code }: Finding): boolean =>
  code === 'not-checked' || code === 'registry-unreachable';

export const asWarning = (found: Finding): Finding => ({ ...found, severity: 'warn' });

/** Tells whether a finding is among these, whatever its wording. */
export function isAmong(findings: readonly Finding[]): (found: Finding) => boolean {
  const identity = ({ code, field, secret, registry }: Finding) => [code, field, secret, registry].join('\n');
  const identities = new Set(findings.map(identity));
  return (found) => identities.has(identity(found));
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

/** The long form, for denials and the CLI. */
export const explain = ({ code, field, message, fixes = [] }: Finding): string[] =>
  [
    `[${code}] ${field ? `${field}: ` : ''}${message}`,
    ...fixes.map((fix, index) => `  ${index === 0 ? 'fix' : ' or'}: ${fix}`),
  ].map(printable);

/** The short form, for warnings, which the API server may cut at 256 characters. */
export const summarise = ({ code, message }: Finding): string =>
  shorten(printable(`[${code}] ${message.replaceAll(`secret ${MCO_NAMESPACE}/`, 'secret ')}`), 256);
