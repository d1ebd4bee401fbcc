/** The merge that nodes pull layered images with. */
import { PULLER_ACCOUNT } from '../../core/names.ts';
import { controllerConfigs } from '../../runtime/resources.ts';
import { keysOf } from '../search/old-credentials.ts';
import { credentialsIn } from '../search/search.ts';
import type { TraceSection } from './holder.ts';

const CONTROLLER = { name: 'machine-config-controller' };

export const layeredMergeTrace: TraceSection = {
  title: 'Layered images',
  async read({ settings, facts, retired }) {
    const config = settings.openshift ? await facts.get(controllerConfigs, CONTROLLER) : undefined;
    const merge = config?.spec?.internalRegistryPullSecret ?? '';
    const credentials = keysOf(credentialsIn({ data: { merge } }, retired));
    if (credentials.length === 0) return { rows: [] };
    const [kind, name] = [controllerConfigs.kind, `${controllerConfigs.kind} ${CONTROLLER.name}`];
    const fix = `wait for the Machine Config Operator, which merges the source with the secrets of ServiceAccount ${PULLER_ACCOUNT}`;
    return { rows: [{ health: 'failing', state: 'merged', kind, name, credentials, fix }] };
  },
};
