import { orNothing } from '../../core/fact.ts';
import { ANNOTATION, GLOBAL_SECRET, IMAGE_SERVICE, MACHINE_API_COPY } from '../../core/names.ts';
import { annotation, type Host, type Secret } from '../../core/objects.ts';
import type { Write } from '../../core/verdict.ts';
import type { Mutator } from '../../runtime/admission.ts';
import { watchPlatform } from '../../runtime/platform-facts.ts';
import { reportingRefusals } from '../../runtime/refusals.ts';
import { deployments, hosts, machineConfigPools, provisionings, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { watchState } from '../../runtime/state.ts';
import { hostStamp, prepareBoot, type BootContext } from './boot.ts';
import { reconcileImageService } from './image-service.ts';
import { watchNodeMirrors } from './node-mirrors.ts';
import { sourceContentIn } from './observation.ts';
import { containerOf, IMAGE_SERVICE_PODS } from './pods.ts';
import { keepImageServiceHistory } from './record.ts';

function watchImageService(runtime: Runtime): ReadonlyMap<string, string> {
  const { cluster, queue, settings } = runtime;
  const sightings = new Map<string, string>();
  const enqueue = (delayMs?: number) => queue.add('image service', reconcile, delayMs);
  const onChange = () => enqueue();
  const followNode = watchNodeMirrors(cluster, onChange);
  const reconcile = reportingRefusals(
    runtime,
    deployments,
    IMAGE_SERVICE,
    'record or restart the image service',
    async () => {
      await orNothing(followNode());
      return reconcileImageService(runtime, sightings);
    },
  );
  let copyContent: string | undefined;

  const onCopyChange = (copy: Secret, gone: boolean) => {
    copyContent = gone ? undefined : sourceContentIn(copy);
    // At once, to note a stale or edited copy before it is repaired.
    enqueue(annotation(copy, ANNOTATION.pendingWrite) ? undefined : 0);
  };
  cluster.watch({ resource: secrets, ...MACHINE_API_COPY }, { onChange: onCopyChange });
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
  cluster.watch({ resource: machineConfigPools }, { onChange });
  watchPlatform(settings, cluster, onChange);
  watchState(runtime, onChange);
  keepImageServiceHistory(runtime);
  return sightings;
}

export function bareMetalFeature(runtime: Runtime, refreshCopy: BootContext['refreshCopy']) {
  const context = { runtime, refreshCopy, sightings: watchImageService(runtime) };
  // The decision on the same write follows, and its audit line has the stamp.
  const stamp: Mutator<Host> = {
    resource: hosts,
    async mutate(write) {
      const added = write.after && (await hostStamp(write, runtime));
      return added && { '/metadata/annotations': { ...write.after.metadata.annotations, ...added } };
    },
  };
  return {
    prepareBoot: (write: Write<Host>, arrivedAt: number) => prepareBoot(context, write, arrivedAt),
    /** To run before any repair, which would erase the evidence of what a stale copy held. */
    firstLook: () => reconcileImageService(runtime, context.sightings),
    stamp,
  };
}
