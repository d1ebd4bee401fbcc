/** The troubles that pullguard cannot mend, and so has to tell someone about. Each has an Event and a metric. */
import type { Runtime } from '../../runtime/runtime.ts';
import type { Values } from '../dependents/copy-reconciler.ts';
import type { OnDecided } from '../history/feature.ts';
import { watchAdmission } from './admission-off.ts';
import { countDeniedSyncs } from './denied-syncs.ts';
import { watchExpiry } from './expiring-credentials.ts';
import { watchPools } from './stale-pools.ts';

/** Returns what to call for each write that is denied. */
export function alertsFeature(runtime: Runtime, values: Values, installed: boolean): OnDecided {
  if (installed) watchAdmission(runtime, values);
  if (runtime.settings.openshift) watchPools(runtime);
  watchExpiry(runtime, values);
  return countDeniedSyncs(runtime);
}
