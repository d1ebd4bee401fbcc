import { combine, type Judgement } from '../../core/coverage/requirement.ts';
import type { Secret } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { judgeStoredWith } from '../machine-os-config/facts.ts';
import { platformRequirements } from './core/openshift.ts';

/** Everything that is pulled with the global secret, or with a merge that holds it, judged as if it had this content. */
export async function imagesInUse(settings: Settings, facts: Facts, global: Secret): Promise<Judgement> {
  const platform = platformRequirements(global, await readPlatform(settings, facts));
  return combine([platform, await judgeStoredWith(settings, facts, global)]);
}
