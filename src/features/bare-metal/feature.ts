import { orNothing } from '../../core/fact.ts';
import { ANNOTATION, GLOBAL_SECRET, MACHINE_API_COPY } from '../../core/names.ts';
import { annotation, type Host, type Secret } from '../../core/objects.ts';
import type { Write } from '../../core/verdict.ts';
import { watchPlatform } from '../../runtime/platform-facts.ts';
import { hosts, machineConfigPools, provisionings, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { watchState } from '../../runtime/state.ts';
import type { Task } from '../../runtime/work-queue.ts';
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
  const reconcile: Task = async () => {
    await orNothing(followNode());
    return reconcileImageService(runtime, sightings);
  };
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
  return {
    prepareBoot: (write: Write<Host>, arrivedAt: number) => prepareBoot(context, write, arrivedAt),
    /** To run before any repair, which would erase the evidence of what a stale copy held. */
    firstLook: () => reconcileImageService(runtime, context.sightings),
    stamp: (write: Write<Host>) => hostStamp(write, runtime),
  };
}

export type BareMetalFeature = ReturnType<typeof bareMetalFeature>;
