/** Gathers what the history needs to tell whether the image service is stale. */
import { coverageOf, pullAccess } from '../../core/coverage/coverage.ts';
import { authFileIn, contentOf, entriesIn } from '../../core/credentials/auth-file.ts';
import { sameKey, type Digester } from '../../core/digest.ts';
import { Unreadable } from '../../core/fact.ts';
import { fromBase64 } from '../../core/json.ts';
import { GLOBAL_SECRET, MACHINE_API_COPY, MACHINE_API_NAMESPACE, namespacedName } from '../../core/names.ts';
import { dataWrittenAt, isBeingDeleted, type Host, type Pod, type Secret } from '../../core/objects.ts';
import { routesOf, type Platform } from '../../core/platform.ts';
import type { Settings } from '../../core/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, pods, secrets } from '../../runtime/resources.ts';
import { recordIn, type State } from '../../runtime/state.ts';
import { readProvisioning } from '../dependents/copies.ts';
import { agentStartedAt, isRunningAgent, isServedHost } from './core/agent-boot.ts';
import { assess, EMPTY_HISTORY, ImageServiceHistory, type Assessment } from './core/image-service-history.ts';
import { watchesAllNamespaces } from './rule.ts';

export const HISTORY_RECORD = 'image-service.json';

export const IMAGE_SERVICE_PODS = {
  resource: pods,
  namespace: MACHINE_API_NAMESPACE,
  label: 'baremetal.openshift.io/cluster-baremetal-operator=metal3-image-customization-service',
};

/** A container that restarts reads the copy again, so it counts as another one. */
export function containerOf(pod: Pod): { id: string; startedAt: number } | undefined {
  const startedAt = pod.status?.containerStatuses?.find(({ state }) => state?.running?.startedAt)?.state
    ?.running?.startedAt;
  if (!startedAt || isBeingDeleted(pod)) return undefined;
  return { id: `${pod.metadata.uid ?? ''} ${startedAt}`, startedAt: Date.parse(startedAt) };
}

/** The copy holds the source's base64 as text. */
export const sourceContentIn = (copy: Secret | undefined): string | undefined => {
  const content = contentOf(copy);
  return content === undefined ? undefined : fromBase64(content);
};

export function agentCredentialIn(content: string, platform: Platform): string {
  const { agentImage: image, mirrors } = platform;
  const unknown = [image, mirrors].find((fact) => fact instanceof Unreadable);
  if (unknown) throw unknown;
  if (!image || image instanceof Unreadable) return '';
  // As of the epoch: a token that expires has not changed.
  const { endpoints } = coverageOf(
    entriesIn(authFileIn(content)),
    image,
    pullAccess(image),
    routesOf(platform, 0),
  );
  return JSON.stringify(
    endpoints.flatMap(({ credential }) => (credential ? [credential.username, credential.password] : [])),
  );
}

const holdingOf = (content: string, secret: Secret, platform: Platform, digest: Digester) => ({
  content: digest(content),
  agent: digest(agentCredentialIn(content, platform)),
  writtenAt: dataWrittenAt(secret) ?? Date.parse(secret.metadata.creationTimestamp ?? ''),
});

async function readBusyHosts(facts: Facts): Promise<Host[]> {
  const [all, everywhere] = await Promise.all([facts.list({ resource: hosts }), watchesAllNamespaces(facts)]);
  return all.filter((host) => isRunningAgent(host) && isServedHost(host, everywhere));
}

export interface Sources {
  readonly state: State;
  readonly facts: Facts;
  /** For the agent image and the hosts, which may be thousands. */
  readonly background: Facts;
  /** The copy's content when each container was first seen running. */
  readonly sightings?: ReadonlyMap<string, string>;
}

export interface ImageService extends Assessment {
  readonly recorded: ImageServiceHistory;
  readonly pods: readonly Pod[];
  readonly busyHosts: readonly Host[];
}

/** Undefined where there is no image service to keep, or no source to compare it with. */
export async function observeImageService(
  settings: Settings,
  sources: Sources,
): Promise<ImageService | undefined> {
  const { state, facts, background, sightings } = sources;
  if (!(await readProvisioning(background))) return undefined;
  // Pods before the copy: whatever a listed container read was written before this read of the copy.
  const running = (await facts.list(IMAGE_SERVICE_PODS)).filter(containerOf);
  const [copy, source, platform, busyHosts] = await Promise.all([
    facts.get(secrets, MACHINE_API_COPY),
    facts.get(secrets, GLOBAL_SECRET),
    readPlatform(settings, background),
    readBusyHosts(background),
  ]);
  const [storedContent, copyContent] = [contentOf(source), sourceContentIn(copy)];
  if (!source || storedContent === undefined) return undefined;

  const { digest } = state;
  const stored = holdingOf(storedContent, source, platform, digest);
  const found = recordIn(state, HISTORY_RECORD, ImageServiceHistory);
  const recorded = found?.stored && sameKey(found.stored.content, stored.content) ? found : EMPTY_HISTORY;
  const assessment = assess(recorded, {
    stored,
    copy: copy && copyContent !== undefined ? holdingOf(copyContent, copy, platform, digest) : undefined,
    containers: running
      .flatMap((pod) => containerOf(pod) ?? [])
      .map((container) => {
        const seenWith = sightings?.get(container.id);
        return { ...container, seenWith: seenWith && digest(seenWith) };
      }),
    busyHosts: busyHosts.map((host) => ({
      id: namespacedName(host.metadata),
      startedAt: agentStartedAt(host),
    })),
  });
  return { ...assessment, recorded, pods: running, busyHosts };
}
