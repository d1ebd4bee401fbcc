/** The one wrapper around every rule: it picks the rules, survives their failure, and audits their decision. */
import { contentOf, entriesOf } from '../core/credentials/auth-file.ts';
import { registryChanges } from '../core/credentials/changes.ts';
import { factOr, tryParse, Unreadable } from '../core/fact.ts';
import { notChecked } from '../core/findings.ts';
import { shorten } from '../core/text.ts';
import type { Write } from '../core/verdict.ts';
import { isSelfTest, REACHED } from '../features/admission/self-test.ts';
import type { OnDecided } from '../features/history/feature.ts';
import { admit, ANSWER_BY_MS, type Mutator, type Rule } from '../runtime/admission.ts';
import type { Cluster } from '../runtime/cluster.ts';
import { withTimeout } from '../runtime/limiter.ts';
import { secrets, type Resource } from '../runtime/resources.ts';
import type { Log } from './log.ts';
import type { Metrics } from './metrics.ts';
import { admitted, answer, codesOf, patched, writeIn, type ReviewRequest } from './review.ts';

type Outcome = Awaited<ReturnType<typeof admit>>;

const isAbout = ({ kind }: ReviewRequest, resource: Resource) =>
  kind.kind === resource.kind && (kind.group ?? '') === resource.group;

const unchecked = (reason: string): Outcome => ({
  verdict: 'warned',
  findings: [notChecked('this write', new Unreadable(reason))],
});

const registriesIn = ({ before, after }: Write) =>
  contentOf(before) === contentOf(after) ? undefined : registryChanges(entriesOf(before), entriesOf(after));

export class Reviewer {
  constructor(
    private readonly rules: readonly Rule[],
    private readonly mutators: readonly Mutator[],
    private readonly cluster: Cluster,
    private readonly log: Log,
    private readonly metrics: Metrics,
    private readonly onAdmitted?: OnDecided,
    private readonly onDenied?: OnDecided,
  ) {}

  async validate(request: ReviewRequest, arrivedAt: number): Promise<string> {
    const started = performance.now();
    const rules = this.rules.filter(({ resource }) => isAbout(request, resource));
    const resource = rules[0]?.resource;
    if (!resource) return admitted(request);
    const write = tryParse(() => writeIn(request, resource));
    // It is nobody's write, so it is neither logged nor counted.
    if (resource === secrets && !(write instanceof Unreadable) && isSelfTest(write)) {
      return answer(request, REACHED);
    }
    const decision =
      write instanceof Unreadable
        ? unchecked(shorten(write.message, 200))
        : await this.#decide(resource, rules, write, arrivedAt);
    if (!decision) return admitted(request);

    const durationMs = performance.now() - started;
    const parsed = factOr(write, undefined);
    const { kind } = resource;
    this.metrics.countDecision(kind, decision.verdict, durationMs);
    this.log.info({
      type: 'decision',
      uid: request.uid,
      user: shorten(request.userInfo?.username ?? '', 512),
      operation: request.operation,
      object: {
        kind,
        namespace: request.namespace || undefined,
        name: request.name || shorten((parsed?.after ?? parsed?.before)?.metadata.name ?? '', 253),
      },
      dryRun: request.dryRun ?? false,
      verdict: decision.verdict,
      codes: codesOf(decision),
      override: decision.override,
      registries: parsed && resource === secrets ? registriesIn(parsed) : undefined,
      ...decision.details,
      durationMs: Math.round(durationMs * 10) / 10,
    });
    return answer(request, decision);
  }

  async mutate(request: ReviewRequest, arrivedAt: number): Promise<string> {
    const mutator = this.mutators.find(({ resource }) => isAbout(request, resource));
    const write = mutator && tryParse(() => writeIn(request, mutator.resource));
    if (!write || write instanceof Unreadable) return admitted(request);
    const mutating = mutator.mutate(write).catch((error: unknown) => this.#logFailure(error));
    const fields = await withTimeout(arrivedAt + ANSWER_BY_MS - Date.now(), mutating);
    return fields ? patched(request, fields) : admitted(request);
  }

  async #decide(resource: Resource, rules: Rule[], write: Write, arrivedAt: number): Promise<Outcome> {
    try {
      const outcome = await admit(rules, write, this.cluster, arrivedAt);
      const observer = outcome?.verdict === 'denied' ? this.onDenied : this.onAdmitted;
      if (outcome && observer) {
        await withTimeout(arrivedAt + ANSWER_BY_MS - Date.now(), observer(resource, write, outcome));
      }
      return outcome;
    } catch (error) {
      // A fault of ours must not stand in the way of a repair.
      this.#logFailure(error);
      return unchecked("pullguard failed on it; see pullguard's log");
    }
  }

  #logFailure(error: unknown): undefined {
    this.log.error({ stack: error instanceof Error ? error.stack : undefined }, 'A review failed');
  }
}
