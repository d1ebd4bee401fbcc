/** All that is found out before a rotation. */
import { conclude, type Conclusion } from '../../core/answer.ts';
import { mayLoseCoverage } from '../../core/coverage/guard.ts';
import { NOTHING, type Judgement } from '../../core/coverage/requirement.ts';
import {
  entriesOf,
  formatOf,
  loginOf,
  sameCredential,
  type Entries,
  type Entry,
} from '../../core/credentials/auth-file.ts';
import { registryChanges, type RegistryChanges } from '../../core/credentials/changes.ts';
import { isForRegistry, showKey } from '../../core/credentials/keys.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import {
  asWarning,
  denies,
  distinct,
  finding,
  gotNoVerdict,
  notChecked,
  onePerEntry,
  placeFixes,
  type Finding,
} from '../../core/findings.ts';
import { IN_CLUSTER, type Place, type Target } from '../../core/fixes/fix.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE, namespacedName, refOf, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { isSource } from '../../core/values/settings.ts';
import { decideWith } from '../../runtime/admission.ts';
import { requireSource, type CommandContext } from '../../runtime/command.ts';
import { withObject } from '../../runtime/overlay.ts';
import { secrets } from '../../runtime/resources.ts';
import { rulesFor } from '../admission/rules.ts';
import { judgeStoredWith } from '../machine-os-config/facts.ts';
import { machinesLeftBehind } from '../machines/warnings.ts';
import { previewOf, type Impact } from '../preview/preview.ts';
import { imagesInUse } from '../pull-secret/images-in-use.ts';
import { judgeForKubelets } from '../pull-secret/rule.ts';
import type { Verification, Verifier, VerifyingContext } from '../verify/verifier.ts';
import { keysKeepingOldPassword, shadowedKeys } from './kept-keys.ts';
import { pendingMirrors } from './pending-mirrors.ts';
import { strandedPods } from './stranded-pods.ts';
import { keysOfOtherSecrets, whyKept } from './wrong-secret.ts';

export interface RotationPlan {
  readonly registries: RegistryChanges;
  readonly findings: readonly Finding[];
  readonly impact?: Impact;
  readonly verified?: readonly Verification[];
}

/** The source, unless another is named. */
export async function readSubject(context: CommandContext, named: Ref | undefined): Promise<Secret> {
  const ref = named ?? requireSource(context);
  const name = namespacedName(ref);
  const secret = await tryRead(context.facts.get(secrets, ref));
  if (secret instanceof Unreadable) throw new Error(`cannot read secret ${name}: ${secret.message}`);
  if (!secret) {
    throw new Error(
      `secret ${name} does not exist${named ? '' : '; "pullguard status" says how to create it'}`,
    );
  }
  if (named && !formatOf(secret)) {
    throw new Error(`secret ${name} is not a Docker secret: its type is ${secret.type ?? 'Opaque'}`);
  }
  return secret;
}

function readImagesServed(
  { settings, facts }: CommandContext,
  secret: Secret,
): Promise<Judgement> | Judgement {
  if (!settings.openshift) return NOTHING;
  if (sameRef(secret.metadata, GLOBAL_SECRET)) return imagesInUse(settings, facts, secret);
  return secret.metadata.namespace === MCO_NAMESPACE ? judgeStoredWith(settings, facts, secret) : NOTHING;
}

/** Tries each new credential, and with it each image in use that it would serve. */
export async function verifyNew(
  context: CommandContext,
  old: Entries,
  after: Secret,
  verifier: Verifier,
): Promise<Finding[]> {
  const isNew = ([key, entry]: [string, Entry]) => {
    const was = old.get(key);
    return !was || !sameCredential(loginOf(was), loginOf(entry));
  };
  const keys = [...entriesOf(after)].filter(isNew).map(([key]) => key);
  const { requirements } = await readImagesServed(context, after);
  const served = requirements.flatMap((requirement) => {
    const endpoints =
      requirement.coverage?.endpoints.filter(
        ({ key, state }) => state === 'credential' && keys.includes(key ?? ''),
      ) ?? [];
    return endpoints.length > 0 ? [{ ...requirement, coverage: { covered: true, endpoints } }] : [];
  });
  const findings = await verifier.secret(after, served, keys);
  const untried = keys.filter((key) => !isForRegistry(key)).map(showKey);
  return [
    // An image that is missing is missing with the old credential too.
    ...findings.map((found) => (found.code === 'image-not-found' ? asWarning(found) : found)),
    ...untried.map((key) =>
      notChecked(`the credential for ${key}`, new Unreadable('there is no registry to ask')),
    ),
  ];
}

