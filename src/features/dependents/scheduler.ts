import { factOr, tryRead } from '../../core/fact.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import { CONCURRENCY } from '../../runtime/limiter.ts';
import { reportingRefusals } from '../../runtime/refusals.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { anyOrder, type Task } from '../../runtime/work-queue.ts';
import { copiesOf } from './copies.ts';
import type { CopyReconciler, Values } from './copy-reconciler.ts';
import { candidatesAt } from './core/entry.ts';
import { reportMissingTargets } from './missing-targets.ts';
import { workloadKey, type WorkloadRef } from './restart-facts.ts';
import { reconcileWorkload } from './restarts.ts';
import { failedForGoneNamespace } from './write-copy.ts';

const KEEP_OPEN_EVERY_MS = 45_000;

/** Puts the work on copies, and on what their entries name, into the queue. */
export class Scheduler {
  constructor(
    private readonly runtime: Runtime,
    private readonly values: Values,
    private readonly reconciler: CopyReconciler,
  ) {}

  get #dependents() {
    return this.values.current().dependents;
  }

  everything(): void {
    for (const name of new Set(this.#dependents.map((dependent) => dependent.name))) this.dependent(name);
  }

  /** Rotations are months apart, and opening connections would take a third of each. So a fan-out's stay open. */
  connections(): void {
    const { cluster, queue } = this.runtime;
    queue.add('connections', async () => {
      const facts = cluster.cached();
      const copies = await Promise.all(this.#dependents.map((each) => tryRead(copiesOf(each, facts))));
      await cluster.keepOpen(Math.min(copies.flatMap((each) => factOr(each, [])).length, CONCURRENCY));
      return KEEP_OPEN_EVERY_MS;
    });
  }

  dependent(name: string): void {
    const { cluster, queue } = this.runtime;
    queue.add(`dependent ${name}`, async () => {
      for (const dependent of this.#dependents.filter((each) => each.name === name)) {
        const facts = cluster.cached();
        const wanted = await copiesOf(dependent, facts);
        // A selector's copies may also be where it no longer matches.
        const existing = dependent.namespaceSelector ? await facts.list({ resource: secrets, name }) : [];
        const places = [...wanted, ...existing.map(({ metadata }) => metadata)];
        for (const namespace of new Set(places.map((place) => place.namespace ?? ''))) {
          this.copy({ namespace, name }, dependent.critical ? 0 : anyOrder());
        }
      }
      return undefined;
    });
  }

  copy(ref: Ref, delayMs?: number): void {
    const task: Task = (failures) => this.reconciler.reconcile(ref, failures);
    this.runtime.queue.add(`copy ${namespacedName(ref)}`, task, delayMs);
    const candidates = candidatesAt(ref, this.#dependents);
    for (const workload of candidates.flatMap(({ restart }) => restart)) {
      this.workload({ namespace: ref.namespace, ...workload }, delayMs);
    }
    if (candidates.some(({ serviceAccounts, restart }) => serviceAccounts.length + restart.length > 0)) {
      this.targets(ref, delayMs);
    }
  }

  workload(ref: WorkloadRef, delayMs?: number): void {
    const { runtime } = this;
    const task = this.#unlessGone(ref.namespace, () => reconcileWorkload(runtime, ref, this.#dependents));
    const reporting = reportingRefusals(
      runtime,
      workloads[ref.kind],
      ref,
      'record or restart this workload',
      task,
    );
    runtime.queue.add(workloadKey(ref), reporting, delayMs);
  }

  targets(ref: Ref, delayMs?: number): void {
    const task = reportMissingTargets(this.runtime, ref, () => this.#dependents);
    this.runtime.queue.add(
      `targets of ${namespacedName(ref)}`,
      this.#unlessGone(ref.namespace, task),
      delayMs,
    );
  }

  /** The task is not retried once its namespace is gone. */
  #unlessGone(namespace: string, task: Task): Task {
    return (failures) =>
      task(failures).catch(async (error: unknown) => {
        if (await failedForGoneNamespace(error, namespace, this.runtime.cluster)) return undefined;
        throw error;
      });
  }
}
