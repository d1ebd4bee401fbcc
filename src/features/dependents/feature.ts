/** Wires the fan-out and the reconcilers to the cluster, and to values that may change at any time. */
import { contentOf, entriesOf } from '../../core/credentials/auth-file.ts';
import { registryChanges } from '../../core/credentials/changes.ts';
import { MACHINE_API_COPY, parseRef, refOf, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { OnAdmitted } from '../../runtime/admission.ts';
import { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import { limiter, sizeLimiter, type SizeLimiter } from '../../runtime/limiter.ts';
import type { Recorder } from '../../runtime/recorder.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { WatchSet } from '../../runtime/watch-set.ts';
import type { CopyPlan } from './copy-plan.ts';
import { CopyReconciler, type Values } from './copy-reconciler.ts';
import { CopyReporter } from './copy-reporter.ts';
import { placesOf } from './core/entry.ts';
import { pendingStamp, PendingWrites } from './core/pending-write.ts';
import { FanOut } from './fan-out.ts';
import { RESTART_TURNS, WORKLOAD_RECORDS } from './restart-facts.ts';
import { Scheduler } from './scheduler.ts';
import { WatchPause } from './watch-pause.ts';
import { watchesOf, type Listeners } from './watches.ts';

const MOST_FAN_OUT_WRITES = 128;

export interface DependentsFeature {
  readonly fanOut: OnAdmitted<Secret>;
  readonly refreshMachineApiCopy: (facts: Facts, dryRun: boolean) => Promise<CopyPlan>;
  readonly valuesChanged: () => void;
}

/** A decision only says what was admitted. This says what was stored. */
function logSourceChange(recorder: Recorder, before: Secret | undefined, after: Secret | undefined): void {
  const [revision, replaces] = [after?.metadata.resourceVersion, before?.metadata.resourceVersion];
  const registries = registryChanges(entriesOf(before), entriesOf(after));
  if (after) recorder.log('source-stored', 'New content is stored', { revision, replaces, registries });
  else recorder.log('source-deleted', 'It is gone; the copies keep their content', { replaces });
}

export function dependentsFeature(runtime: Runtime, values: Values): DependentsFeature {
  const { cluster, recorderFor, gauges } = runtime;
  const contention = new Contention();
  const pendingWrites = new PendingWrites();
  const [bySize, byNumber] = [sizeLimiter(), limiter(MOST_FAN_OUT_WRITES)];
  const fanOutWrites: SizeLimiter = (bytes, write) => bySize(bytes, () => byNumber(write));
  const pause = new WatchPause(cluster, pendingWrites);
  const reporter = new CopyReporter(runtime);
  const reconciler = new CopyReconciler(runtime, values, contention, pendingWrites, reporter);
  const schedule = new Scheduler(runtime, values, reconciler);

  /** The source's last event, and what it left stored. */
  let last: { readonly ref: Ref; readonly stored?: Secret } | undefined;
  const listeners: Listeners = {
    source(source, gone) {
      const ref = refOf(source);
      const [before, stored] = [last, gone ? undefined : source];
      if (contentOf(before?.stored) !== contentOf(stored)) {
        if (before && sameRef(before.ref, ref)) {
          logSourceChange(recorderFor(secrets, { metadata: ref }), before.stored, stored);
        }
        contention.startAfresh();
        reporter.dedupKey = source.metadata.resourceVersion ?? '';
      }
      last = { ref, stored };
      pause.sourceChanged();
      // Also when only the resourceVersion moved, which voids the fan-out's stamps.
      schedule.everything();
    },
    copy(ref, secret) {
      // A fan-out's own writes need no look until the source is stored, or their time is up.
      const stamp = pendingStamp(secret, last?.stored);
      const graceMs = pendingWrites.graceLeft(stamp, performance.now());
      if (stamp && graceMs > 0) pause.heard(ref.name, stamp);
      schedule.copy(ref, graceMs || undefined);
    },
    workload(ref, copy) {
      // At once: a new workload needs its record before the next rotation.
      schedule.workload(ref, 0);
      schedule.targets(copy);
    },
    dependent: (name) => schedule.dependent(name),
  };
  const watches = new WatchSet(cluster);
  // With no record, a workload's own annotation says what it holds.
  WORKLOAD_RECORDS.keep(runtime);
  RESTART_TURNS.keep(runtime);
  watches.update(watchesOf(values.current(), listeners));
  schedule.everything();
  schedule.connections();

  return {
    fanOut: (write, arrivedAt) =>
      new FanOut(cluster, contention, fanOutWrites, arrivedAt).run(write, values.current()),
    refreshMachineApiCopy: (facts, dryRun) => reconciler.refresh(MACHINE_API_COPY, facts, dryRun),
    valuesChanged() {
      contention.startAfresh();
      reporter.expectNewRoles(placesOf(values.current().dependents).length);
      watches.update(watchesOf(values.current(), listeners));
      schedule.everything();
      // A stale copy that has left the values leaves the metric too.
      for (const stale of gauges.staleDependents) schedule.copy(parseRef(stale));
    },
  };
}
