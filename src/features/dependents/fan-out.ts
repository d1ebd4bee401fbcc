/** Writes the dependents inside the admission of a change, before that change is stored. */
import { timingSafeEqual } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { contentOf } from '../../core/credentials/auth-file.ts';
import { sha256 } from '../../core/digest.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { namespacedName, sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { messageOf } from '../../core/text.ts';
import type { Write } from '../../core/verdict.ts';
import { ANSWER_BY_MS, READ_TIMEOUT_MS, type Effects } from '../../runtime/admission.ts';
import { failedWith, retryDelay, type Cluster } from '../../runtime/cluster.ts';
import type { Contention } from '../../runtime/contention.ts';
import type { Facts } from '../../runtime/facts.ts';
import { withTimeout, type SizeLimiter } from '../../runtime/limiter.ts';
import { secrets } from '../../runtime/resources.ts';
import { copiesOf, renderWith } from './copies.ts';
import { contentFor } from './core/broken-inputs.ts';
import { isObstacle, obstacleTo, stateOf, type Copy } from './core/copy.ts';
import { ANY_NAMESPACE, type Declared, type ResolvedDependent } from './core/entry.ts';
import { stampFor } from './core/pending-write.ts';
import { problemFindings, type CopyProblem, type Problem } from './core/problems.ts';
import type { Rendering } from './core/render.ts';
import { failedForGoneNamespace, writeCopy } from './write-copy.ts';

const ATTEMPTS = 3;

/** Anyone who reaches our port can send a review. Only the API server knows the stored UID and data. */
function provesKnowledge(claimed: Secret, stored: Secret): boolean {
  const proof = (secret: Secret) =>
    Buffer.from(sha256(JSON.stringify([secret.metadata.uid, contentOf(secret)])));
  return timingSafeEqual(proof(claimed), proof(stored));
}

type Outcome = 'patched' | 'skipped' | Problem;

const PENDING: Outcome = { trouble: 'pending' };

export class FanOut {
  readonly #outcomes = new Map<Ref, Outcome>();
  readonly #notes: CopyProblem[] = [];
  readonly #deadline: number;
  readonly #facts: Facts;
  #proven?: boolean;

  constructor(
    private readonly cluster: Cluster,
    private readonly contention: Contention,
    /** Shared, so that concurrent reviews do not multiply the writes in flight. */
    private readonly inTurn: SizeLimiter,
    private readonly arrivedAt: number,
  ) {
    this.#deadline = arrivedAt + ANSWER_BY_MS;
    this.#facts = cluster.cached();
  }

