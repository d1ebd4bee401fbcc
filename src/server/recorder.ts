import { createHash } from 'node:crypto';
import { namespacedName } from '../core/names.ts';
import { printable, shorten } from '../core/text.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import { failedWith, type Cluster } from '../runtime/cluster.ts';
import { ACTIONS, type Action, type EventRecorder } from '../runtime/recorder.ts';
import { apiVersionOf, events } from '../runtime/resources.ts';
import type { Log } from './log.ts';

const MOST_REMEMBERED = 20_000;
const ATTEMPTS = 8;

function eventFor({ action, resource, object, message }: Action, id: string) {
  const { name, namespace, uid } = object.metadata;
  const now = new Date().toISOString();
  return {
    metadata: { name: `pullguard.${id}`, namespace: namespace ?? 'default' },
    involvedObject: {
      apiVersion: object.apiVersion ?? apiVersionOf(resource),
      kind: resource.kind,
      namespace,
      name,
      uid,
    },
    type: ACTIONS[action],
    reason: action.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase()),
    message: shorten(printable(message), 1024),
    source: { component: 'pullguard' },
    firstTimestamp: now,
    lastTimestamp: now,
    count: 1,
  };
}

export function createRecorder(log: Log, cluster: Cluster, queue: WorkQueue): EventRecorder {
  const emitted = new Map<string, string>();

  function logAction({ action, resource, object, message, details }: Action): void {
    const { namespace, name } = object.metadata;
    const line = { type: 'action', action, object: { kind: resource.kind, namespace, name }, ...details };
    log[ACTIONS[action] === 'Warning' ? 'warn' : 'info'](line, message);
  }

  /** The Event's name follows from the dedupKey, so the replica that creates it is the one that logs it. */
  function emit(action: Action, dedupKey: string): void {
    const { metadata } = action.object;
    const topic = `${action.action} ${action.resource.kind} ${namespacedName(metadata)}`;
    const id = createHash('sha256')
      .update([topic, metadata.uid, action.message, dedupKey].join('\n'))
      .digest('hex')
      .slice(0, 24);
    if (emitted.get(topic) === id) return;
    if (emitted.size >= MOST_REMEMBERED) emitted.clear();
    emitted.set(topic, id);

    let attempts = 0;
    const publish = async () => {
      const failure = await cluster.create(events, eventFor(action, id)).catch((error: unknown) => error);
      if (++attempts === 1 && !failedWith(failure, 409)) logAction(action);
      const isFinal =
        !(failure instanceof Error) || failedWith(failure, 403, 404, 409, 422) || attempts === ATTEMPTS;
      if (!isFinal) throw failure;
      return undefined;
    };
    queue.add(`event ${id}`, publish, 0);
  }

  return { log: logAction, emit };
}
