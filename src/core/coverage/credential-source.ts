/** A secret as a rule sees it: something that holds credentials, or a reason why it does not. */
import {
  authFileOf,
  entriesOf,
  formatOf,
  FORMATS,
  Unparseable,
  type Entries,
} from '../credentials/auth-file.ts';
import { Unreadable, type Fact } from '../fact.ts';
import { asWarning, finding, notChecked, type Finding } from '../findings.ts';
import { addCredential, changeType, createSecret } from '../fixes/commands.ts';
import type { Fix } from '../fixes/fix.ts';
import { isObjectName, namespacedName, type Ref } from '../names.ts';
import { annotation, type Secret } from '../objects.ts';

export interface CredentialSource {
  readonly ref: Ref;
  readonly secret?: Secret;
  readonly entries: Entries;
  /** `broken` and `unsure` come with a finding, which says all there is to say. */
  readonly state: 'readable' | 'broken' | 'unsure';
  readonly findings: readonly Finding[];
}

/** OpenShift fills these in after creating them, and refreshes their token every hour. */
export const isManaged = (secret: Secret | undefined): boolean =>
  annotation(secret, 'openshift.io/internal-registry-auth-token.service-account') !== undefined;

export const credentialSourceOf = (ref: Ref, secret: Secret | undefined): CredentialSource => ({
  ref,
  secret,
  entries: entriesOf(secret),
  state: 'readable',
  findings: [],
});

/** For a secret that is judged elsewhere, such as the global one. */
export function unjudgedSource(ref: Ref, secret: Fact<Secret | undefined>, field?: string): CredentialSource {
  if (!(secret instanceof Unreadable)) return credentialSourceOf(ref, secret);
  const findings = [notChecked(`secret ${namespacedName(ref)}`, secret, field)];
  return { ...credentialSourceOf(ref, undefined), state: 'unsure', findings };
}

interface SecretReference {
  readonly field: string;
  /** What the secret is wanted for, so that the fix can log in to it. */
  readonly registry: string;
  readonly dryRun: boolean;
}

/** For a secret that the judged object names. */
export function namedSource(
  named: Ref,
  secret: Fact<Secret | undefined>,
  reference: SecretReference,
): CredentialSource {
  const { field, registry, dryRun } = reference;
  // An annotation can hold anything, a pasted credential included.
  const ref = isObjectName(named.name) ? named : { ...named, name: 'NOT-A-VALID-NAME' };
  if (secret instanceof Unreadable) return unjudgedSource(ref, secret, field);

  const name = namespacedName(ref);
  const [source, subject] = [credentialSourceOf(ref, secret), `secret ${name}, for ${registry},`];
  const fault = (found: Finding, fix: Fix): CredentialSource => ({
    ...credentialSourceOf(ref, undefined),
    secret,
    state: found.severity === 'deny' ? 'broken' : 'unsure',
    findings: [{ ...found, field, secret: name, registry, fixes: [fix] }],
  });

  if (!secret) {
    // GitOps tools dry-run a whole set of manifests, the secret among them, before applying any.
    const missing = finding('secret-missing', `${subject} does not exist; apply the secret first`);
    return fault(dryRun ? asWarning(missing) : missing, createSecret(ref, registry));
  }
  if (!formatOf(secret)) {
    const wanted = `${FORMATS.dockerconfigjson.type} or ${FORMATS.dockercfg.type}`;
    const message = `${subject} has the type ${secret.type ?? 'Opaque'}, not ${wanted}`;
    return fault(finding('secret-wrong-type', message), changeType(ref, secret, registry));
  }
  if (isManaged(secret) && source.entries.size === 0) {
    const notReady = finding('secret-not-ready', `OpenShift has not filled in secret ${name} yet`);
    return fault(notReady, 'wait for OpenShift to fill it in');
  }
  const file = authFileOf(secret);
  if (file instanceof Unparseable) {
    const message = `${subject} cannot be parsed: ${file.message}`;
    return fault(finding('secret-unparseable', message), addCredential(ref, secret, registry));
  }
  return source;
}
