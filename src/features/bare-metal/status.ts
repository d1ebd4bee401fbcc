import { IMAGE_SERVICE, namespacedName } from '../../core/names.ts';
import { guardsHosts } from '../../core/settings.ts';
import { plural } from '../../core/text.ts';
import type { StatusContext, StatusRow, StatusSection } from '../../runtime/status.ts';
import { recoveryAdvice, STALENESS } from './image-service.ts';
import { observeImageService } from './observation.ts';

async function describeImageService({ settings, facts, readState }: StatusContext) {
  const state = await readState();
  const service = await observeImageService(settings, { state, facts, background: facts });
  if (!service) return undefined;
  const { staleness, pods, busyHosts, record } = service;
  const atRisk = new Set(record.hostsAtRisk);
  const hostsAtRisk = busyHosts
    .filter(({ metadata }) => atRisk.has(namespacedName(metadata)))
    .map((host) => ({ name: namespacedName(host.metadata), advice: recoveryAdvice(host) }));
  if (staleness === 'fresh') return { state: pods.length > 0 ? 'fresh' : 'not running', hostsAtRisk };

  const waits = staleness !== 'agent' && busyHosts.length > 0;
  const restart = waits ? `after ${plural(busyHosts.length, 'host')} running the agent` : 'at once';
  return { state: 'stale', reason: STALENESS[staleness], restart, hostsAtRisk };
}

export const imageServiceStatus: StatusSection = {
  key: 'imageService',
  title: 'Image service',
  async read(context) {
    const service = guardsHosts(context.settings) ? await describeImageService(context) : undefined;
    if (!service) return { rows: [] };
    const { state, reason, restart, hostsAtRisk } = service;
    const hosts = hostsAtRisk.map(({ name, advice }): StatusRow => ({
      health: 'failing',
      state: 'at risk',
      name,
      detail: 'it began to boot with an old agent credential',
      fix: advice,
    }));
    return {
      rows: [
        { health: state === 'fresh' ? 'ok' : 'failing', state, name: IMAGE_SERVICE.name, detail: reason },
        ...hosts,
      ],
      json: service,
      wouldChange: restart ? [`restart the image service ${restart}`] : [],
    };
  },
};
