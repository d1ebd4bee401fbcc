/** Judges one manifest as the write that applying it would be. */
import { formatOf } from '../../core/credentials/auth-file.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { denies, notChecked, type Finding } from '../../core/findings.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE, sameRef } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { Settings } from '../../core/settings.ts';
import { decide, strictest, withWarnings, type Decision, type Verdict } from '../../core/verdict.ts';
import { modelOf } from '../../features/machine-os-config/core/model.ts';
import { judgeConfig, judgeStoredWith } from '../../features/machine-os-config/facts.ts';
import type { Rule } from '../../runtime/admission.ts';
import { tryRead, type Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, machineOSConfigs, secrets } from '../../runtime/resources.ts';
import type { RegistryVerifier } from '../verify.ts';
import type { Manifest } from './manifests.ts';

export interface Result {
  readonly file: string;
  readonly line: number;
  readonly object: { readonly kind: string; readonly namespace?: string; readonly name: string };
  readonly verdict: Verdict;
  readonly findings: readonly (Finding & { readonly file: string; readonly line: number })[];
}

export interface Context {
  readonly settings: Settings;
  readonly rules: readonly Rule[];
  /** The files, over the cluster if there is one. */
  readonly facts: Facts;
  readonly stored?: Facts;
  readonly verifier?: RegistryVerifier;
}

const ALLOWED: Decision = { verdict: 'allowed', findings: [] };

/** `data[.dockerconfigjson]` and `spec.image` as paths. A file may spell `data` as `stringData`. */
function lineOfField({ lineOf }: Manifest, field = ''): number {
  const path = [...field.matchAll(/\[(.*?)\]|[^.[]+/g)].map(([word, key]) => key ?? word);
  return Math.max(lineOf(path), path[0] === 'data' ? lineOf(['stringData', ...path.slice(1)]) : 0);
}

/** Any other secret is not even read from the cluster. */
const mayBeGuarded = (secret: KubeObject): boolean =>
  sameRef(secret.metadata, GLOBAL_SECRET) ||
  (secret.metadata.namespace === MCO_NAMESPACE && formatOf(secret) !== undefined);

async function verifyManifest(
  { resource, object }: Manifest,
  { verifier, settings, facts, stored }: Context,
): Promise<Finding[]> {
  if (!verifier) return [];
  if (resource === machineOSConfigs) {
    return verifier.requirements((await judgeConfig(modelOf(object), settings, facts)).requirements);
  }
  if (resource !== secrets || !mayBeGuarded(object)) return [];
  // Without a cluster, whatever uses the secret is in the files, and is verified there.
  const uses = stored ? (await judgeStoredWith(settings, facts, object)).requirements : [];
  return sameRef(object.metadata, GLOBAL_SECRET)
    ? verifier.globalSecret(object, await readPlatform(settings, facts), uses)
    : verifier.secret(object, uses);
}

const dependsOnNamespace = ({ resource, object }: Manifest): boolean =>
  resource === hosts || (resource === secrets && object.metadata.name === GLOBAL_SECRET.name);

async function applyRules(
  { resource, object }: Manifest,
  before: KubeObject | undefined,
  rules: readonly Rule[],
  facts: Facts,
): Promise<Decision | undefined> {
  // A manifest has no status, and a host's decides what a write sets off.
  const after = resource === hosts ? { ...before, ...object } : object;
  const write = { before, after, dryRun: false, user: '' };
  const decisions: Decision[] = [];
  for (const rule of rules) {
    if (await rule.applies(write, facts)) {
      decisions.push(decide(await rule.judge(write, facts), rule.mode, write));
    }
  }
  return strictest(decisions) ?? (resource === secrets ? undefined : ALLOWED);
}

/** Undefined if no rule applies, as for a secret that is only a fact for the objects that name it. */
async function decideOn(
  manifest: Manifest,
  { rules, facts, stored }: Context,
): Promise<Decision | undefined> {
  const { resource, object } = manifest;
  const own = rules.filter((rule) => rule.resource === resource);
  if (own.length === 0) return undefined;
  if (object.metadata.namespace === undefined && dependsOnNamespace(manifest)) {
    const unplaced = new Unreadable('it names no namespace; pass --namespace');
    return withWarnings(ALLOWED, [notChecked(`this ${resource.kind}`, unplaced)]);
  }
  if (resource === secrets && !mayBeGuarded(object)) return undefined;

  const before = stored && (await tryRead(stored.get(resource, object.metadata)));
  const decision = await applyRules(manifest, factOr(before, undefined), own, facts);
  return before instanceof Unreadable
    ? withWarnings(decision ?? ALLOWED, [notChecked('what it would replace, so it is judged as new', before)])
    : decision;
}

export async function judgeManifest(manifest: Manifest, context: Context): Promise<Result | undefined> {
  const { resource, object, file } = manifest;
  const decided = await decideOn(manifest, context);
  const verified = await verifyManifest(manifest, context);
  if (!decided && verified.length === 0) return undefined;
  const { verdict, findings } = withWarnings(decided ?? ALLOWED, verified);
  return {
    file,
    line: manifest.lineOf([]),
    object: { kind: resource.kind, namespace: object.metadata.namespace, name: object.metadata.name },
    verdict: verified.some(denies) ? 'denied' : verdict,
    findings: findings.map((found) => ({ ...found, file, line: lineOfField(manifest, found.field) })),
  };
}
