/** All that is found out before a rotation is written. */
import { mayLoseCoverage } from '../../core/coverage/guard.ts';
import { NOTHING } from '../../core/coverage/requirement.ts';
import { entriesOf, loginOf, sameCredential, type Entry } from '../../core/credentials/auth-file.ts';
import { registryChanges, type RegistryChanges } from '../../core/credentials/changes.ts';
import { isRegistryKey, showKey, TELEMETRY_KEY } from '../../core/credentials/keys.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { asWarning, denies, finding, notChecked, placeFixes, type Finding } from '../../core/findings.ts';
import { IN_CLUSTER, type Place, type Target } from '../../core/fixes/fix.ts';
import { sameRef } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { imagesInUse } from '../../features/pull-secret/images-in-use.ts';
import { keysKeepingOldPassword } from '../../features/rotation/core/old-credentials.ts';
import { strandedPods } from '../../features/rotation/stranded-pods.ts';
import { rulesFor } from '../../features/rules.ts';
import { decideWith } from '../../runtime/admission.ts';
import { tryRead } from '../../runtime/facts.ts';
import { withObject } from '../../runtime/overlay.ts';
import { secrets } from '../../runtime/resources.ts';
import { previewOf, type Impact } from '../preview.ts';
import type { Session } from '../session.ts';
import type { RegistryVerifier, Verification } from '../verify.ts';

export interface RotationPlan {
  readonly registries: RegistryChanges;
  readonly findings: readonly Finding[];
  readonly impact?: Impact;
  readonly verified?: readonly Verification[];
}

async function judge(
  { settings, facts }: Session,
  before: Secret,
  after: Secret,
): Promise<readonly Finding[]> {
  const rules = rulesFor(settings).filter(({ resource }) => resource === secrets);
  return (await decideWith(rules, { before, after, dryRun: false, user: '' }, facts))?.findings ?? [];
}

/** Tries each new credential, and with it each image in use that it would serve. */
async function verify(
  { settings, facts }: Session,
  before: Secret,
  after: Secret,
  verifier: RegistryVerifier,
): Promise<Finding[]> {
  const old = entriesOf(before);
  const isNew = ([key, entry]: [string, Entry]) => {
    const was = old.get(key);
    return !was || !sameCredential(loginOf(was), loginOf(entry));
  };
  const keys = [...entriesOf(after)].filter(isNew).map(([key]) => key);
  const { requirements } = settings.openshift ? await imagesInUse(settings, facts, after) : NOTHING;
  const served = requirements.flatMap((requirement) => {
    const endpoints =
      requirement.coverage?.endpoints.filter(
        ({ key, state }) => state === 'credential' && keys.includes(key ?? ''),
      ) ?? [];
    return endpoints.length > 0 ? [{ ...requirement, coverage: { covered: true, endpoints } }] : [];
  });
  const findings = await verifier.secret(after, served, keys);
  const untried = keys.filter((key) => key === TELEMETRY_KEY || !isRegistryKey(key)).map(showKey);
  return [
    // An image that is missing is missing with the old credential too.
    ...findings.map((found) => (found.code === 'image-not-found' ? asWarning(found) : found)),
    ...untried.map((key) =>
      notChecked(`the credential for ${key}`, new Unreadable('there is no registry to ask')),
    ),
  ];
}

export async function planRotation(
  session: Session,
  before: Secret,
  after: Secret,
  place: Place,
  verifier?: RegistryVerifier,
): Promise<RotationPlan> {
  const { settings, facts, source, api } = session;
  const [old, proposed] = [entriesOf(before), entriesOf(after)];
  const registries = registryChanges(old, proposed);
  const preview = await tryRead(previewOf(settings, session, withObject(facts, secrets, source, after)));
  const stranded =
    preview instanceof Unreadable || !mayLoseCoverage(before, after)
      ? []
      : await tryRead(strandedPods(settings, api.scan.bind(api), facts, preview.factsAfter));

  const findings = [
    ...(await judge(session, before, after)),
    ...keysKeepingOldPassword(source, old, proposed),
    ...(stranded instanceof Unreadable
      ? [notChecked('which pods pull with a removed key', stranded)]
      : stranded),
    ...(preview instanceof Unreadable ? [notChecked('what would change and restart', preview)] : []),
    ...session.notChecked.map((what) => finding('not-checked', what)),
  ];
  // A credential is sent nowhere for a rotation that is denied anyway.
  if (verifier && !findings.some(denies)) findings.push(...(await verify(session, before, after, verifier)));

  const placeOf = (target: Target) =>
    target.kind === secrets.kind && sameRef(target, source) ? place : IN_CLUSTER;
  return {
    registries,
    findings: findings.map((found) => placeFixes(found, placeOf)),
    impact: factOr(preview, undefined)?.impact,
    verified: verifier?.verifications,
  };
}
