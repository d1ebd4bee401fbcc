import type { Health } from '../../core/answer.ts';
import { factOr, firstUnreadable, tryRead } from '../../core/fact.ts';
import { IMAGE_SERVICE, namespacedName } from '../../core/names.ts';
import { namesOf, type Pod } from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import { guardsHosts } from '../../core/values/settings.ts';
import { unknownRow, type Row, type Section } from '../../runtime/report.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { STALENESS, type RestartPolicy } from './core/restart-policy.ts';
import { recoveryAdvice } from './image-service.ts';
import { observeImageService, readBusyHosts, type ImageService } from './observation.ts';

const HEALTH = {
  fresh: 'ok',
  stale: 'failing',
  'not running': 'failing',
  'not ready': 'failing',
  unknown: 'unknown',
} as const satisfies Record<string, Health>;

const isReady = ({ status }: Pod): boolean =>
  (status?.containerStatuses ?? []).every(({ ready }) => ready) &&
  !status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status !== 'True');

function stateOfService(service: ImageService): { state: keyof typeof HEALTH; reason?: string } {
  const { staleness, pods, waitingPods, whyHeld } = service;
  if (pods.length === 0) return { state: 'not running' };
  const reason = staleness === 'fresh' ? undefined : STALENESS[staleness];
  if (reason && staleness !== 'unsure' && !whyHeld) return { state: 'stale', reason };
  const unready = [...waitingPods, ...pods.filter((pod) => !isReady(pod))];
  if (unready.length > 0) {
    return { state: 'not ready', reason: `pod ${namesOf(unready).join(', ')} is not ready` };
  }
  if (!reason) return { state: 'fresh' };
  return {
    state: 'unknown',
    reason: whyHeld ? `it keeps what it has, since the pull secret ${whyHeld}` : reason,
  };
}

const timingOf = ({ waitsFor }: RestartPolicy) =>
  waitsFor > 0 ? `after ${plural(waitsFor, 'host')} running the agent` : 'at once';

export const imageServiceStatus: Section = {
  title: 'Image service',
  async read(context) {
    const { settings, facts } = context;
    if (!guardsHosts(settings)) return { rows: [] };
    // Whether the service is stale does not depend on the hosts.
    const hosts = await tryRead(readBusyHosts(facts));
    const sources = { state: await readStateOrBlank(context), facts, busyHosts: factOr(hosts, []) };
    const service = await observeImageService(settings, sources);
    if (!service) return { rows: [] };

    const { state, reason } = stateOfService(service);
    const rows: Row[] = [{ health: HEALTH[state], state, name: IMAGE_SERVICE.name, detail: reason }];
    const atRisk = new Set(service.record.hostsAtRisk);
    const hostsAtRisk = service.busyHosts
      .map((host) => ({ name: namespacedName(host.metadata), advice: recoveryAdvice(host) }))
      .filter(({ name }) => atRisk.has(name));
    for (const { name, advice: fix } of hostsAtRisk) {
      const detail = 'it began to boot with an old agent credential';
      rows.push({ health: 'failing', state: 'at risk', name, detail, fix });
    }
    const hostsNotChecked = firstUnreadable(hosts)?.message;
    if (hostsNotChecked) rows.push(unknownRow('hosts', hostsNotChecked));

    const restart = service.policy && (hostsNotChecked ? service.policy.when : timingOf(service.policy));
    const json = { imageService: { state, reason, restart, hostsAtRisk, hostsNotChecked } };
    return { rows, json, wouldChange: restart ? [`restart the image service ${restart}`] : [] };
  },
};
