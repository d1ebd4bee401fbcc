/** Restarts a stale image service, once, and tells the hosts that it may have misled. */
import { isDeepStrictEqual } from 'node:util';
import { namespacedName } from '../../core/names.ts';
import type { Host } from '../../core/objects.ts';
import { plural, sh } from '../../core/text.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState, saveRecord } from '../../runtime/state.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { hosts, pods } from '../../runtime/resources.ts';
import { containerOf, HISTORY_RECORD, observeImageService, type ImageService } from './observation.ts';

export const STALENESS = {
  agent: 'it has an old credential for the agent image',
  other: 'it has an old pull secret',
  unsure: "it started before the copy's last write",
} as const;

export const recoveryAdvice = ({ metadata: { namespace = '', name } }: Host): string =>
  'If it hangs, retry the step once the image service has restarted (4.13 and later; never once the step is done): ' +
  sh`oc -n ${namespace} annotate baremetalhost ${name} ${'reboot.metal3.io={"force":true}'}`;

function emitEvents({ recorder }: Runtime, service: ImageService): void {
  const dedupKey = service.record.stored?.content ?? '';
  const atRisk = new Set(service.newlyAtRisk);
  for (const host of service.busyHosts.filter(({ metadata }) => atRisk.has(namespacedName(metadata)))) {
    const message = `This host began to boot with an agent credential that has since been replaced. ${recoveryAdvice(host)}`;
    recorder.emit({ action: 'host-at-risk', resource: hosts, object: host, message }, dedupKey);
  }
  const [pod] = service.pods;
  if (pod && service.staleness !== 'fresh' && service.staleness !== 'agent' && service.busyHosts.length > 0) {
    const message = `Stale, since ${STALENESS[service.staleness]}. It restarts when no host is running the agent`;
    const details = { waitingFor: plural(service.busyHosts.length, 'host') };
    recorder.emit(
      { action: 'image-service-waiting', resource: pods, object: pod, message, details },
      dedupKey,
    );
  }
}

const hasWork = ({ restart, record, recorded }: ImageService) =>
  restart.length > 0 || !isDeepStrictEqual(record, recorded);

export async function reconcileImageService(
  runtime: Runtime,
  sightings: ReadonlyMap<string, string>,
): Promise<undefined> {
  const { cluster, recorder, settings, namespace } = runtime;
  const observe = async (facts: Facts, background = cluster.cached()) => {
    const state = await readState(facts, namespace);
    const service = await observeImageService(settings, { state, facts, background, sightings });
    return service && { ...service, state };
  };
  let service = await confirmed(cluster, observe, (found) => found !== undefined && hasWork(found));
  if (service?.restart.length && service.staleness !== 'agent') {
    // This restart is on the grounds that no host is booting, so that too has to be read live.
    const live = cluster.live();
    service = await observe(live, live);
  }
  if (!service) return;

  emitEvents(runtime, service);
  // The history goes first. If this replica dies next, the other still finds the pod marked as stale.
  if (!isDeepStrictEqual(service.record, service.recorded)) {
    await saveRecord(cluster, service.state, HISTORY_RECORD, service.record);
  }
  const { restart, staleness } = service;
  if (staleness === 'fresh') return;
  for (const pod of service.pods.filter((each) => restart.includes(containerOf(each)?.id ?? ''))) {
    try {
      await cluster.delete(pods, pod);
    } catch (error) {
      if (failedWith(error, 404)) continue;
      throw error;
    }
    const message = `Deleted this pod, since ${STALENESS[staleness]}`;
    recorder.emit({ action: 'image-service-restarted', resource: pods, object: pod, message }, '');
  }
}
