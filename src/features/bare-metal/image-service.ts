/** Restarts a stale image service, once, and tells the hosts that it may have misled. */
import { sameRecord } from '../../core/claims.ts';
import { namespacedName } from '../../core/names.ts';
import { plural } from '../../core/text.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { hosts, pods, secrets } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { recoveryAdvice } from './core/agent-run.ts';
import { describeWait } from './core/restart-policy.ts';
import { observeImageService, type ImageService } from './observation.ts';
import { containerOf } from './pods.ts';
import { imageServiceHistoryData } from './record.ts';

/** A wait for hosts ends with no event to say so. */
const RECHECK_MS = 60_000;

function emitEvents({ recorderFor }: Runtime, service: ImageService): void {
  const { record, newlyAtRisk, busyHosts, policy } = service;
  const [dedupKey, atRisk, [pod]] = [record.stored?.content, new Set(newlyAtRisk), service.pods];
  for (const host of busyHosts.filter(({ metadata }) => atRisk.has(namespacedName(metadata)))) {
    const message = `This host began to boot with an agent credential that has since been replaced. ${recoveryAdvice(host)}`;
    recorderFor(hosts, host).emit('host-at-risk', message, dedupKey);
  }
  if (pod && policy && !policy.isDue) {
    const message = `It restarts ${describeWait(policy)}, since ${policy.reason}`;
    const waitingFor = policy.needsIdleHosts ? plural(policy.waitsFor.length, 'host') : 'its node';
    recorderFor(pods, pod).emit('image-service-waiting', message, `${dedupKey ?? ''} ${policy.when}`, {
      waitingFor,
    });
  }
}

const hasWork = ({ restart, record, recorded }: ImageService) =>
  restart.length > 0 || !sameRecord(record, recorded);

export async function reconcileImageService(
  runtime: Runtime,
  sightings: ReadonlyMap<string, string>,
): Promise<number | undefined> {
  const { cluster, recorderFor, settings, namespace } = runtime;
  const observe = async (facts: Facts, background = cluster.cached()) => {
    const state = await readState(facts, namespace);
    const service = await observeImageService(settings, { state, facts, background, sightings });
    return service && { ...service, state };
  };
  let service = await confirmed(cluster, observe, (found) => found !== undefined && hasWork(found));
  if (service?.restart.length && (service.policy?.needsIdleHosts || service.record.mirrors)) {
    // This restart rests on what the hosts and the service's node are doing, so that too has to be read live.
    const live = cluster.live();
    service = await observe(live, live);
  }
  if (!service) return undefined;

  emitEvents(runtime, service);
  // The history goes first. If this replica dies next, the other still finds the pod marked as stale.
  if (!sameRecord(service.record, service.recorded)) {
    await cluster.patch(secrets, service.state.secret, { data: imageServiceHistoryData(service.record) });
  }
  const { restart, policy } = service;
  if (!policy) return undefined;
  for (const pod of service.pods.filter((each) => restart.includes(containerOf(each)?.id ?? ''))) {
    try {
      await cluster.delete(pods, pod);
    } catch (error) {
      if (failedWith(error, 404)) continue;
      throw error;
    }
    recorderFor(pods, pod).emit('image-service-restarted', `Deleted this pod, since ${policy.reason}`);
  }
  return policy.waitsFor.length > 0 ? RECHECK_MS : undefined;
}
