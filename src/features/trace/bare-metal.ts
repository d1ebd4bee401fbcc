/** The image service, which read the pull secret when it started. */
import { MACHINE_API_COPY, namespacedName } from '../../core/names.ts';
import { guardsHosts } from '../../core/values/settings.ts';
import { describeWait } from '../bare-metal/core/restart-policy.ts';
import { readImageService } from '../bare-metal/observation.ts';
import { RESTART_COMMAND } from '../bare-metal/status.ts';
import { keysOf } from '../search/old-credentials.ts';
import type { TraceSection } from './holder.ts';

export const imageServiceTrace: TraceSection = {
  title: 'Bare metal',
  async read(context) {
    const { settings, retired, installation } = context;
    const service = await readImageService(context);
    if (!service || service.staleness === 'fresh') return { rows: [] };
    const { policy } = service;
    const fix =
      !installation.whyIdle && guardsHosts(settings) && policy
        ? `wait: pullguard restarts it ${describeWait(policy)}`
        : `once secret ${namespacedName(MACHINE_API_COPY)} is fresh and no host is booting: ${RESTART_COMMAND}`;
    const stale = {
      health: 'failing',
      kind: 'ImageService',
      state: 'stale',
      name: 'the image service',
    } as const;
    return { rows: [{ ...stale, credentials: keysOf(retired), detail: policy?.reason, fix }] };
  },
};
