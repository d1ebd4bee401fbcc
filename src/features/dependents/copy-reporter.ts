/** Tells how each copy is doing, in the metric and in Events. */
import { orNothing, tryRead } from '../../core/fact.ts';
import { namespacedName, PULLGUARD, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { messageOf } from '../../core/text.ts';
import { failedWith } from '../../runtime/cluster.ts';
import { releaseNameOf, restoreRelease } from '../../runtime/installation.ts';
import { configMaps, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { CopyPlan } from './copy-plan.ts';
import { describeProblem, ROLE_LOST, type Problem } from './core/problems.ts';

const PASSING_FAILURES = 3;
/** Helm writes the values before the Roles that they need, and every Role before the first binding. */
const rolesFollowWithinMs = (namespaces: number) => 30_000 + 100 * namespaces;

export class CopyReporter {
  /** Moves with every change of the source, so that a lasting problem is announced once for each. */
  dedupKey = '';
  #rolesDueAt = 0;

  constructor(private readonly runtime: Runtime) {}

  expectNewRoles(namespaces: number): void {
    this.#rolesDueAt = performance.now() + rolesFollowWithinMs(namespaces);
  }

  /** So many requests are refused meanwhile that others are slow, or time out. */
  get #awaitsRoles(): boolean {
    return performance.now() < this.#rolesDueAt;
  }

  slow(ref: Ref, seen: Secret | undefined): void {
    if (!this.#awaitsRoles) this.#announce(ref, seen, [{ trouble: 'pending' }]);
  }

  outcome(ref: Ref, { seen, copy, state, waitMs, problems }: CopyPlan): void {
    const isStale = state ? state !== 'fresh' && !waitMs : problems.length > 0;
    if (isStale) this.runtime.gauges.staleDependents.add(namespacedName(ref));
    else this.forget(ref);
    if (waitMs) return;

    const source = copy?.dependent.source;
    const held = source && problems.find(({ trouble }) => trouble === 'held');
    if (held) this.#sourceIsUnusable(source, held);
    const others = problems.filter((problem) => problem !== held);
    if (others.length > 0) this.#announce(ref, seen, others);
  }

  async failure(ref: Ref, seen: Secret | undefined, error: unknown, failures: number): Promise<void> {
    const { cluster, gauges, namespace } = this.runtime;
    gauges.staleDependents.add(namespacedName(ref));
    if (failedWith(error, 0, 403) && this.#awaitsRoles) return;
    // A write may be refused by a quota or a webhook, but a read only for want of the right.
    if (failedWith(error, 403) && failedWith(await tryRead(cluster.live().get(secrets, ref)), 403)) {
      const values = await orNothing(cluster.cached().get(configMaps, { namespace, name: PULLGUARD }));
      const fix = restoreRelease({ namespace, release: releaseNameOf(values) });
      this.#announce(ref, seen, [{ trouble: 'failed', detail: ROLE_LOST }], fix);
    } else if (failedWith(error, 400, 403, 422) || failures >= PASSING_FAILURES) {
      // A refusal will last. Anything else is news only once it has.
      this.#announce(ref, seen, [{ trouble: 'failed', detail: messageOf(error) }]);
    }
  }

  forget(ref: Ref): void {
    this.runtime.gauges.staleDependents.delete(namespacedName(ref));
  }

  #announce(ref: Ref, seen: Secret | undefined, problems: CopyPlan['problems'], fix?: string): void {
    const reasons = problems.map(describeProblem).join('; ');
    const message = `${namespacedName(ref)} does not follow the pull secret: ${reasons}${fix ? `. Fix: ${fix}` : ''}`;
    const codes = problems.map(({ trouble }) => `dependent-${trouble}`);
    const recorder = this.runtime.recorderFor(secrets, seen ?? { metadata: ref });
    recorder.emit('dependent-failing', message, this.dedupKey, { codes });
  }

  /** One Event for all of its copies. It does not carry the source's UID, which proves a review genuine. */
  #sourceIsUnusable(metadata: Ref, { detail = '' }: Problem): void {
    const message = `${detail}. Its copies keep their last content, and nothing is restarted, until it is repaired`;
    const recorder = this.runtime.recorderFor(secrets, { metadata });
    recorder.emit('source-unusable', message, this.dedupKey, { codes: ['dependent-held'] });
  }
}
