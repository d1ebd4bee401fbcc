/** Keeps one copy at a time equal to what the stored source says. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describeProblem, type Problem } from './core/problems.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { Dependent } from '../../core/settings.ts';
import { messageOf } from '../../core/text.ts';
import { changeLink } from '../../runtime/link.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { failedWith, isConflictOrNotFound } from '../../runtime/cluster.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Contention } from './contention.ts';
import { planCopy, type CopyPlan } from './copy-plan.ts';
import { failedForGoneNamespace, writeCopy } from './write-copy.ts';

const BATCH_MS = 10;
const PASSING_FAILURES = 3;
const SLOW_MS = 2000;

export class CopyReconciler {
  #nextFacts?: Promise<Facts>;
  /** Moves with every change of the source, so that a lasting problem is announced once for each. */
  dedupKey = '';

  constructor(
    private readonly runtime: Runtime,
    private readonly dependents: () => readonly Dependent[],
    private readonly contention: Contention,
  ) {}

  /** Returns when to look again. */
  async reconcile(ref: Ref, failures: number): Promise<number | undefined> {
    const { cluster, gauges } = this.runtime;
    let seen: Secret | undefined;
    let slow: NodeJS.Timeout | undefined;
    try {
      const cached = cluster.cached();
      seen = await cached.get(secrets, ref);
      const plan = await planCopy(ref, seen, this.dependents(), cached);
      const pauseMs =
        plan.action === 'write' ? this.contention.pauseLeft(namespacedName(ref), Date.now()) : 0;
      if (pauseMs > 0) {
        this.#conclude(ref, { ...plan, problems: [{ trouble: 'contested' }] });
        return pauseMs;
      }
      if (!plan.action && plan.links.length === 0) return this.#conclude(ref, plan);
      slow = setTimeout(() => this.#emit(ref, seen, { trouble: 'pending' }), SLOW_MS);
      return this.#conclude(ref, await this.#repair(ref, seen));
    } catch (error) {
      if (await failedForGoneNamespace(error, ref.namespace, cluster)) {
        gauges.staleDependents.delete(namespacedName(ref));
        return undefined;
      }
      gauges.staleDependents.add(namespacedName(ref));
      // A refusal will last. Anything else is news only once it has.
      if (failedWith(error, 400, 403, 422) || failures >= PASSING_FAILURES) {
        this.#emit(ref, seen, { trouble: 'failed', detail: messageOf(error) });
      }
      throw error;
    } finally {
      clearTimeout(slow);
    }
  }

  /** From live reads alone. Returns what is true afterwards. */
  async refresh(ref: Ref, facts: Facts, dryRun = false): Promise<CopyPlan> {
    const plan = await planCopy(ref, await facts.get(secrets, ref), this.dependents(), facts);
    return dryRun ? plan : this.#carryOut(ref, plan);
  }

  /** The cached copy will do at first, since the write is conditional on it. */
  async #repair(ref: Ref, seen: Secret | undefined): Promise<CopyPlan> {
    try {
      return await this.#carryOut(
        ref,
        await planCopy(ref, seen, this.dependents(), await this.#sharedLiveFacts()),
      );
    } catch (error) {
      if (!isConflictOrNotFound(error)) throw error;
      return this.refresh(ref, this.runtime.cluster.live());
    }
  }

  /** Live reads that start after this call, shared so that a thousand repairs do not each fetch the source. */
  #sharedLiveFacts(): Promise<Facts> {
    this.#nextFacts ??= sleep(BATCH_MS).then(() => {
      this.#nextFacts = undefined;
      return this.runtime.cluster.live();
    });
    return this.#nextFacts;
  }

  async #carryOut(ref: Ref, plan: CopyPlan): Promise<CopyPlan> {
    const { cluster, recorder } = this.runtime;
    const { action, copy, content, seen, revision } = plan;
    const subject = { resource: secrets, object: { metadata: ref } };
    const writes = action === 'write' && copy && content !== undefined;

    // A link never dangles: it is made after its secret, and removed before it.
    if (writes) {
      await writeCopy(cluster, copy, seen, content);
      this.contention.noteRepair(namespacedName(ref), Date.now());
      const message = `${seen ? 'Rewrote' : 'Created'} it from the stored pull secret`;
      recorder.log({
        ...subject,
        action: seen ? 'dependent-repaired' : 'dependent-created',
        message,
        details: { revision },
      });
    }
    for (const change of plan.links) await changeLink(this.runtime, change);
    if (action === 'remove' && seen) {
      await cluster.delete(secrets, seen);
      recorder.log({ ...subject, action: 'dependent-removed', message: 'Its namespace no longer matches' });
    }
    return writes ? { ...plan, state: 'fresh' } : plan;
  }

  #conclude(ref: Ref, plan: CopyPlan): number | undefined {
    const { staleDependents } = this.runtime.gauges;
    const stale = plan.state ? plan.state !== 'fresh' && !plan.waitMs : plan.problems.length > 0;
    if (stale) staleDependents.add(namespacedName(ref));
    else staleDependents.delete(namespacedName(ref));
    const worst = plan.problems.at(-1);
    if (worst) this.#emit(ref, plan.seen, worst);
    return plan.waitMs;
  }

  #emit(ref: Ref, seen: Secret | undefined, problem: Omit<Problem, 'copy'>): void {
    this.runtime.recorder.emit(
      {
        action: 'dependent-failing',
        resource: secrets,
        object: seen ?? { metadata: ref },
        message: `${namespacedName(ref)} does not follow the pull secret: ${describeProblem(problem)}`,
        details: { codes: [`dependent-${problem.trouble}`] },
      },
      this.dedupKey,
    );
  }
}
