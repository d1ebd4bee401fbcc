/** Judges writes to the source: OpenShift's global pull secret, or on plain Kubernetes the one that the values name. */
import { guardCoverage, mayLoseCoverage } from '../../core/coverage/guard.ts';
import { contentOf } from '../../core/credentials/auth-file.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import {
  asWarning,
  denies,
  distinct,
  finding,
  notChecked,
  onePerEntry,
  type Finding,
} from '../../core/findings.ts';
import { memo } from '../../core/memo.ts';
import { GLOBAL_SECRET, namespacedName, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { releaseIn } from '../../core/platform.ts';
import { isSource, sourceOf, type Settings } from '../../core/values/settings.ts';
import type { Write } from '../../core/verdict.ts';
import type { Rule } from '../../runtime/admission.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { pausedPoolsWarning } from '../machine-config-pools/paused.ts';
import { storedModels } from '../machine-os-config/facts.ts';
import { isAboutWholeFile, judgeEntries, judgeSyntax, strayKeys } from './core/content.ts';
import {
  decodesGlobalStrictly,
  isSeedImageWrite,
  onHostedControlPlane,
  rebuildWarning,
} from './core/openshift.ts';
import { imagesInUse } from './images-in-use.ts';

type Change = Write<Secret> & { readonly after: Secret };

const mayLose = memo(
  ({ before, after }: Write<Secret>) => !!before && !!after && mayLoseCoverage(before, after),
);

async function judgeLosses(settings: Settings, facts: Facts, before: Secret, after: Secret) {
  const inUseWith = (secret: Secret) => imagesInUse(settings, facts, secret);
  const [old, proposed] = await Promise.all([inUseWith(before), inUseWith(after)]);
  return guardCoverage(old, proposed, GLOBAL_SECRET, after);
}

/** A new secret has nothing to lose, so all that it leaves uncovered is told. */
async function judgeCreation(settings: Settings, facts: Facts, after: Secret): Promise<Finding[]> {
  const { findings } = await imagesInUse(settings, facts, after);
  // A MachineOSConfig's other secrets, which findings with a field are about, are not this write's business.
  const concernsIt = ({ code, secret, field }: Finding) =>
    field === undefined || code === 'node-credential-missing' || secret === namespacedName(GLOBAL_SECRET);
  return findings.filter(concernsIt).map(asWarning);
}

async function judgeOnOpenShift(settings: Settings, facts: Facts, write: Change): Promise<Finding[]> {
  const { before, after, user } = write;
  const [platform, stored] = await Promise.all([
    readPlatform(settings, facts),
    storedModels(settings, facts),
  ]);
  const [release, models] = [releaseIn(platform), factOr(stored, [])];
  // An update is never denied on a release that could not be read. A manifest can say {"auths": {}} for any.
  const acceptsEmptyObject =
    release.acceptsEmptyObject || (platform.release instanceof Unreadable && before !== undefined);
  const query = { ref: GLOBAL_SECRET, before, after, acceptsEmptyObject, now: Date.now() };
  const syntax = judgeSyntax(query);
  const findings = [...syntax, ...(before ? [] : await judgeCreation(settings, facts, after))];

  // A file that cannot be read at all covers nothing, and saying so entry by entry would bury the cause.
  if (!syntax.some(isAboutWholeFile)) {
    const losses = before && mayLose(write) ? await judgeLosses(settings, facts, before, after) : [];
    findings.push(...losses, ...judgeEntries(query, decodesGlobalStrictly(platform, models)));
  }
  findings.push(
    ...(before ? rebuildWarning(release, models) : []),
    ...(await pausedPoolsWarning(write, facts)),
  );

  if (platform.hosted === true) return onHostedControlPlane(findings);
  if (isSeedImageWrite(user, after)) return findings.map(asWarning);
  const dependsOnOperator =
    before && findings.some((found) => denies(found) && found.code !== 'secret-unparseable');
  if (!(platform.hosted instanceof Unreadable) || !dependsOnOperator) return findings;
  const softened = findings.map((found) => (found.code === 'secret-unparseable' ? found : asWarning(found)));
  return [...softened, notChecked('whether the control plane is hosted', platform.hosted)];
}

/** For a secret that only kubelets read. We do not know which images they pull. */
export function judgeForKubelets(ref: Ref, { before, after }: Pick<Change, 'before' | 'after'>): Finding[] {
  const query = { ref, before, after, acceptsEmptyObject: true, onlyKubelets: true, now: Date.now() };
  const syntax = judgeSyntax(query);
  return syntax.some(isAboutWholeFile) ? syntax : [...syntax, ...judgeEntries(query)];
}

export function pullSecretRule(settings: Settings): Rule<Secret> {
  const concerns = (secret: Secret | undefined) => secret !== undefined && isSource(secret, settings);
  const applies = ({ before, after }: Write<Secret>) => concerns(before) || concerns(after);
  const ref = sourceOf(settings) ?? GLOBAL_SECRET;
  return {
    resource: secrets,
    mode: settings.pullSecret.mode,
    concerns,
    applies,
    // `oc replace --force` deletes first. A denied create would then leave the cluster with no pull secret.
    onlyWarns: ({ before }) => before === undefined,
    needsLiveFacts: (write) => applies(write) && mayLose(write),

    async judge(write, facts) {
      const { before, after } = write;
      if (!after) {
        const message = `pulls depend on ${namespacedName(ref)}; its copies keep their content until it is back`;
        return [finding('pull-secret-deleted', message)];
      }
      const stray = strayKeys({ ref, before, after });
      if (before && contentOf(before) === contentOf(after)) return stray;
      const change = write as Change;
      const findings = settings.openshift
        ? await judgeOnOpenShift(settings, facts, change)
        : judgeForKubelets(ref, change);
      return [...onePerEntry(distinct(findings)), ...stray];
    },
  };
}
