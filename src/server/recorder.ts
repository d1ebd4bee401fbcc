import { sha256 } from '../core/digest.ts';
import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { printable, shorten } from '../core/text.ts';
import { failedWith, type Cluster } from '../runtime/cluster.ts';
import { ACTIONS, type Action, type RecorderFor } from '../runtime/recorder.ts';
import { apiVersionOf, events, type Resource } from '../runtime/resources.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import type { Log } from './log.ts';

const MOST_REMEMBERED = 20_000;
const ATTEMPTS = 8;

function eventFor(resource: Resource, object: KubeObject, action: Action, message: string, id: string) {
  const { name, namespace, uid } = object.metadata;
  const { apiVersion = apiVersionOf(resource) } = object;
  const now = new Date().toISOString();
  return {
    metadata: { name: `pullguard.${id}`, namespace: namespace ?? 'default' },
    involvedObject: { apiVersion, kind: resource.kind, namespace, name, uid },
    type: ACTIONS[action],
    reason: action.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase()),
    message: shorten(printable(message), 1024),
    source: { component: 'pullguard' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
}

export function createRecorder(log: Log, cluster: Cluster, queue: WorkQueue): RecorderFor {
  const emitted = new Map<string, string>();

  return (resource, object) => ({
    log(action, message, details) {
      const { namespace, name } = object.metadata;
      const line = { type: 'action', action, object: { kind: resource.kind, namespace, name }, ...details };
      log[ACTIONS[action] === 'Warning' ? 'warn' : 'info'](line, message);
    },

    /** The Event's name follows from the dedupKey, so the replica that creates it is the one that logs it. */
    emit(action, message, dedupKey = '', details) {
      const topic = `${action} ${resource.kind} ${namespacedName(object.metadata)}`;
      const id = sha256([topic, object.metadata.uid, message, dedupKey].join('\n')).slice(0, 24);
      if (emitted.get(topic) === id) return;
      if (emitted.size >= MOST_REMEMBERED) emitted.clear();
      emitted.set(topic, id);

      let attempts = 0;
      const publish = async () => {
        const event = eventFor(resource, object, action, message, id);
        const failure = await cluster.create(events, event).catch((error: unknown) => error);
        if (++attempts === 1 && !failedWith(failure, 409)) this.log(action, message, details);
        const isFinal =
          !(failure instanceof Error) || failedWith(failure, 403, 404, 409, 422) || attempts === ATTEMPTS;
        if (!isFinal) throw failure;
        return undefined;
      };
      queue.add(`event ${id}`, publish, 0);
    },
  });
}
