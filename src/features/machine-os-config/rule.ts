import { isDeepStrictEqual } from 'node:util';
import { denies, softenExisting } from '../../core/findings.ts';
import { ANNOTATION, MCO_NAMESPACE } from '../../core/names.ts';
import { annotation, type MachineOSConfig } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Rule } from '../../runtime/admission.ts';
import { machineOSConfigs } from '../../runtime/resources.ts';
import { judgeConfig } from './facts.ts';

const judgedPart = (config: MachineOSConfig) => [
  config.spec,
  annotation(config, ANNOTATION.nodePullSecret),
  annotation(config, ANNOTATION.override),
];

/** The operator rewrites references itself, and must never be refused. */
const isOperator = (user: string): boolean => user.startsWith(`system:serviceaccount:${MCO_NAMESPACE}:`);

export const machineOSConfigRule = (settings: Settings): Rule<MachineOSConfig> => ({
  resource: machineOSConfigs,
  mode: settings.machineOSConfig.mode,

  // The chart's matchConditions say the same, on clusters that have them.
  applies: ({ before, after, user }) =>
    after !== undefined &&
    !isOperator(user) &&
    !(before && isDeepStrictEqual(judgedPart(before), judgedPart(after))),

  // Two pools that conflict over a repository arrive back to back.
  needsLiveFacts: ({ after }) => annotation(after, ANNOTATION.nodePullSecret) !== undefined,

  async judge({ before, after, dryRun }, facts) {
    if (!after) return [];
    const { findings } = await judgeConfig(after, settings, facts, dryRun);
    if (!before || !findings.some(denies)) return [...findings];
    return softenExisting(findings, (await judgeConfig(before, settings, facts)).findings);
  },
});