  /** A create has no `before` to prove itself with, and is left to the reconciler. */
  async run({ before, after, dryRun }: Write<Secret>, declared: Declared): Promise<Effects> {
    const { source } = declared;
    const isChange = !dryRun && before && after && contentOf(before) !== contentOf(after);
    if (!isChange || !source || !sameRef(before.metadata, source)) return { warnings: [], details: {} };

    for (const name of declared.unreadable) {
      const detail = 'this release cannot read its entry in the values';
      this.#outcomes.set({ namespace: ANY_NAMESPACE, name }, { trouble: 'failed', detail });
    }
    const dependents = declared.dependents.filter((dependent) => dependent.source);
    const proof = this.#prove(source, before);
    const spreading = dependents.map((dependent) => this.#spread(dependent, before, after, proof));
    await withTimeout(this.#deadline - Date.now(), Promise.all([proof, ...spreading]));
    // A stranger learns nothing about the dependents.
    return this.#proven === false ? { warnings: [], details: { proven: false } } : this.#report(before);
  }

  /** Returns the stamp to write with, if the review is genuine. The read is live: a cache would accept a replay. */
  async #prove(source: Ref, before: Secret): Promise<string | undefined> {
    const read = () => this.cluster.live(READ_TIMEOUT_MS).get(secrets, source);
    const stored = await tryRead(this.#persist(read));
    if (stored instanceof Unreadable) return undefined;
    this.#proven = stored !== undefined && provesKnowledge(before, stored);
    return stored && this.#proven ? stampFor(stored, this.arrivedAt) : undefined;
  }

  async #spread(
    dependent: ResolvedDependent,
    before: Secret,
    after: Secret,
    proof: Promise<string | undefined>,
  ): Promise<void> {
    // Stands for all of the dependent's copies, until they are known.
    const whole = { namespace: dependent.namespaces?.join() ?? ANY_NAMESPACE, name: dependent.name };
    this.#outcomes.set(whole, PENDING);
    const renderFor = (source: Secret) => renderWith(this.#facts, source, dependent);
    const inputs = await tryRead(
      Promise.all([copiesOf(dependent, this.#facts), renderFor(before), renderFor(after)]),
    );
    if (inputs instanceof Unreadable) {
      this.#outcomes.set(whole, { trouble: 'failed', detail: inputs.message });
      return;
    }
    this.#outcomes.delete(whole);
    const [copies, old, rendering] = inputs;
    const { content, problems } = rendering;
    for (const detail of problems) {
      this.#notes.push(...copies.map((copy): CopyProblem => ({ copy, trouble: 'incomplete', detail })));
    }
    // A copy is skipped only if the change means nothing to it, never on the cache's word that it is fresh.
    if (content !== undefined && content === old.content) return;

    for (const copy of copies) this.#outcomes.set(copy, PENDING);
    const stamp = await proof;
    if (stamp === undefined) return;
    const visit = async (copy: Copy) => {
      if (Date.now() >= this.#deadline) return;
      const outcome =
        content === undefined ? this.#leave(copy, rendering) : this.#write(copy, content, stamp);
      this.#outcomes.set(copy, await outcome);
    };
    const inTurn = (copy: Copy) => this.inTurn(content?.length ?? 0, () => visit(copy));
    await Promise.all(copies.map(dependent.critical ? visit : inTurn));
  }

  /** With a broken input, what a copy gets depends on what it holds. The reconciler decides that from live reads. */
  async #leave(copy: Copy, rendering: Rendering): Promise<Outcome> {
    const seen = await tryRead(this.#facts.get(secrets, copy));
    if (seen instanceof Unreadable) return { trouble: 'failed', detail: seen.message };
    const wanted = contentFor(copy.dependent, rendering, seen);
    if (wanted === undefined) return { trouble: 'held', detail: rendering.whyHeld };
    return stateOf(copy, seen, wanted) === 'fresh' ? 'skipped' : PENDING;
  }

  async #write(copy: Copy, content: string, stamp: string): Promise<Outcome> {
    try {
      return await this.#persist(async (attempt) => {
        let seen = await (attempt === 1 ? this.#facts : this.cluster.live()).get(secrets, copy);
        if (seen && obstacleTo(copy, seen)) {
          seen = await this.cluster.live().get(secrets, copy);
          const state = stateOf(copy, seen, content);
          if (isObstacle(state)) return { trouble: state };
          if (seen?.immutable) return 'skipped';
        }
        await writeCopy(this.cluster, copy, seen, content, stamp);
        return 'patched';
      });
    } catch (error) {
      const closed = await failedForGoneNamespace(error, copy.namespace, this.cluster);
      return closed ? 'skipped' : { trouble: 'failed', detail: messageOf(error) };
    }
  }

  /** Tries again while there is time, unless the answer was a refusal. */
  async #persist<T>(work: (attempt: number) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await work(attempt);
      } catch (error) {
        // 422 is also how the API server says that the UID is no longer the cached one.
        const isStale = failedWith(error, 404, 409, 422);
        const delay = isStale ? 0 : retryDelay(attempt, error, ANSWER_BY_MS);
        if (failedWith(error, 400, 403) || attempt === ATTEMPTS || Date.now() + delay >= this.#deadline) {
          throw error;
        }
        await sleep(delay);
      }
    }
  }

  #report(before: Secret): Effects {
    const dependents = { patched: [] as string[], failed: [] as string[], pending: [] as string[] };
    const problems = [...this.#notes];
    const now = performance.now();
    for (const [copy, outcome] of this.#outcomes) {
      if (outcome === 'skipped') continue;
      dependents[outcome === 'patched' ? 'patched' : outcome === PENDING ? 'pending' : 'failed'].push(
        namespacedName(copy),
      );
      if (outcome !== 'patched') problems.push({ copy, ...outcome });
      if (this.contention.pauseLeft(namespacedName(copy), now) > 0) {
        problems.push({ copy, trouble: 'contested' });
      }
    }
    const replaces = this.#proven && before.metadata.resourceVersion;
    return { warnings: problemFindings(problems), details: { proven: this.#proven, replaces, dependents } };
  }
}
