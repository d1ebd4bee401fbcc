import type { Health } from '../../core/answer.ts';
import { firstUnreadable, tryRead, Unreadable } from '../../core/fact.ts';
import { IMAGE_SERVICE, namespacedName } from '../../core/names.ts';
import { isBeingDeleted, lastWrittenAt, namesOf } from '../../core/objects.ts';
import { plural, sh, someOf } from '../../core/text.ts';
import { guardsHosts } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import type { Section } from '../../runtime/report.ts';
import { bootImages } from '../../runtime/resources.ts';
import { isServedHost } from './core/agent-boot.ts';
import { recoveryAdvice } from './core/agent-run.ts';
import { describeWait, STALENESS, type RestartPolicy } from './core/restart-policy.ts';
import { readBusyHosts, readImageService, type ImageService } from './observation.ts';
import { containerOf, IMAGE_SERVICE_PODS, isReady } from './pods.ts';
import { watchesAllNamespaces } from './rule.ts';

const HEALTH = {
  fresh: 'ok',
  stale: 'failing',
  'not running': 'failing',
  'not ready': 'failing',
  rebuilding: 'failing',
  unknown: 'unknown',
} as const satisfies Record<string, Health>;

interface ServiceState {
  readonly state: keyof typeof HEALTH;
  readonly reason?: string;
  readonly fix?: string;
}

export const RESTART_COMMAND = sh`oc -n ${IMAGE_SERVICE_PODS.namespace} delete pod -l ${IMAGE_SERVICE_PODS.label}`;

/** A new container serves each image under a new URL, and is ready before it has told the hosts of them all. */
async function readDeadImages({ pods }: ImageService, facts: Facts): Promise<string[]> {
  const [images, everywhere] = await Promise.all([
    facts.list({ resource: bootImages }),
    watchesAllNamespaces(facts),
  ]);
  const startedAt = Math.min(...pods.map((pod) => containerOf(pod)?.startedAt ?? 0));
  return images
    .filter((image) => image.status?.imageUrl && isServedHost(image, everywhere) && !isBeingDeleted(image))
    .filter((image) => (lastWrittenAt(image, ({ subresource }) => subresource === 'status') ?? 0) < startedAt)
    .map(({ metadata }) => metadata.name);
}

async function stateOfService(service: ImageService, facts: Facts): Promise<ServiceState> {
  const { staleness, mirrors, pods, waitingPods, whyHeld } = service;
  if (pods.length === 0) return { state: 'not running' };
  const reason = staleness === 'fresh' ? undefined : STALENESS[staleness];
  if (reason && staleness !== 'unsure' && !whyHeld) return { state: 'stale', reason };
  if (mirrors === 'old') return { state: 'stale', reason: STALENESS.mirrors };
  const unready = [...waitingPods, ...pods.filter((pod) => !isReady(pod))];
  if (unready.length > 0) {
    return { state: 'not ready', reason: `pod ${namesOf(unready).join(', ')} is not ready` };
  }
  if (reason) {
    return {
      state: 'unknown',
      reason: whyHeld ? `it keeps what it has, since the pull secret ${whyHeld}` : reason,
    };
  }
  if (mirrors === 'unsure') {
    const fix = `when no host is booting: ${RESTART_COMMAND}`;
    return {
      state: 'unknown',
      reason: 'it may have started before its node had the current mirror sets',
      fix,
    };
  }
  const dead = await tryRead(readDeadImages(service, facts));
  if (dead instanceof Unreadable) return { state: 'unknown', reason: dead.message };
  if (dead.length === 0) return { state: 'fresh' };
  return {
    state: 'rebuilding',
    reason: `the boot images of ${someOf(dead, 5)} still have URLs from before its restart`,
  };
}

function timingOf(policy: RestartPolicy): string {
  if (policy.waitsFor.length > 0) return `after ${plural(policy.waitsFor.length, 'host')} running the agent`;
  return policy.isDue ? 'at once' : policy.when;
}

export const imageServiceStatus: Section = {
  title: 'Image service',
  async read(context) {
    const { settings, facts, installation } = context;
    const service = guardsHosts(settings) ? await readImageService(context) : undefined;
    if (!service) return { rows: [] };
    const { policy, busyHosts, record } = service;
    const { state, reason, fix } = await stateOfService(service, facts);
    const wait = policy && !policy.isDue && !installation.whyIdle && `it restarts ${describeWait(policy)}`;
    const detail = [reason, wait].filter(Boolean).join('; ') || undefined;
    const atRisk = new Set(record.hostsAtRisk);
    const hostsAtRisk = busyHosts
      .map((host) => ({ name: namespacedName(host.metadata), advice: recoveryAdvice(host) }))
      .filter(({ name }) => atRisk.has(name));
    const hostsNotChecked = firstUnreadable(await tryRead(readBusyHosts(facts)))?.message;
    const restart = policy && (hostsNotChecked ? policy.when : timingOf(policy));
    return {
      rows: [{ health: HEALTH[state], state, name: IMAGE_SERVICE.name, detail, fix }],
      json: {
        imageService: { state, reason, restart, waitsFor: policy?.waitsFor, hostsAtRisk, hostsNotChecked },
      },
      wouldChange: restart ? [`restart the image service ${restart}`] : [],
    };
  },
};
