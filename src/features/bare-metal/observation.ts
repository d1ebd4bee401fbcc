/** Gathers what the history needs to tell whether the image service is stale. */
import { coverageOf, pullAccess } from '../../core/coverage/coverage.ts';
import { authFileIn, contentOf, entriesIn } from '../../core/credentials/auth-file.ts';
import { whyUnusable } from '../../core/credentials/usable.ts';
import { sameKey, type Digester } from '../../core/digest.ts';
import { fromBase64 } from '../../core/encoding.ts';
import { orNothing, orThrow } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { GLOBAL_SECRET, IMAGE_SERVICE, MACHINE_API_COPY, namespacedName } from '../../core/names.ts';
import { createdAt, dataWrittenAt, type Host, type Pod, type Secret } from '../../core/objects.ts';
import { routesOf, type Platform } from '../../core/platform.ts';
import { guardsHosts, type Settings } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, secrets } from '../../runtime/resources.ts';
import { readStateOrBlank, type State } from '../../runtime/state.ts';
import { readProvisioning } from '../dependents/copies.ts';
import { isServedHost } from './core/agent-boot.ts';
import { agentStartedAt, attemptOf, isRunningAgent } from './core/agent-run.ts';
import {
  assess,
  EMPTY_HISTORY,
  type Assessment,
  type ImageServiceHistory,
} from './core/image-service-history.ts';
import { readNodeMirrors } from './node-mirrors.ts';
import { containerOf, IMAGE_SERVICE_PODS, isActive, mountedAt } from './pods.ts';
import { imageServiceHistoryIn } from './record.ts';
import { watchesAllNamespaces } from './rule.ts';

/** The copy holds the source's base64 as text. */
export const sourceContentIn = (copy: Secret | undefined): string | undefined => {
  const content = contentOf(copy);
  return content === undefined ? undefined : fromBase64(content);
};

function agentCredentialIn(content: string, platform: Platform): string {
  const image = orThrow(platform.agentImage);
  orThrow(platform.mirrors);
  if (!image) return '';
  // As of the epoch: a token that expires has not changed.
  const [entries, routes] = [entriesIn(authFileIn(content)), routesOf(platform, 0)];
  const logins = coverageOf(entries, image, pullAccess(image), routes).endpoints.flatMap(
    ({ credential }) => credential ?? [],
  );
  return JSON.stringify(logins.flatMap(({ username, password }) => [username, password]));
}

const holdingOf = (content: string, secret: Secret, platform: Platform, digest: Digester) => ({
  content: digest(content),
  agent: digest(agentCredentialIn(content, platform)),
  writtenAt: dataWrittenAt(secret) ?? createdAt(secret) ?? NaN,
});

export async function readBusyHosts(facts: Facts): Promise<Host[]> {
  const [all, everywhere] = await Promise.all([facts.list({ resource: hosts }), watchesAllNamespaces(facts)]);
  return all.filter((host) => isRunningAgent(host) && isServedHost(host, everywhere));
}

interface Sources {
  readonly state: State;
  readonly facts: Facts;
  /** For the agent image, the service's node, and the hosts, which may be thousands. By default, `facts`. */
  readonly background?: Facts;
  /** In place of reading the hosts. */
  readonly busyHosts?: readonly Host[];
  /** The copy's content when each container was first seen running. */
  readonly sightings?: ReadonlyMap<string, string>;
}

export interface ImageService extends Assessment {
  readonly recorded: ImageServiceHistory;
  /** Those with a running container. */
  readonly pods: readonly Pod[];
  readonly waitingPods: readonly Pod[];
  /** Why the source restarts nothing, completing "the pull secret". */
  readonly whyHeld?: string;
  readonly busyHosts: readonly Host[];
}

