/** Keeps one copy at a time equal to what the stored source says. */
import { setTimeout as sleep } from 'node:timers/promises';
import { contentOf, dataKeyOf, layoutOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { ANNOTATION, namespacedName, type Ref } from '../../core/names.ts';
import { annotation, type Secret } from '../../core/objects.ts';
import { isConflictOrNotFound } from '../../runtime/cluster.ts';
import type { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import { sizeLimiter } from '../../runtime/limiter.ts';
import { changeLink } from '../../runtime/link.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { isNamespaceGone } from './copies.ts';
import { planCopy, type CopyPlan } from './copy-plan.ts';
import type { CopyReporter } from './copy-reporter.ts';
import { candidatesAt, type Declared } from './core/entry.ts';
import type { PendingWrites } from './core/pending-write.ts';
import { encode } from './core/render.ts';
import { failedForGoneNamespace, noteLinks, writeCopy } from './write-copy.ts';

const BATCH_MS = 10;
/** A write that takes longer is reported. A megabyte gets ten seconds more. */
const slowMs = (bytes: number) => 2000 + bytes / 100;
const NAMESPACE_POLL_MS = 3000;
const NAMESPACE_POLLS_PER_SECOND = 10;

/** The values, as this replica last heard of them and as they are stored. */
export interface Values {
  current(): Declared;
  read(facts: Facts): Promise<Declared>;
}

/** `pauseMs` is set if some of the plan was put off, because someone keeps undoing it. */
type Step = CopyPlan & { readonly pauseMs?: number };

const bytesOf = ({ toWrite }: Step): number => toWrite?.length ?? 0;
const needsWrites = ({ action, links }: Step): boolean => action !== undefined || links.length > 0;

export class CopyReconciler {
  readonly #bySize = sizeLimiter();
  #nextFacts?: Promise<Facts>;
  /** Named copies whose namespace is gone. Its Role went with it, so no watch tells when it is back. */
  readonly #withoutNamespace = new Set<string>();
  /** The stamp of the fan-out that was last undone in each copy. */
  readonly #undone = new Map<string, string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly values: Values,
    private readonly contention: Contention,
    private readonly pendingWrites: PendingWrites,
    private readonly reporter: CopyReporter,
  ) {}

  /** Returns when to look again. */
  async reconcile(ref: Ref, failures: number): Promise<number | undefined> {
    const { cluster } = this.runtime;
    const { dependents } = this.values.current();
    if (candidatesAt(ref, dependents).length === 0) return this.#forget(ref);
    const wasGone = this.#withoutNamespace.has(namespacedName(ref));
    if (wasGone && (await isNamespaceGone(ref.namespace, cluster.cached()))) return this.#forget(ref);
    this.#withoutNamespace.delete(namespacedName(ref));

    let seen: Secret | undefined;
    const planFromCache = async () => {
      const cached = cluster.cached();
      seen = await cached.get(secrets, ref);
      return this.#backOff(ref, this.#awaitStorage(await planCopy(ref, seen, dependents, cached)));
    };
    // While this one waited its turn, the other replica may have done it.
    const repairIfStillNeeded = async () => {
      const step = await planFromCache();
      if (!needsWrites(step)) return step;
      const slow = setTimeout(() => this.reporter.slow(ref, seen), slowMs(bytesOf(step)));
      return this.#repair(ref, seen).finally(() => clearTimeout(slow));
    };
    try {
      let step = await planFromCache();
      if (needsWrites(step)) step = await this.#bySize(bytesOf(step), repairIfStillNeeded);
      if (step.namespaceGone) return this.#forget(ref);
      this.reporter.outcome(ref, step);
      return step.waitMs ?? step.pauseMs;
    } catch (error) {
      if (await failedForGoneNamespace(error, ref.namespace, cluster)) return this.#forget(ref);
      await this.reporter.failure(ref, seen, error, failures);
      throw error;
    }
  }

  /** For a host that is about to boot: from live reads, and without backing off. Returns what is true afterwards. */
  async refresh(ref: Ref, facts: Facts, dryRun: boolean): Promise<CopyPlan> {
    const seen = await facts.get(secrets, ref);
    const plan = this.#awaitStorage(await planCopy(ref, seen, this.values.current().dependents, facts));
    return dryRun ? plan : this.#carryOut(ref, plan);
  }

  /** Returns when to look whether the namespace is back, if an entry names it. */
  #forget(ref: Ref): number | undefined {
    const name = namespacedName(ref);
    this.contention.forget(name);
    this.#undone.delete(name);
    this.reporter.forget(ref);
    this.#withoutNamespace.delete(name);
    const isNamed = candidatesAt(ref, this.values.current().dependents).some(({ namespaces }) => namespaces);
    if (!isNamed) return undefined;
    this.#withoutNamespace.add(name);
    return Math.max(NAMESPACE_POLL_MS, (this.#withoutNamespace.size * 1000) / NAMESPACE_POLLS_PER_SECOND);
  }

  #awaitStorage(plan: CopyPlan): CopyPlan {
    const waitMs = this.pendingWrites.graceLeft(plan.stamp, performance.now());
    return waitMs > 0 ? { ...plan, action: undefined, waitMs } : plan;
  }

  #backOff(ref: Ref, plan: CopyPlan): Step {
    const pauseLeft = (account?: string) =>
      this.contention.pauseLeft(namespacedName(ref), performance.now(), account);
    const pauseMs = plan.action ? pauseLeft() : 0;
    if (pauseMs > 0) {
      return { ...plan, action: undefined, links: [], problems: [{ trouble: 'contested' }], pauseMs };
    }
    const paused = plan.links
      .map(({ account }) => account.metadata.name)
      .filter((name) => pauseLeft(name) > 0);
    if (paused.length === 0) return plan;
    return {
      ...plan,
      action: plan.action === 'remove' ? undefined : plan.action,
      links: plan.links.filter(({ account }) => !paused.includes(account.metadata.name)),
      problems: [
        ...plan.problems,
        { trouble: 'contested', detail: `its link to ServiceAccount ${paused.join(', ')}` },
      ],
      pauseMs: Math.min(...paused.map(pauseLeft)),
    };
  }

  /** The cached copy will do at first, since the write is conditional on it. */
  async #repair(ref: Ref, cachedCopy: Secret | undefined): Promise<Step> {
    // The values are read live too: a replica that has not heard of new ones would undo the other's writes.
    const attempt = async (seen: Secret | undefined, facts: Facts) => {
      const plan = await planCopy(ref, seen, (await this.values.read(facts)).dependents, facts);
      return this.#carryOut(ref, this.#backOff(ref, this.#awaitStorage(plan)));
    };
    try {
      return await attempt(cachedCopy, await this.#sharedLiveFacts());
    } catch (error) {
      if (!isConflictOrNotFound(error)) throw error;
      const facts = this.runtime.cluster.live();
      return attempt(await facts.get(secrets, ref), facts);
    }
  }

  /** Undoing our own fan-out is no fight. A tool that puts an export back brings the same stamp each time. */
  #isOwnWrite(ref: Ref, seen: Secret | undefined): boolean {
    const stamp = annotation(seen, ANNOTATION.pendingWrite);
    if (stamp === undefined || stamp === this.#undone.get(namespacedName(ref))) return false;
    this.#undone.set(namespacedName(ref), stamp);
    return true;
  }

  /** Live reads that start after this call, shared so that a thousand repairs do not each fetch the source. */
  #sharedLiveFacts(): Promise<Facts> {
    this.#nextFacts ??= sleep(BATCH_MS).then(() => {
      this.#nextFacts = undefined;
      return this.runtime.cluster.live();
    });
    return this.#nextFacts;
  }

  async #withdraw(copy: Secret, isLinked: boolean): Promise<void> {
    const { cluster, recorderFor } = this.runtime;
    const empty = encode([], layoutOf(copy));
    if (isLinked && contentOf(copy) === empty) return;
    await (isLinked
      ? cluster.patch(secrets, copy, { data: { [dataKeyOf(copy)]: empty } })
      : cluster.delete(secrets, copy));
    const how = isLinked ? '. Emptied it, since a ServiceAccount may still link it' : '';
    recorderFor(secrets, copy).log('dependent-removed', `Its namespace no longer matches${how}`);
  }

  /** A link never dangles: it is made after its secret, and removed before it. */
  async #carryOut(ref: Ref, step: Step): Promise<Step> {
    const { cluster, recorderFor } = this.runtime;
    const { action, copy, toWrite, seen, revision, links } = step;
    const recorder = recorderFor(secrets, { metadata: ref });
    const noteRepair = (account?: string) =>
      this.contention.noteRepair(namespacedName(ref), performance.now(), account);
    const writes = action === 'write' && copy && toWrite !== undefined;

    if (writes) {
      await writeCopy(cluster, copy, seen, toWrite);
      if (!this.#isOwnWrite(ref, seen)) noteRepair();
      const message = `${seen ? 'Rewrote' : 'Created'} it from the stored pull secret`;
      recorder.log(seen ? 'dependent-repaired' : 'dependent-created', message, { revision });
    } else if (copy && seen && links.length > 0) {
      await noteLinks(cluster, copy, seen);
    }
    // One account that cannot be written stops no other.
    const failures: Unreadable[] = [];
    for (const change of links) {
      const failure = await tryRead(changeLink(this.runtime, change));
      if (failure instanceof Unreadable) failures.push(failure);
      else noteRepair(change.account.metadata.name);
    }
    if (seen && (action === 'remove' || action === 'empty')) {
      await this.#withdraw(seen, action === 'empty' || failures.length > 0);
      if (action === 'empty') noteRepair();
    }
    if (failures[0]) throw failures[0];
    if (!writes) return step;
    const problems = step.problems.filter(({ trouble }) => trouble !== 'too-wide');
    return { ...step, state: 'fresh', problems };
  }
}
