import type { Host, Secret } from '../../core/objects.ts';
import { guardsHosts, guardsMachineOSConfigs, sourceOf, type Settings } from '../../core/values/settings.ts';
import type { OnAdmitted, Rule } from '../../runtime/admission.ts';
import { hostRule } from '../bare-metal/rule.ts';
import { machineOSConfigRule } from '../machine-os-config/rule.ts';
import { referencedSecretRule } from '../machine-os-config/secret-rule.ts';
import { hostPoolRule } from '../machines/warnings.ts';
import { mirrorSetRules } from '../mirror-sets/rule.ts';
import { pullSecretRule } from '../pull-secret/rule.ts';

/** What the webhook does about a write that it admits. The command line does nothing. */
interface Reactions {
  readonly fanOut?: OnAdmitted<Secret>;
  readonly prepareBoot?: OnAdmitted<Host>;
}

/** The rules that these settings turn on, for the webhook and the command line alike. */
export const rulesFor = (settings: Settings, { fanOut, prepareBoot }: Reactions = {}): Rule[] => [
  ...(sourceOf(settings) ? [{ ...pullSecretRule(settings), onAdmitted: fanOut }] : []),
  ...(settings.openshift ? mirrorSetRules(settings) : []),
  ...(guardsMachineOSConfigs(settings)
    ? [machineOSConfigRule(settings), referencedSecretRule(settings)]
    : []),
  ...(guardsHosts(settings)
    ? [{ ...hostRule(settings), onAdmitted: prepareBoot }, hostPoolRule(settings)]
    : []),
];
