/** Writes the dependents inside the admission of a change, before that change is stored. */
import { timingSafeEqual, createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { contentOf } from '../core/credentials/auth-file.ts';
import {
  isObstacle,
  obstacleTo,
  problemFindings,
  stateOf,
  type Copy,
  type Problem,
} from '../core/dependents/copy.ts';
import { stampFor } from '../core/dependents/pending-write.ts';
import { finding } from '../core/findings.ts';
import { GLOBAL_SECRET, label } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import type { Dependent } from '../core/settings.ts';
import { messageOf } from '../core/text.ts';
import type { Write } from '../core/verdict.ts';
import { ANSWER_BY_MS, type Effects } from '../engine/admission.ts';
import { lanes, within } from '../engine/lanes.ts';
import { retryDelay } from '../engine/retry.ts';
import { failedWith, isOutdated, type Cluster } from '../ports/cluster.ts';
import { known, type Facts } from '../ports/facts.ts';
import { secrets } from '../ports/resources.ts';
import type { Contention } from './contention.ts';
import { copiesOf, isClosed, renderWith } from './copies.ts';
import { writeCopy } from './write-copy.ts';

const ATTEMPTS = 3;

/** Anyone who reaches our port can send a review. Only the API server knows the stored UID and data. */
function provesKnowledge(claimed: Secret, stored: Secret): boolean {
  const proof = (secret: Secret) =>
    createHash('sha256')
      .update(JSON.stringify([secret.metadata.uid, contentOf(secret)]))
      .digest();
  return timingSafeEqual(proof(claimed), proof(stored));
}

type Outcome = 'patched' | 'skipped' | Omit<Problem, 'copy'>;

export class FanOut {
  readonly #outcomes = new Map<Copy, Outcome>();
  readonly #notes: Problem[] = [];
  readonly #run = lanes();
  readonly #deadline: number;
  readonly #facts: Facts;
  #proven?: boolean;

  constructor(
    private readonly cluster: Cluster,
    private readonly contention: Contention,
    private readonly arrivedAt: number,
  ) {
    this.#deadline = arrivedAt + ANSWER_BY_MS;
    this.#facts = cluster.cached();
  }

  /** A create has no `before` to prove itself with, and is left to the reconciler. */
  async run({ before, after, dryRun }: Write<Secret>, dependents: readonly Dependent[]): Promise<Effects> {
    if (dryRun || !before || !after || contentOf(before) === contentOf(after))
      return { warnings: [], details: {} };
    const ending = await within(this.#deadline - Date.now(), known(this.#spread(before, after, dependents)));
    const unstarted = this.#proven === undefined || (ending !== true && this.#outcomes.size === 0);
    return this.#report(before, unstarted);
  }

  async #spread(before: Secret, after: Secret, dependents: readonly Dependent[]): Promise<true> {
    const stored = await this.cluster.live(ANSWER_BY_MS).get(secrets, GLOBAL_SECRET);
    this.#proven = stored !== undefined && provesKnowledge(before, stored);
    if (!stored || !this.#proven) return true;
    const stamp = stampFor(stored, this.arrivedAt);
    await Promise.all(
      dependents.map((dependent) =>
        this.#spreadTo(dependent, before, after, stamp).catch((error: unknown) => {
          const copy = { namespace: dependent.namespaces?.join() ?? '*', name: dependent.name };
          this.#notes.push({ copy, trouble: 'failed', detail: messageOf(error) });
        }),
      ),
    );
    return true;
  }

  async #spreadTo(dependent: Dependent, before: Secret, after: Secret, stamp: string): Promise<void> {
    const copies = await copiesOf(dependent, this.#facts);
    for (const copy of copies) this.#outcomes.set(copy, { trouble: 'pending' });
    const old = await renderWith(this.#facts, before, dependent);
    const { content, problems } = await renderWith(this.#facts, after, dependent);
    for (const detail of problems)
      this.#notes.push(...copies.map((copy): Problem => ({ copy, trouble: 'incomplete', detail })));

    // A copy is skipped only if the change means nothing to it, never on the cache's word that it is fresh.
    if (content === undefined || content === old.content) {
      for (const copy of copies) this.#outcomes.delete(copy);
      return;
    }
    await Promise.all(
      copies.map((copy) =>
        this.#run(async () => {
          if (Date.now() < this.#deadline) this.#outcomes.set(copy, await this.#write(copy, content, stamp));
        }),
      ),
    );
  }

  async #write(copy: Copy, content: string, stamp: string): Promise<Outcome> {
    for (let attempt = 1; ; attempt++) {
      try {
        let seen = await (attempt === 1 ? this.#facts : this.cluster.live()).get(secrets, copy);
        if (seen && obstacleTo(copy, seen)) {
          seen = await this.cluster.live().get(secrets, copy);
          const state = stateOf(copy, seen, content);
          if (isObstacle(state)) return { trouble: state };
          if (seen?.immutable) return 'skipped';
        }
        await writeCopy(this.cluster, copy, seen, content, stamp);
        return 'patched';
      } catch (error) {
        const refused = failedWith(error, 400, 403);
        if (
          failedWith(error, 403, 404) &&
          (await known(isClosed(copy.namespace, this.cluster.live()))) === true
        )
          return 'skipped';
        const delay =
          isOutdated(error) || failedWith(error, 422) ? 0 : retryDelay(attempt, error, ANSWER_BY_MS);
        if (refused || attempt === ATTEMPTS || Date.now() + delay >= this.#deadline) {
          return { trouble: 'failed', detail: messageOf(error) };
        }
        await sleep(delay);
      }
    }
  }

  #report(before: Secret, unstarted: boolean): Effects {
    const patched: string[] = [];
    const failures: Problem[] = [];
    const now = Date.now();
    for (const [copy, outcome] of this.#outcomes) {
      if (outcome === 'patched') patched.push(label(copy));
      else if (outcome !== 'skipped') failures.push({ copy, ...outcome });
      if (this.contention.pauseLeft(label(copy), now) > 0) this.#notes.push({ copy, trouble: 'contested' });
    }
    const named = (pending: boolean) =>
      failures.filter(({ trouble }) => (trouble === 'pending') === pending).map(({ copy }) => label(copy));
    const warnings = unstarted
      ? [
          finding(
            'dependent-pending',
            'the cluster did not answer in time, so no dependent was written; all will follow',
          ),
        ]
      : problemFindings([...failures, ...this.#notes]);
    return {
      warnings,
      details: {
        proven: this.#proven,
        replaces: this.#proven ? before.metadata.resourceVersion : undefined,
        dependents: { patched, failed: named(false), pending: named(true) },
      },
    };
  }
}
