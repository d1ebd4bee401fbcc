/** Takes the next step of one pool's roll plan. */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { sameRecord } from '../../core/claims.ts';
import { factOr } from '../../core/fact.ts';
import { ANNOTATION, type Ref } from '../../core/names.ts';
import { annotation, isBeingDeleted } from '../../core/objects.ts';
import { messageOf } from '../../core/text.ts';
import { isConflictOrNotFound, isTransient } from '../../runtime/cluster.ts';
import { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import type { Records } from '../../runtime/record-table.ts';
import { reportingRefusals } from '../../runtime/refusals.ts';
import { secrets } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { WatchSet } from '../../runtime/watch-set.ts';
import { annotationsOf, isStalled, requestFor, rollingPeer, type PoolRecord } from './core/pool-record.ts';
import { isOptedIn } from './core/pool.ts';
import { planRoll } from './core/roll-plan.ts';
import { afterRefusal } from './core/stall.ts';
import type { PoolEvent, Step } from './core/step.ts';
import { POOL_RECORDS, type PoolKind, type PoolObject, type PoolReading } from './facts.ts';

/** Neither a KubeadmConfig nor a bootstrap Secret of an unusual type is watched. */
const RECHECK_MS = 30_000;
/** Nodes take a few minutes to join, so a warning waits for this many times `settleSeconds`. */
const JOIN_PATIENCE = 3;
/** A provider's webhook that is down for longer than this is not just restarting. */
const OUTAGE_MS = 60_000;
/** Each look costs the provider a dozen calls to its cloud, so a roll that is not moving gets this many times fewer. */
const IDLE_WAKES = 10;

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
  readonly pool?: PoolObject;
  readonly before?: PoolRecord;
  readonly reading?: PoolReading;
  readonly step: Step;
  /** The pool's annotations are to be written. */
  readonly publishes: boolean;
}

const writes = ({ before, step, publishes }: Plan) =>
  publishes || step.ask !== undefined || !sameRecord(before, step.record);

/** A change has to hold without a break. After an undoing, the provider has to be able to list the instances. */
function settling({ record, fingerprint, isPaused }: PoolReading): string | undefined {
  if (!factOr(fingerprint, undefined)) return undefined;
  if (record?.pending) return requestFor(record.pending);
  return record?.before && !isPaused ? 'undone' : undefined;
}

export class PoolReconciler {
  readonly #key: string;
  readonly #settling = new Stopwatch();
  readonly #idling = new Stopwatch();
  readonly #failing = new Stopwatch();
  readonly #lagging = new Stopwatch();
  readonly #sleeping = new Stopwatch();
  /** A GitOps tool may strip the annotations as fast as we put them back. */
  readonly #annotationFights = new Contention();
  /** On the Secrets that the pool's files come from. Undefined once the pool is gone. */
  #sources?: WatchSet;

  constructor(
    private readonly runtime: Runtime,
    private readonly kind: PoolKind,
    private readonly ref: Ref,
  ) {
    this.#key = kind.keyOf(ref);
    this.#sources = new WatchSet(runtime.cluster);
  }

  enqueue(delayMs?: number): void {
    const { runtime, kind, ref } = this;
    const task = reportingRefusals(runtime, kind.resource, ref, 'record or roll this pool', () =>
      this.#reconcile(),
    );
    runtime.queue.add(`pool ${this.#key}`, task, delayMs);
  }

  stop(): void {
    this.#watchSources([]);
    this.#sources = undefined;
  }

