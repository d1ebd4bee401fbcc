/** The image service, which read the pull secret when it started, and the hosts that boot with what it gave them. */
import { MACHINE_API_COPY, namespacedName } from '../../core/names.ts';
import type { Host } from '../../core/objects.ts';
import { sh } from '../../core/text.ts';
import { guardsHosts } from '../../core/values/settings.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { agentStartedAt } from '../bare-metal/core/agent-boot.ts';
import { containerOf, IMAGE_SERVICE_PODS, observeImageService } from '../bare-metal/observation.ts';
import { readProvisioning } from '../dependents/copies.ts';
import { keysOf, type Holder, type TraceSection } from './holder.ts';

export const bareMetalTrace: TraceSection = {
  title: 'Bare metal',
  async read(context) {
    const { settings, facts, retired, installation } = context;
    if (!settings.openshift || !(await readProvisioning(facts))) return { rows: [] };
    // It holds the credential whether or not the values let pullguard look after it.
    const everything = { ...settings, bareMetal: { ...settings.bareMetal, enabled: true } };
    const service = await observeImageService(everything, { state: await readStateOrBlank(context), facts });
    if (!service) return { rows: [] };
    const common = { health: 'failing', credentials: keysOf(retired) } as const;
    const isStale = service.staleness !== 'fresh';

    const freshSince = isStale
      ? Infinity
      : Math.max(...service.pods.map((pod) => containerOf(pod)?.startedAt ?? Infinity));
    const bootsWithOld = (host: Host) =>
      service.pods.length === 0 || (agentStartedAt(host) ?? 0) <= freshSince;
    const booting = service.busyHosts.filter(bootsWithOld).map((host): Holder => ({
      ...common,
      kind: 'BareMetalHost',
      state: 'booting',
      name: `host ${namespacedName(host.metadata)}`,
      detail: 'it began to boot before the image service had the new credential',
      fix: 'wait for it to finish',
    }));
    if (!isStale) return { rows: booting };

    const { policy } = service;
    const { namespace, label } = IMAGE_SERVICE_PODS;
    const fix =
      !installation.whyIdle && guardsHosts(settings) && policy
        ? `wait: pullguard restarts it ${policy.when}`
        : `once secret ${namespacedName(MACHINE_API_COPY)} is fresh and no host is booting: ${sh`oc -n ${namespace} delete pod -l ${label}`}`;
    const stale = { ...common, kind: 'ImageService', state: 'stale', name: 'the image service' };
    return { rows: [{ ...stale, detail: policy?.reason, fix }, ...booting] };
  },
};
