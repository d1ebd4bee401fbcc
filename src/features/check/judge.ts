/** Judges one manifest as the write that applying it would be. */
import { NOTHING } from '../../core/coverage/requirement.ts';
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { denies, notChecked, placeFixes, type Finding } from '../../core/findings.ts';
import { IN_CLUSTER, type Target } from '../../core/fixes/fix.ts';
import { namespacedName } from '../../core/names.ts';
import { isSource, sourceOf, type Settings } from '../../core/values/settings.ts';
import { withWarnings, type Decision, type Verdict } from '../../core/verdict.ts';
import { decideWith, type Rule } from '../../runtime/admission.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, machineOSConfigs, secrets } from '../../runtime/resources.ts';
import { judgeConfig, judgeStoredWith } from '../machine-os-config/facts.ts';
import { isAboutWholeFile } from '../pull-secret/core/content.ts';
import { platformRequirements } from '../pull-secret/core/openshift.ts';
import type { Verifier } from '../verify/verifier.ts';
import { nameOfManifest, type Manifest } from './manifests.ts';

export interface Result {
  readonly file: string;
  readonly line: number;
  readonly object: { readonly kind: string; readonly namespace?: string; readonly name: string };
  /** False if the files do not show enough of the object to judge it. */
  readonly judged: boolean;
  readonly verdict: Verdict;
  readonly findings: readonly (Finding & { readonly file: string; readonly line: number })[];
}

interface JudgeContext {
  readonly settings: Settings;
  readonly rules: readonly Rule[];
  /** The files, over the cluster if there is one. */
  readonly facts: Facts;
  readonly stored?: Facts;
  readonly verifier?: Verifier;
  /** By kind and name. Of several definitions of one object, the one that counts. */
  readonly definitions: ReadonlyMap<string, Manifest>;
}

const ALLOWED: Decision = { verdict: 'allowed', findings: [] };

/** `data[.dockerconfigjson]` and `spec.image` as paths. A file may spell `data` as `stringData`. */
function lineOfField({ lineOf }: Manifest, field = ''): number {
  const path = [...field.matchAll(/\[(.*?)\]|[^.[]+/g)].map(([word, key]) => key ?? word);
  return Math.max(lineOf(path), path[0] === 'data' ? lineOf(['stringData', ...path.slice(1)]) : 0);
}

async function verifyManifest(
  { resource, object }: Manifest,
  { verifier, settings, facts, stored }: JudgeContext,
): Promise<Finding[]> {
  if (!verifier) return [];
  if (resource === machineOSConfigs) {
    return verifier.requirements((await judgeConfig(object, settings, facts)).requirements);
  }
  if (resource !== secrets) return [];
  // Without a cluster, whatever uses the secret is in the files, and is verified there.
  const used = stored ? (await judgeStoredWith(settings, facts, object)).requirements : [];
  if (!isSource(object, settings)) return verifier.secret(object, used, []);
  const platform = settings.openshift
    ? platformRequirements(object, await readPlatform(settings, facts))
    : NOTHING;
  return verifier.secret(object, [...platform.requirements, ...used]);
}

/** It names no namespace, and its verdict depends on that. */
const isUnplaced = ({ resource, object: { metadata } }: Manifest, settings: Settings): boolean =>
  metadata.namespace === undefined &&
  (resource === hosts || (resource === secrets && metadata.name === sourceOf(settings)?.name));

/** An object that no rule concerns is only a fact for the others, and is not even read from the cluster. */
export const rulesConcerning = ({ resource, object }: Manifest, rules: readonly Rule[]): Rule[] =>
  rules.filter((rule) => rule.resource === resource && (rule.concerns?.(object) ?? true));

export const isToBeJudged = (manifest: Manifest, rules: readonly Rule[], settings: Settings): boolean =>
  isUnplaced(manifest, settings)
    ? rules.some(({ resource }) => resource === manifest.resource)
    : rulesConcerning(manifest, rules).length > 0;

const whyNotJudged = (manifest: Manifest, { settings }: JudgeContext): Unreadable | undefined =>
  manifest.unreadable ??
  (isUnplaced(manifest, settings) ? new Unreadable('it names no namespace; pass --namespace') : undefined);

/** Undefined if no rule applies to this write. */
async function decideOn(manifest: Manifest, context: JudgeContext): Promise<Decision | undefined> {
  const [{ facts, stored }, { resource, object }] = [context, manifest];
  const rules = rulesConcerning(manifest, context.rules);
  const found = stored && (await tryRead(stored.get(resource, object.metadata)));
  const before = factOr(found, undefined);
  // A manifest has no status, and a host's decides what a write sets off.
  const after = resource === hosts ? { ...before, ...object } : object;
  const decision = await decideWith(rules, { before, after, dryRun: false, user: '' }, facts);
  const more = await verifyManifest(manifest, context);
  if (found instanceof Unreadable) {
    more.unshift(notChecked('what it would replace, so it is judged as new', found));
  }
  if (!decision && more.length === 0 && resource === secrets) return undefined;
  const { verdict, findings } = withWarnings(decision ?? ALLOWED, more);
  return { verdict: more.some(denies) ? 'denied' : verdict, findings };
}

export async function judgeManifest(manifest: Manifest, context: JudgeContext): Promise<Result | undefined> {
  const { resource, object, file } = manifest;
  const outcome = whyNotJudged(manifest, context) ?? (await tryRead(decideOn(manifest, context)));
  if (!outcome) return undefined;
  const judged = !(outcome instanceof Unreadable);
  const { verdict, findings } = judged
    ? outcome
    : withWarnings(ALLOWED, [notChecked(`this ${resource.kind}`, outcome)]);
  // A fix mends the object's file, and leaves the cluster alone.
  const placeOf = (target: Target) => {
    const name = `${target.kind} ${namespacedName(target)}`;
    return (
      (name === nameOfManifest(manifest) ? manifest : context.definitions.get(name))?.place ?? IN_CLUSTER
    );
  };
  return {
    file,
    line: manifest.lineOf([]),
    object: { kind: resource.kind, namespace: object.metadata.namespace, name: object.metadata.name },
    judged,
    verdict,
    findings: findings.map((found) => ({
      ...placeFixes(found, placeOf),
      file,
      line: lineOfField(manifest, found.field),
    })),
  };
}

/**
 * A new global secret warns of all that it leaves uncovered. That is left out if the file cannot be parsed at
 * all, or if the uncovered object is in the files too, and says it itself.
 */
export function withoutRepeats(results: readonly Result[]): Result[] {
  const keyOf = ({ code, message }: Finding) => `${code} ${message}`;
  const ofOthers = results
    .filter(({ object }) => object.kind !== secrets.kind)
    .flatMap(({ findings }) => findings);
  const told = new Set(ofOthers.map(keyOf));
  return results.map((result) => {
    if (result.object.kind !== secrets.kind) return result;
    const isUnparseable = result.findings.some(isAboutWholeFile);
    const isRepeat = (found: Finding) =>
      told.has(keyOf(found)) || (isUnparseable && found.code === 'image-may-need-credential');
    const findings = result.findings.filter((found) => denies(found) || !isRepeat(found));
    return { ...result, findings, verdict: findings.length === 0 ? 'allowed' : result.verdict };
  });
}