  /** Returns when to look again. */
  async #reconcile(): Promise<number | undefined> {
    const { cluster, gauges } = this.runtime;
    const plan = await confirmed(cluster, (facts) => this.#plan(facts), writes);
    const { pool, before, reading, step } = plan;
    this.#watchSources(reading?.sources ?? []);
    if (step.ask?.delayMs) await sleep(step.ask.delayMs);
    await this.#store(plan, before, step);
    if (isStalled(step.record)) gauges.stalledRolls.add(this.#key);
    else gauges.stalledRolls.delete(this.#key);
    if (!pool) return undefined;
    if (step.ask) {
      await this.#ask(plan, step.ask.request);
      await this.#store(plan, step.record, step.ask.after);
      return 0;
    }
    if (plan.publishes) await this.#publish(pool, plan);
    if (!reading) return undefined;
    const nextWake = await this.#wakeProvider(reading, step.record);
    return Math.min(RECHECK_MS, step.waitMs ?? Infinity, nextWake, this.#warnIfFrozen(reading));
  }

  async #plan(facts: Facts): Promise<Plan> {
    const { settings, namespace } = this.runtime;
    const state = await readState(facts, namespace);
    const before = POOL_RECORDS.in(state).get(this.#key);
    const pool = await facts.get(this.kind.resource, this.ref);
    if (!pool || isBeingDeleted(pool)) return { before, step: { events: [] }, publishes: false };

    // Forgetting makes the next opt-in a first sight. The tag stays, since removing it would start a refresh.
    const reading = isOptedIn(pool) ? await this.kind.read(pool, { state, settings, facts }) : undefined;
    const heldMs = this.#settling.elapsed(reading && settling(reading));
    const idleMs = this.#idling.elapsed(
      before?.roll && [before.current.value, before.requestedAt, before.roll.progress].join(),
    );
    const step = reading ? planRoll({ ...reading, heldMs, idleMs }) : { events: [] };
    const publishes =
      this.#annotationFights.pauseLeft(this.#key, Date.now()) === 0 &&
      Object.entries(annotationsOf(step.record)).some(
        ([key, value]) => (annotation(pool, key) ?? null) !== value,
      );
    return { pool, before, reading, step, publishes };
  }

  async #store(plan: Plan, from: PoolRecord | undefined, { record: to, events, ask }: Step): Promise<void> {
    const recorder = plan.pool && this.runtime.recorderFor(this.kind.resource, plan.pool);
    const emit = ({ action, message, changed }: PoolEvent, dedupKey: string) =>
      recorder?.emit(action, message, dedupKey, { changed });

    for (const event of events) if (event.dedupKey !== undefined) emit(event, event.dedupKey);
    if (!writes(plan)) return;
    // Checked in the same write as the claim, so that two pools of a cluster cannot both start.
    const onlyIf = ask && ((records: Records<PoolRecord>) => !rollingPeer(records, this.#key));
    await POOL_RECORDS.update(this.runtime, { key: this.#key, from, to, onlyIf });
    for (const event of events) if (event.dedupKey === undefined) emit(event, randomUUID());
  }

  async #ask(plan: Plan, request: string): Promise<void> {
    const { reading, step } = plan;
    try {
      await reading?.infra.requestRoll?.(this.runtime.cluster, request);
    } catch (error) {
      const mayPass =
        isConflictOrNotFound(error) || (isTransient(error) && this.#failing.elapsed(request) < OUTAGE_MS);
      if (reading && !mayPass) {
        await this.#store(plan, step.record, afterRefusal(step, messageOf(error), reading));
      }
      throw error;
    }
  }

  async #publish(pool: PoolObject, { before, step: { record } }: Plan): Promise<void> {
    const { cluster, recorderFor } = this.runtime;
    await cluster.patch(this.kind.resource, pool, { metadata: { annotations: annotationsOf(record) } });
    if (sameRecord(before, record)) this.#annotationFights.noteRepair(this.#key, Date.now());
    if (isOptedIn(pool)) return;
    const message = 'The pool opted out; nothing is rolled';
    recorderFor(this.kind.resource, pool).emit('bootstrap-forgotten', message, pool.metadata.resourceVersion);
  }

  #watchSources(names: readonly string[]): void {
    const scopes = names.map((name) => ({ resource: secrets, namespace: this.ref.namespace, name }));
    this.#sources?.update(scopes.map((scope) => ({ scope, onChange: () => this.enqueue() })));
  }

  /** Any annotation makes the provider list the instances again. Returns when to do that next. */
  async #wakeProvider(
    { pool: { object }, settleMs, obstacle }: PoolReading,
    record: PoolRecord | undefined,
  ): Promise<number> {
    const isDue = record?.pending !== undefined && obstacle === undefined && !isStalled(record);
    const isFollowed = this.kind.listsLate && (isDue || (record?.roll ?? record?.strays) !== undefined);
    const sleptMs = this.#sleeping.elapsed(
      isFollowed ? (annotation(object, ANNOTATION.wokenAt) ?? '') : undefined,
    );
    if (!isFollowed) return Infinity;
    const isMoving = isDue || (record?.roll && record.roll.by !== 'nobody' && !record.roll.stalled);
    const everyMs = Math.min(Math.max(settleMs / 2, 1000), RECHECK_MS) * (isMoving ? 1 : IDLE_WAKES);
    if (sleptMs < everyMs) return everyMs - sleptMs;
    const annotations = { [ANNOTATION.wokenAt]: new Date().toISOString() };
    await this.runtime.cluster.patch(this.kind.resource, object, { metadata: { annotations } });
    return everyMs;
  }

  /** Returns when to look again. */
  #warnIfFrozen({ pool, lag, record, settleMs }: PoolReading): number {
    const waitMs = JOIN_PATIENCE * settleMs - this.#lagging.elapsed(lag?.fix && lag.reason);
    if (!lag?.fix) return Infinity;
    if (waitMs > 0) return waitMs;
    const recorder = this.runtime.recorderFor(this.kind.resource, pool.object);
    recorder.emit('bootstrap-frozen', `In this pool, ${lag.reason}: ${lag.fix}`, record?.current.value);
    return Infinity;
  }
}
