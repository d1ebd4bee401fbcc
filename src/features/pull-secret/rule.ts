import { contentOf } from '../../core/credentials/auth-file.ts';
import { asWarning, denies, distinct, notChecked, type Finding } from '../../core/findings.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { GLOBAL_SECRET, sameRef } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { guardCoverage, mayLoseCoverage } from '../../core/coverage/guard.ts';
import {
  deletionWarning,
  isUnparseable,
  judgeContent,
  onHostedControlPlane,
  platformRequirements,
  rebuildWarning,
  strayKeys,
} from './core/global-secret.ts';
import { combine } from '../../core/coverage/requirement.ts';
import type { Settings } from '../../core/settings.ts';
import type { Rule } from '../../runtime/admission.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { judgeStoredWith, storedModels } from '../machine-os-config/facts.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';

async function judgeCoverage(settings: Settings, facts: Facts, before: Secret | undefined, after: Secret) {
  const platform = await readPlatform(settings, facts);
  const now = Date.now();
  if (!before) return platformRequirements(after, platform, now).findings.map(asWarning);
  if (!mayLoseCoverage(before, after)) return [];

  const usesWith = async (secret: Secret) =>
    combine([platformRequirements(secret, platform, now), await judgeStoredWith(settings, facts, secret)]);
  const findings = guardCoverage(await usesWith(before), await usesWith(after), GLOBAL_SECRET, after);
  return platform.hosted instanceof Unreadable && findings.some(denies)
    ? [...findings.map(asWarning), notChecked('whether the control plane is hosted', platform.hosted)]
    : findings;
}

async function judgeChange(settings: Settings, facts: Facts, before: Secret | undefined, after: Secret) {
  const [platform, layered] = await Promise.all([
    readPlatform(settings, facts),
    storedModels(settings, facts),
  ]);
  const findings: Finding[] = [
    ...judgeContent(before, after),
    // A file that cannot be read at all covers nothing, and saying so image by image would bury the cause.
    ...(isUnparseable(after) ? [] : await judgeCoverage(settings, facts, before, after)),
    ...(before ? rebuildWarning(platform.release, factOr(layered, [])) : []),
  ];
  return distinct(platform.hosted === true ? onHostedControlPlane(findings) : findings);
}

export const pullSecretRule = (settings: Settings): Rule<Secret> => ({
  resource: secrets,
  mode: settings.pullSecret.mode,
  applies: ({ before, after }) =>
    [before, after].some((secret) => secret && sameRef(secret.metadata, GLOBAL_SECRET)),
  needsLiveFacts: ({ before, after }) =>
    before !== undefined &&
    after !== undefined &&
    sameRef(after.metadata, GLOBAL_SECRET) &&
    mayLoseCoverage(before, after),

  async judge({ before, after }, facts) {
    if (!after) return [deletionWarning()];
    const changed = !before || contentOf(before) !== contentOf(after);
    return [
      ...(changed ? await judgeChange(settings, facts, before, after) : []),
      ...strayKeys(before, after),
    ];
  },
});
