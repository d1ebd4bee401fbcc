/** Restarts a workload once for each stored change of the copies that list it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { sameRecord } from '../../core/claims.ts';
import { memo } from '../../core/memo.ts';
import { ANNOTATION } from '../../core/names.ts';
import type { Workload } from '../../core/objects.ts';
import type { Dependent, WorkloadKind } from '../../core/values/settings.ts';
import type { Cluster, Patch } from '../../runtime/cluster.ts';
import { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import { workloads } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import {
  changedCopies,
  isPublishedOn,
  planRestart,
  publish,
  type WorkloadRecord,
} from './core/restart-plan.ts';
import { takeTurn, Turn, waitFor } from './core/turns.ts';
import {
  copiesListing,
  readRestartFacts,
  RESTART_TURNS,
  timeToTurn,
  updatesOnDelete,
  WORKLOAD_RECORDS,
  workloadKey,
  type WorkloadRef,
} from './restart-facts.ts';

const SWEEP_DELAY_MS = 500;

/** A GitOps tool may strip the annotation as fast as we put it back. */
const annotationFights = memo<Cluster, Contention>(() => new Contention());

async function plan(runtime: Runtime, ref: WorkloadRef, dependents: readonly Dependent[], facts: Facts) {
  const { cluster, namespace } = runtime;
  // The cached record will do, since nothing is written until the table has confirmed it.
  const state = await readState(cluster.cached(), namespace);
  const found = await readRestartFacts(ref, { dependents, state }, facts);
  const step = planRestart(found);
  const { workload } = found;
  const { record } = step;
  const isPublished = !record?.holds.length || isPublishedOn(workload, record);
  const pauseMs = isPublished ? 0 : annotationFights(cluster).pauseLeft(workloadKey(ref), Date.now());
  const publishes = workload !== undefined && !isPublished && pauseMs === 0;
  const writes = publishes || step.restart !== undefined || !sameRecord(found.record, record);
  const waitMs = step.restart ? timeToTurn(state, ref, record) : 0;
  return { ...step, workload, before: found.record, publishes, pauseMs, waitMs, writes: writes && !waitMs };
}

/** Returns how long it is until then. */
async function reserveTurn(runtime: Runtime, key: string, after: number): Promise<number> {
  let turn: Turn | undefined;
  await RESTART_TURNS.edit(runtime, (turns) => {
    takeTurn(turns, key, after, runtime.settings.restartsPerMinute, Date.now());
    turn = turns.get(key);
    return undefined;
  });
  return waitFor(turn, after, Date.now()) ?? 0;
}

const annotationsFor = (record: WorkloadRecord) => ({
  annotations: { [ANNOTATION.credentialRevisions]: publish(record) },
});

function restartPatch(record: WorkloadRecord): Patch {
  const annotations = { [ANNOTATION.restartedAt]: new Date(record.restartedAt ?? 0).toISOString() };
  return { metadata: annotationsFor(record), spec: { template: { metadata: { annotations } } } };
}

function describeRestart(workload: Workload, before: WorkloadRecord, after: WorkloadRecord): string {
  const reason = `since ${changedCopies(before, after).join(', ')} changed`;
  return updatesOnDelete(workload)
    ? `Changed the pod template, ${reason}. Its update strategy is OnDelete, so delete the pods to restart them`
    : `Restarted, ${reason}`;
}

/** No watch reports a namespace or an entry that went while we were down, so their records have to be looked for. */
async function sweepRecords(runtime: Runtime, dependents: readonly Dependent[]): Promise<undefined> {
  const facts = runtime.cluster.cached();
  for (const key of WORKLOAD_RECORDS.in(await readState(facts, runtime.namespace)).keys()) {
    const [kind, namespace = '', name = ''] = key.split(/[ /]/);
    const ref = { kind: kind as WorkloadKind, namespace, name };
    if ((await copiesListing(ref, dependents, facts)).length === 0) {
      runtime.queue.add(`forget ${key}`, () => reconcileWorkload(runtime, ref, dependents));
    }
  }
}

/** Returns when to look again. */
export async function reconcileWorkload(
  runtime: Runtime,
  ref: WorkloadRef,
  dependents: readonly Dependent[],
): Promise<number | undefined> {
  const { cluster, queue } = runtime;
  const key = workloadKey(ref);
  const planFrom = (facts: Facts) => plan(runtime, ref, dependents, facts);
  const step = await confirmed(cluster, planFrom, ({ writes }) => writes);
  const { before, record } = step;

  const waitMs = step.waitMs ?? (await reserveTurn(runtime, key, record?.restartedAt ?? 0));
  if (waitMs > 0) return waitMs;
  if (step.delayMs) await sleep(step.delayMs);
  if (step.writes) await WORKLOAD_RECORDS.update(runtime, { key, from: before, to: record });
  if (record && !before) {
    queue.add('workload records', () => sweepRecords(runtime, dependents), SWEEP_DELAY_MS);
  }
  return changeWorkload(runtime, ref, step);
}

/** Once its record is stored. */
async function changeWorkload(
  runtime: Runtime,
  ref: WorkloadRef,
  step: Awaited<ReturnType<typeof plan>>,
): Promise<number | undefined> {
  const { cluster } = runtime;
  const { workload, before, record, restart } = step;
  if (!workload || !record) return undefined;
  const [key, resource] = [workloadKey(ref), workloads[ref.kind]];
  const recorder = runtime.recorderFor(resource, workload);
  // Whichever replica sees the restart says the same, so there is one Event.
  const emitRestart = (from: WorkloadRecord, to: WorkloadRecord) =>
    recorder.emit('workload-restarted', describeRestart(workload, from, to), String(to.restartedAt));
  const isKnown = before?.uid === record.uid;
  if (!isKnown && !restart) {
    recorder.log('workload-recorded', 'Recorded its credentials, without a restart');
  } else if (isKnown && before?.claim !== undefined && before.restartedAt !== record.restartedAt) {
    emitRestart(before, record);
    return 0;
  }
  if (restart) {
    await cluster.patch(resource, workload, restartPatch(restart));
    emitRestart(record, restart);
    await WORKLOAD_RECORDS.update(runtime, { key, from: record, to: restart });
    return undefined;
  }
  if (step.publishes) {
    await cluster.patch(resource, workload, { metadata: annotationsFor(record) });
    if (isKnown) annotationFights(cluster).noteRepair(key, Date.now());
  }
  if (step.waitsFor === 'resume') {
    const message = 'Its credentials changed. It is paused, so it will be restarted when it is resumed';
    recorder.emit('workload-waiting', message, publish(record));
  }
  return step.pauseMs || undefined;
}
