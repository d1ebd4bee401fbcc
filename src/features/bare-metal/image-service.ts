/** Restarts a stale image service, once, and tells the hosts that it may have misled. */
import { isDeepStrictEqual } from 'node:util';
import { namespacedName } from '../../core/names.ts';
import type { Host } from '../../core/objects.ts';
import { plural, sh } from '../../core/text.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { hosts, pods, secrets } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { containerOf, HISTORY_RECORD, observeImageService, type ImageService } from './observation.ts';

export const recoveryAdvice = ({ metadata: { namespace = '', name } }: Host): string =>
  'If it hangs, retry the step once the image service has restarted (4.13 and later; never once the step is done): ' +
  sh`oc -n ${namespace} annotate baremetalhost ${name} ${'reboot.metal3.io={"force":true}'}`;

function emitEvents({ recorderFor }: Runtime, service: ImageService): void {
  const { record, newlyAtRisk, busyHosts, policy } = service;
  const [dedupKey, atRisk, [pod]] = [record.stored?.content, new Set(newlyAtRisk), service.pods];
  for (const host of busyHosts.filter(({ metadata }) => atRisk.has(namespacedName(metadata)))) {
    const message = `This host began to boot with an agent credential that has since been replaced. ${recoveryAdvice(host)}`;
    recorderFor(hosts, host).emit('host-at-risk', message, dedupKey);
  }
  if (pod && policy?.waitsFor) {
    const message = `It restarts ${policy.when}, since ${policy.reason}`;
    const details = { waitingFor: plural(policy.waitsFor, 'host') };
    recorderFor(pods, pod).emit('image-service-waiting', message, dedupKey, details);
  }
}

const hasWork = ({ restart, record, recorded }: ImageService) =>
  restart.length > 0 || !isDeepStrictEqual(record, recorded);

export async function reconcileImageService(
  runtime: Runtime,
  sightings: ReadonlyMap<string, string>,
): Promise<undefined> {
  const { cluster, recorderFor, settings, namespace } = runtime;
  const observe = async (facts: Facts, background = cluster.cached()) => {
    const state = await readState(facts, namespace);
    const service = await observeImageService(settings, { state, facts, background, sightings });
    return service && { ...service, state };
  };
  let service = await confirmed(cluster, observe, (found) => found !== undefined && hasWork(found));
  if (service?.restart.length && service.policy?.needsIdleHosts) {
    // This restart is on the grounds that no host is booting, so that too has to be read live.
    const live = cluster.live();
    service = await observe(live, live);
  }
  if (!service) return;

  emitEvents(runtime, service);
  // The history goes first. If this replica dies next, the other still finds the pod marked as stale.
  if (!isDeepStrictEqual(service.record, service.recorded)) {
    await cluster.patch(secrets, service.state.secret, { data: HISTORY_RECORD.asData(service.record) });
  }
  const { restart, policy } = service;
  if (!policy) return;
  for (const pod of service.pods.filter((each) => restart.includes(containerOf(each)?.id ?? ''))) {
    try {
      await cluster.delete(pods, pod);
    } catch (error) {
      if (failedWith(error, 404)) continue;
      throw error;
    }
    recorderFor(pods, pod).emit('image-service-restarted', `Deleted this pod, since ${policy.reason}`);
  }
}