/** Undefined where there is no image service to keep, or no source to compare it with. */
export async function observeImageService(
  settings: Settings,
  sources: Sources,
): Promise<ImageService | undefined> {
  const { state, facts, background = facts, sightings } = sources;
  if (!(await readProvisioning(background))) return undefined;
  // Pods before the copy: whatever a listed container read was written before this read of the copy.
  const active = (await facts.list(IMAGE_SERVICE_PODS)).filter(isActive);
  const [running, waitingPods] = [active.filter(containerOf), active.filter((pod) => !containerOf(pod))];
  const [copy, source, platform, busyHosts] = await Promise.all([
    facts.get(secrets, MACHINE_API_COPY),
    facts.get(secrets, GLOBAL_SECRET),
    readPlatform(settings, background),
    sources.busyHosts ?? readBusyHosts(background),
  ]);
  const [storedContent, copyContent] = [contentOf(source), sourceContentIn(copy)];
  if (!source || storedContent === undefined) return undefined;

  const { digest } = state;
  const stored = holdingOf(storedContent, source, platform, digest);
  const found = imageServiceHistoryIn(state);
  const recorded = found?.stored && sameKey(found.stored.content, stored.content) ? found : EMPTY_HISTORY;
  const whyHeld = whyUnusable(source);
  // A node that cannot be read must not keep an old credential in the service.
  const onNodes = await Promise.all(
    running.map((pod) => orNothing(readNodeMirrors(pod, source, platform, background))),
  );
  const assessment = assess(recorded, {
    stored,
    held: whyHeld !== undefined,
    copy: copy && copyContent !== undefined ? holdingOf(copyContent, copy, platform, digest) : undefined,
    containers: running.flatMap((pod, index) => {
      const container = containerOf(pod);
      if (!container) return [];
      const seenWith = sightings?.get(container.id);
      return {
        ...container,
        mountedAt: mountedAt(pod, container.startedAt, platform),
        seenWith: seenWith && digest(seenWith),
        node: onNodes[index],
      };
    }),
    waitingPods: waitingPods.map((pod) => {
      // It starts after the copy's last write, at the earliest.
      const startedAt = Math.max(stored.writtenAt, (copy && dataWrittenAt(copy)) ?? 0) + 1;
      return { pod: pod.metadata.uid ?? '', mountedAt: mountedAt(pod, startedAt, platform) };
    }),
    busyHosts: busyHosts.map((host) => ({
      id: namespacedName(host.metadata),
      startedAt: agentStartedAt(host),
      attempt: attemptOf(host),
    })),
    now: Date.now(),
  });
  return { ...assessment, recorded, pods: running, waitingPods, whyHeld, busyHosts };
}

/** For the commands, which look at it whether or not the values let pullguard look after it. */
export const readImageService = memo(async (context: CommandContext): Promise<ImageService | undefined> => {
  const { settings, facts } = context;
  if (!settings.openshift || !(await readProvisioning(facts))) return undefined;
  // Whether the service is stale does not depend on the hosts.
  const busyHosts = (await orNothing(readBusyHosts(facts))) ?? [];
  const everything = { ...settings, bareMetal: { ...settings.bareMetal, enabled: true } };
  return observeImageService(everything, { state: await readStateOrBlank(context), facts, busyHosts });
});

/** When the service would restart if `proposed` were stored. Undefined if that would not restart it. */
export async function previewImageService(
  { settings, state }: { readonly settings: Settings; readonly state: State },
  stored: Facts,
  proposed: Facts,
): Promise<{ workload: string; when: string } | undefined> {
  if (!guardsHosts(settings)) return undefined;
  const [service, before, after, platform] = await Promise.all([
    observeImageService(settings, { state, facts: stored, busyHosts: [] }),
    stored.get(secrets, GLOBAL_SECRET),
    proposed.get(secrets, GLOBAL_SECRET),
    readPlatform(settings, proposed),
  ]);
  const content = contentOf(after);
  if (!service || !after || content === undefined || content === contentOf(before)) return undefined;
  const holding = { ...holdingOf(content, after, platform, state.digest), writtenAt: Infinity };
  const containers = service.pods.map(async (pod) => {
    const node = await orNothing(readNodeMirrors(pod, after, platform, proposed));
    const container = containerOf(pod);
    return container ? [{ ...container, node }] : [];
  });
  const { policy } = assess(service.record, {
    stored: holding,
    copy: holding,
    held: whyUnusable(after) !== undefined,
    containers: (await Promise.all(containers)).flat(),
    busyHosts: [],
    now: Date.now(),
  });
  return policy && { workload: `the image service, ${namespacedName(IMAGE_SERVICE)}`, when: policy.when };
}
