import { orNothing } from '../core/fact.ts';
import { namespacedName, PULLGUARD, type Ref } from '../core/names.ts';
import { messageOf } from '../core/text.ts';
import { Denied, failedWith } from './cluster.ts';
import { hourly } from './recorder.ts';
import type { Resource } from './resources.ts';
import type { Runtime } from './runtime.ts';
import { readState, thawState } from './state.ts';
import type { Task } from './work-queue.ts';

/** A new Role takes a few seconds to arrive, and this many tries take longer. */
const PASSING_FORBIDDENS = 12;

async function adviceFor(error: unknown, { cluster, namespace }: Runtime): Promise<string> {
  const state = await orNothing(readState(cluster.cached(), namespace));
  if (state?.secret.immutable) {
    return `Secret ${namespacedName(state.secret.metadata)} is immutable. Fix: ${thawState(namespace)}`;
  }
  if (!(error instanceof Denied)) {
    return `The API server answers ${messageOf(error)}. Fix: "helm upgrade" restores pullguard's rights`;
  }
  const [{ kind, name }, account] = [error.by, `the ServiceAccount ${namespace}/${PULLGUARD}`];
  return kind === 'admission policy' && name === PULLGUARD
    ? `Its own admission policy denies what a mutating webhook has added to its write. Fix: have that webhook leave out ${account}`
    : `The ${kind} ${name} denies it. Fix: have that admit ${account}`;
}

/** The same task, with an Event and a metric while the API server refuses its writes, which no retry will mend. */
export function reportingRefusals(
  runtime: Runtime,
  resource: Resource,
  ref: Ref,
  what: string,
  task: Task,
): Task {
  const { gauges, recorderFor } = runtime;
  const name = `${resource.kind} ${namespacedName(ref)}`;
  return async (failures) => {
    try {
      const againMs = await task(failures);
      gauges.refusedWrites.delete(name);
      return againMs;
    } catch (error) {
      if (
        error instanceof Denied ||
        failedWith(error, 422) ||
        (failedWith(error, 403) && failures >= PASSING_FORBIDDENS)
      ) {
        gauges.refusedWrites.add(name);
        recorderFor(resource, { metadata: ref }).emit(
          'write-refused',
          `pullguard cannot ${what}. ${await adviceFor(error, runtime)}`,
          hourly(),
        );
      }
      throw error;
    }
  };
}
