/** Takes the next step of one pool's roll plan. */
import { isOptedIn, type PoolState } from './core/roll-plan.ts';
import { ANNOTATION, BOOTSTRAP_TAG, type Ref } from '../../core/names.ts';
import { annotation, isBeingDeleted, type MachinePool } from '../../core/objects.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { ApiError } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { awsMachinePools, machinePools } from '../../runtime/resources.ts';
import { planPool, type PoolPlan } from './facts.ts';

/** A Secret of an unusual type is not watched. */
const RECHECK_MS = 30_000;

type Plan = PoolPlan & { readonly pool: MachinePool; readonly forget?: boolean };

async function plan({ settings, namespace }: Runtime, ref: Ref, facts: Facts): Promise<Plan | undefined> {
  const pool = await facts.get(machinePools, ref);
  if (!pool || isBeingDeleted(pool)) return undefined;
  if (isOptedIn(pool)) {
    return { pool, ...(await planPool(pool, await readState(facts, namespace), settings, facts)) };
  }
  // Forgetting makes the next opt-in a first sight. The tag stays, since removing it would start a refresh.
  return annotation(pool, ANNOTATION.bootstrapState) === undefined ? undefined : { pool, forget: true };
}

const annotationsFor = (state?: PoolState) => ({
  metadata: {
    annotations: {
      [ANNOTATION.bootstrapState]: state ? JSON.stringify(state) : null,
      [ANNOTATION.bootstrapFingerprint]: state?.current.value ?? null,
    },
  },
});

async function writeTag({ cluster }: Runtime, { pool, awsPool, tag }: Plan): Promise<void> {
  if (!awsPool) return;
  // The pool was read before the AWSMachinePool. If it has moved on since, this tag may be an old one.
  const again = await cluster.live().get(machinePools, pool.metadata);
  if (again?.metadata.resourceVersion !== pool.metadata.resourceVersion) {
    throw new ApiError('the pool changed', 409);
  }
  await cluster.patch(awsMachinePools, awsPool, { spec: { additionalTags: { [BOOTSTRAP_TAG]: tag } } });
}

export async function reconcilePool(runtime: Runtime, ref: Ref): Promise<number | undefined> {
  const { cluster, recorder } = runtime;
  const step = await confirmed(
    cluster,
    (facts) => plan(runtime, ref, facts),
    (found) => Boolean(found?.record ?? found?.tag ?? found?.forget),
  );
  if (!step) return undefined;
  const { pool, record, tag, news, forget } = step;
  const subject = { resource: machinePools, object: pool };

  if (record || forget) await cluster.patch(machinePools, pool, annotationsFor(record));
  if (tag) await writeTag(runtime, step);
  if (forget) {
    const message = 'The pool opted out; nothing is rolled';
    recorder.emit(
      { ...subject, action: 'bootstrap-forgotten', message },
      pool.metadata.resourceVersion ?? '',
    );
    return undefined;
  }
  if (news) {
    const { reason: action, message, changed } = news;
    const unreadable =
      action === 'bootstrap-not-understood' ? step.secret?.metadata.resourceVersion : undefined;
    const dedupKey = record
      ? pool.metadata.resourceVersion
      : (unreadable ?? annotation(pool, ANNOTATION.bootstrapState));
    recorder.emit({ ...subject, action, message, details: { changed } }, news.dedupKey ?? dedupKey ?? '');
  }
  return step.waitMs ?? RECHECK_MS;
}
