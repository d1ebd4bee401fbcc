import { recoveryAdvice, STALENESS } from './image-service.ts';
import { observeImageService } from './observation.ts';
import { namespacedName } from '../../core/names.ts';
import { plural } from '../../core/text.ts';
import type { StatusContext } from '../../runtime/status.ts';

export async function surveyImageService({ settings, facts, state }: StatusContext) {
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
