/** Takes the next step of one pool's roll plan. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { sameRecord } from '../../core/claims.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import { annotation, isBeingDeleted, type MachinePool } from '../../core/objects.ts';
import { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import type { Records } from '../../runtime/record-table.ts';
import { machinePools } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { isOptedIn, whyFrozen } from './core/pool.ts';
import { annotationsOf, requestFor, rollingPeer, type PoolRecord } from './core/pool-record.ts';
import { planRoll, type PoolEvent, type Step } from './core/roll-plan.ts';
import { POOL_RECORDS, readPool } from './facts.ts';
import type { ProviderPool } from './provider.ts';

/** A Secret of an unusual type is not watched. */
const RECHECK_MS = 30_000;
/** Nodes take a few minutes to join, so a warning waits for this many times `settleSeconds`. */
const JOIN_PATIENCE = 3;

/** Times a condition on this replica's own clock, from when it first sees it. */
class Stopwatch {
  #running?: { readonly condition: string; readonly since: number };

  elapsed(condition: string | undefined): number {
    const now = performance.now();
    if (condition !== this.#running?.condition) {
      this.#running = condition === undefined ? undefined : { condition, since: now };
    }
    return now - (this.#running?.since ?? now);
  }
}

interface Plan {
  readonly pool?: MachinePool;
  readonly before?: PoolRecord;
  readonly infra?: ProviderPool;
  readonly step: Step;
  /** The pool's annotations are to be written. */
  readonly publishes: boolean;
}

const writes = ({ before, step, publishes }: Plan) =>
  publishes || step.ask !== undefined || !sameRecord(before, step.record);

export class PoolReconciler {
  readonly #key: string;
  readonly #settling = new Stopwatch();
  readonly #joining = new Stopwatch();
  /** A GitOps tool may strip the annotations as fast as we put them back. */
  readonly #annotationFights = new Contention();

  constructor(
    private readonly runtime: Runtime,
    private readonly ref: Ref,
  ) {
    this.#key = namespacedName(ref);
  }

  /** Returns when to look again. */
  async reconcile(): Promise<number | undefined> {
    const plan = await confirmed(this.runtime.cluster, (facts) => this.#plan(facts), writes);
    const { pool, before, step } = plan;
    if (step.ask?.delayMs) await sleep(step.ask.delayMs);
    await this.#store(plan, before, step);
    if (!pool) return undefined;
    if (step.ask) {
      await plan.infra?.requestRoll?.(this.runtime.cluster, step.ask.request);
      await this.#store(plan, step.record, step.ask.after);
      return 0;
    }
    if (plan.publishes) await this.#publish(pool, plan);
    if (!isOptedIn(pool)) return undefined;
    return Math.min(step.waitMs ?? RECHECK_MS, this.#warnIfFrozen(pool, step.record));
  }

  async #plan(facts: Facts): Promise<Plan> {
    const { settings, namespace } = this.runtime;
    const state = await readState(facts, namespace);
    const before = POOL_RECORDS.in(state).get(this.#key);
    const heldMs = this.#settling.elapsed(before?.pending && requestFor(before.pending));
    const pool = await facts.get(machinePools, this.ref);
    if (!pool || isBeingDeleted(pool)) return { before, step: { events: [] }, publishes: false };

    // Forgetting makes the next opt-in a first sight. The tag stays, since removing it would start a refresh.
    const reading = isOptedIn(pool) ? await readPool(pool, state, settings, facts) : undefined;
    const step = reading ? planRoll({ ...reading, heldMs }) : { events: [] };
    const publishes =
      this.#annotationFights.pauseLeft(this.#key, Date.now()) === 0 &&
      Object.entries(annotationsOf(step.record)).some(
        ([key, value]) => (annotation(pool, key) ?? null) !== value,
      );
    return { pool, before, infra: reading?.infra, step, publishes };
  }

  async #store(plan: Plan, from: PoolRecord | undefined, { record: to, events, ask }: Step): Promise<void> {
    const recorder = plan.pool && this.runtime.recorderFor(machinePools, plan.pool);
    const emit = ({ action, message, changed }: PoolEvent, dedupKey: string) =>
      recorder?.emit(action, message, dedupKey, { changed });

    for (const event of events) if (event.dedupKey !== undefined) emit(event, event.dedupKey);
    if (!writes(plan)) return;
    // Checked in the same write as the claim, so that two pools of a cluster cannot both start.
    const onlyIf = ask && ((records: Records<PoolRecord>) => !rollingPeer(records, this.#key));
    await POOL_RECORDS.update(this.runtime, { key: this.#key, from, to, onlyIf });
    for (const event of events) if (event.dedupKey === undefined) emit(event, randomUUID());
  }

  async #publish(pool: MachinePool, { before, step: { record } }: Plan): Promise<void> {
    const { cluster, recorderFor } = this.runtime;
    await cluster.patch(machinePools, pool, { metadata: { annotations: annotationsOf(record) } });
    if (sameRecord(before, record)) this.#annotationFights.noteRepair(this.#key, Date.now());
    if (isOptedIn(pool)) return;
    const message = 'The pool opted out; nothing is rolled';
    recorderFor(machinePools, pool).emit('bootstrap-forgotten', message, pool.metadata.resourceVersion);
  }

  /** Returns when to look again. */
  #warnIfFrozen(pool: MachinePool, record: PoolRecord | undefined): number {
    const { settings, recorderFor } = this.runtime;
    const frozen = whyFrozen(pool);
    const waitMs =
      JOIN_PATIENCE * settings.machinePools.settleSeconds * 1000 - this.#joining.elapsed(frozen?.reason);
    if (!frozen) return RECHECK_MS;
    if (waitMs > 0) return Math.min(waitMs, RECHECK_MS);
    const message = `In this pool, ${frozen.reason}: ${frozen.fix}`;
    recorderFor(machinePools, pool).emit('bootstrap-frozen', message, record?.current.value);
    return RECHECK_MS;
  }
}
