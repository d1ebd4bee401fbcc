import type { Health } from '../../core/answer.ts';
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { IMAGE_SERVICE, namespacedName } from '../../core/names.ts';
import { namesOf, type Pod } from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import { guardsHosts } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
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
  if (unready.length > 0)
    {return { state: 'not ready', reason: `pod ${namesOf(unready).join(', ')} is not ready` };}
  if (!reason) return { state: 'fresh' };
  return {
    state: 'unknown',
    reason: whyHeld ? `it keeps what it has, since the pull secret ${whyHeld}` : reason,
  };
}

async function describeImageService(context: CommandContext) {
  const { settings, facts } = context;
  const state = await readStateOrBlank(context);
  // Whether the service is stale does not depend on the hosts.
  const hosts = await tryRead(readBusyHosts(facts));
  const busyHosts = factOr(hosts, []);
  const service = await observeImageService(settings, { state, facts, busyHosts });
  if (!service) return undefined;
  const { policy, record } = service;
  const atRisk = new Set(record.hostsAtRisk);
  const hostsAtRisk = busyHosts
    .filter(({ metadata }) => atRisk.has(namespacedName(metadata)))
    .map((host) => ({ name: namespacedName(host.metadata), advice: recoveryAdvice(host) }));

  const hostsNotChecked = hosts instanceof Unreadable ? hosts.message : undefined;
  const timing = ({ waitsFor, when }: RestartPolicy) => {
    if (hostsNotChecked) return when;
    return waitsFor > 0 ? `after ${plural(waitsFor, 'host')} running the agent` : 'at once';
  };
  return { ...stateOfService(service), restart: policy && timing(policy), hostsAtRisk, hostsNotChecked };
}

export const imageServiceStatus: Section = {
  title: 'Image service',
  async read(context) {
    const service = guardsHosts(context.settings) ? await describeImageService(context) : undefined;
    if (!service) return { rows: [] };
    const { state, reason, restart, hostsAtRisk, hostsNotChecked } = service;
    const hosts = hostsAtRisk.map(({ name, advice }): Row => ({
      health: 'failing',
      state: 'at risk',
      name,
      detail: 'it began to boot with an old agent credential',
      fix: advice,
    }));
    if (hostsNotChecked) {
      hosts.push(unknownRow('hosts', hostsNotChecked));
    }
    return {
      rows: [{ health: HEALTH[state], state, name: IMAGE_SERVICE.name, detail: reason }, ...hosts],
      json: { imageService: service },
      wouldChange: restart ? [`restart the image service ${restart}`] : [],
    };
  },
};