interface Origin {
  /** Where a fix for the new content is made. */
  readonly place: Place;
  /** The keys that are merged in, each of which is meant to take effect. */
  readonly given?: ReadonlySet<string>;
  /** The user has named the secret, and so has not left it to the default by mistake. */
  readonly isNamed?: boolean;
  readonly force?: boolean;
}

export async function planRotation(
  context: VerifyingContext,
  before: Secret,
  after: Secret,
  { place, given = new Set(), isNamed, force }: Origin,
): Promise<RotationPlan> {
  const { settings, facts, verifier } = context;
  const [source, old, proposed] = [refOf(before), entriesOf(before), entriesOf(after)];
  const rules = rulesFor(settings).filter(({ resource }) => resource === secrets);
  const decision = await decideWith(rules, { before, after, dryRun: false, user: '' }, facts);
  const ofSource = isSource(before, settings);
  const preview = await tryRead(previewOf(context, withObject(facts, secrets, source, after)));
  const orNotChecked = async (what: string, reading: Promise<Finding[]>) => {
    const found = await tryRead(reading);
    return found instanceof Unreadable ? [notChecked(what, found)] : found;
  };
  const [stranded, machines, mirrors, misplaced] = await Promise.all([
    preview instanceof Unreadable || !mayLoseCoverage(before, after)
      ? []
      : orNotChecked('which pods pull with a removed key', strandedPods(context, preview.factsAfter)),
    ofSource ? orNotChecked('which machines would follow', machinesLeftBehind(context, old, proposed)) : [],
    ofSource
      ? orNotChecked('whether the pools have the mirror sets', pendingMirrors(context, old, proposed))
      : [],
    isNamed
      ? []
      : orNotChecked('which other secrets have these keys', keysOfOtherSecrets(context, before, after)),
  ]);
  const judged = [
    ...(decision?.findings ?? []),
    ...(ofSource ? [] : judgeForKubelets(source, { before, after })),
  ];
  const kept = await whyKept(before, context);
  const findings = [
    ...(force ? kept.map(asWarning) : [...kept, ...shadowedKeys(source, old, proposed, given)]),
    ...onePerEntry(distinct(judged)),
    ...keysKeepingOldPassword(source, old, proposed),
    ...stranded,
    ...machines,
    // A whole file may be the way back from a mistake, so these only warn of it.
    ...[...misplaced, ...mirrors].map((found) => (place.in === 'rotation' ? found : asWarning(found))),
    ...(preview instanceof Unreadable ? [notChecked('what would change and restart', preview)] : []),
    ...context.notChecked.map((what) => finding('not-checked', what)),
  ];
  // A credential is sent nowhere for a rotation that is denied anyway.
  if (verifier && !findings.some(denies)) findings.push(...(await verifyNew(context, old, after, verifier)));

  const placeOf = (target: Target) =>
    target.kind === secrets.kind && sameRef(target, source) ? place : IN_CLUSTER;
  const registries = registryChanges(old, proposed);
  return {
    registries,
    findings: findings.map((found) => placeFixes(found, placeOf)),
    impact: preview instanceof Unreadable ? undefined : { ...preview.impact, registries },
    verified: verifier?.verifications,
  };
}

/** Whether it may be written. What was not checked never stands in the way of a repair. */
export const concludePlan = ({ findings }: RotationPlan): Conclusion =>
  conclude(
    findings.map(
      (found) =>
        ({ ...found, health: denies(found) ? 'failing' : gotNoVerdict(found) ? 'unknown' : 'note' }) as const,
    ),
    {
      no: ([{ code }]) => `Nothing was written, because of ${code}.`,
      cannotTell: () =>
        'Nothing was written, since a registry gave no verdict. --no-verify writes without asking it.',
      yes: 'This rotation would go through. Nothing was written, since it is a dry run.',
    },
  );
