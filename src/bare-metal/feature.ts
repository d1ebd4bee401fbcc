import { bootReason } from '../core/bare-metal/agent-boot.ts';
import { finding, notChecked, type Finding } from '../core/findings.ts';
import { Unknown } from '../core/known.ts';
import { ANNOTATION, GLOBAL_SECRET, label, MACHINE_API_COPY } from '../core/names.ts';
import type { Host } from '../core/objects.ts';
import { messageOf } from '../core/text.ts';
import type { Write } from '../core/verdict.ts';
import { ANSWER_BY_MS, READ_TIMEOUT_MS, type Effects, type Guard } from '../engine/admission.ts';
import { within } from '../engine/lanes.ts';
import { watchPlatform } from '../engine/platform-facts.ts';
import type { Runtime } from '../engine/runtime.ts';
import { readState, watchState } from '../engine/state.ts';
import type { Task } from '../engine/work-queue.ts';
import { failedWith } from '../ports/cluster.ts';
import { known, type Facts } from '../ports/facts.ts';
import { hosts, provisionings, secrets } from '../ports/resources.ts';
import type { PullSecretFeature } from '../pull-secret/feature.ts';
import { reconcileImageService, STALENESS } from './image-service.ts';
import { containerOf, IMAGE_SERVICE_PODS, observeImageService, sourceContentIn } from './observation.ts';
import { hostRule, isServed } from './rule.ts';

export interface BareMetalFeature {
  readonly guard: Guard<Host>;
  /** To run before any repair, which would erase the evidence of what a stale copy held. */
  readonly firstLook: Task;
  /** The annotations that the mutating webhook sets on this write. */
  readonly stamp: (write: Write<Host>) => Promise<Record<string, string> | undefined>;
}

function watchImageService(runtime: Runtime): ReadonlyMap<string, string> {
  const { cluster, queue, settings } = runtime;
  const sightings = new Map<string, string>();
  const enqueue = (delayMs?: number) =>
    queue.add('image service', () => reconcileImageService(runtime, sightings), delayMs);
  const onChange = () => enqueue();
  let copyContent: string | undefined;

  cluster.watch(
    { resource: secrets, ...MACHINE_API_COPY },
    {
      onChange(copy, gone) {
        copyContent = gone ? undefined : sourceContentIn(copy);
        // At once, to note a stale or edited copy before it is repaired.
        enqueue(copy.metadata.annotations?.[ANNOTATION.pendingWrite] ? undefined : 0);
      },
    },
  );
  cluster.watch(IMAGE_SERVICE_PODS, {
    onChange(pod, gone) {
      const id = gone ? undefined : containerOf(pod)?.id;
      for (const other of sightings.keys()) {
        if (other !== id && other.startsWith(pod.metadata.uid ?? '')) sightings.delete(other);
      }
      if (id && copyContent && !sightings.has(id)) sightings.set(id, copyContent);
      enqueue();
    },
  });
  cluster.watch({ resource: secrets, ...GLOBAL_SECRET }, { onChange });
  cluster.watch({ resource: hosts }, { onChange });
  cluster.watch({ resource: provisionings }, { onChange });
  watchPlatform(settings, cluster, onChange);
  watchState(runtime, onChange);
  return sightings;
}

export function bareMetalFeature(
  runtime: Runtime,
  refreshCopy: PullSecretFeature['refreshMachineApiCopy'],
): BareMetalFeature {
  const { cluster, settings, namespace } = runtime;
  const sightings = watchImageService(runtime);
  const staleCopy = (why: string) => [
    finding('copy-stale', `${label(MACHINE_API_COPY)} is not fresh: ${why}`),
  ];

  async function freshenCopy(dryRun: boolean, retries = 1): Promise<Finding[]> {
    try {
      const { state = 'fresh', waitMs } = await refreshCopy(cluster.live(READ_TIMEOUT_MS), dryRun);
      if (state === 'fresh') return [];
      return staleCopy(waitMs ? 'a change to the pull secret is under way' : `it is ${state}`);
    } catch (error) {
      return failedWith(error, 409) && retries > 0
        ? freshenCopy(dryRun, retries - 1)
        : staleCopy(messageOf(error));
    }
  }

  async function checkService(facts: Facts): Promise<Finding[]> {
    const state = await readState(facts, namespace);
    const service = await observeImageService(settings, {
      state,
      facts,
      background: cluster.cached(),
      sightings,
    });
    if (!service || service.staleness === 'fresh') return [];
    return [
      finding(
        'image-service-stale',
        `the image service has not restarted yet, and ${STALENESS[service.staleness]}`,
      ),
    ];
  }

  async function prepareBoot(dryRun: boolean): Promise<Finding[]> {
    const copy = await freshenCopy(dryRun);
    const service = await known(checkService(cluster.live(READ_TIMEOUT_MS)));
    return [...copy, ...(service instanceof Unknown ? [notChecked('the image service', service)] : service)];
  }

  async function onAdmitted({ before, after, dryRun }: Write<Host>, arrivedAt: number): Promise<Effects> {
    const boots = bootReason(before, after);
    if (!boots) return { warnings: [], details: {} };
    const warnings = await within(arrivedAt + ANSWER_BY_MS - Date.now(), prepareBoot(dryRun));
    const revision = /^\d+$/.exec(after?.metadata.annotations?.[ANNOTATION.hostRevision] ?? '')?.[0];
    return {
      warnings: warnings ?? staleCopy('the cluster did not answer in time'),
      details: { boots, revision },
    };
  }

  return {
    guard: { ...hostRule(settings), onAdmitted },
    firstLook: () => reconcileImageService(runtime, sightings),
    async stamp(write) {
      if (
        !write.after ||
        !bootReason(write.before, write.after) ||
        !(await isServed(write, cluster.cached()))
      ) {
        return undefined;
      }
      const source = await known(cluster.live(READ_TIMEOUT_MS).get(secrets, GLOBAL_SECRET));
      const revision = source instanceof Unknown ? undefined : source?.metadata.resourceVersion;
      return revision === undefined ? undefined : { [ANNOTATION.hostRevision]: revision };
    },
  };
}
