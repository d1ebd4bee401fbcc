import { Unreadable } from '../core/fact.ts';
import { denies, notChecked, placeFixes, type Finding } from '../core/findings.ts';
import { IN_CLUSTER, type Place, type Target } from '../core/fixes/fix.ts';
import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { decide, strictest, withWarnings, type Decision, type Mode, type Write } from '../core/verdict.ts';
import type { Cluster } from './cluster.ts';
import type { Facts } from './facts.ts';
import { withTimeout } from './limiter.ts';
import type { Resource } from './resources.ts';

export interface Effects {
  readonly warnings: readonly Finding[];
  /** More fields for the audit line. */
  readonly details: Readonly<Record<string, unknown>>;
}

/** Judges writes to one kind of object. */
export interface Rule<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  readonly mode: Mode;
  /** Narrows the rule to some objects of its kind, by what needs no read. */
  concerns?(object: T): boolean;
  /** A write that no rule applies to is admitted unread and unlogged. */
  applies(write: Write<T>, facts: Facts): boolean | Promise<boolean>;
  judge(write: Write<T>, facts: Facts): Promise<Finding[]>;
  /** For writes that the webhook must admit, whatever is wrong with them. `check` still fails them. */
  onlyWarns?(write: Write<T>): boolean;
  /** For rare writes, where admitting on a fact that is a moment old would be a miss. */
  needsLiveFacts?(write: Write<T>): boolean;
  /** In the webhook, an admitted write may have effects before it returns. */
  onAdmitted?(write: Write<T>, arrivedAt: number): Promise<Effects>;
}

/** Changes one kind of object as it is written. */
export interface Mutator<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  /** The fields to set, by their JSON pointers. */
  mutate(write: Write<T>): Promise<Record<string, unknown> | undefined>;
}

export type OnAdmitted<T extends KubeObject> = NonNullable<Rule<T>['onAdmitted']>;

/** We answer within 3 s of a review's arrival. The rest is for the answer's way back. */
export const ANSWER_BY_MS = 2750;
const JUDGE_BY_MS = 2000;
export const READ_TIMEOUT_MS = 900;

/** Undefined if the rule does not apply. */
async function judge(rule: Rule, write: Write, cluster: Cluster): Promise<Finding[] | undefined> {
  const live = rule.needsLiveFacts?.(write);
  const facts = live ? cluster.live(READ_TIMEOUT_MS) : cluster.cached();
  if (!(await rule.applies(write, facts))) return undefined;
  const findings = await rule.judge(write, facts);
  // A cache may admit but not deny: a secret and the object that names it arrive back to back.
  return !live && findings.some(denies) ? rule.judge(write, cluster.live(READ_TIMEOUT_MS)) : findings;
}

/** The same decision for the command line, which has one set of facts and no deadline. Undefined if no rule applies. */
export async function decideWith(
  rules: readonly Rule[],
  write: Write,
  facts: Facts,
): Promise<Decision | undefined> {
  const decisions: Decision[] = [];
  for (const rule of rules) {
    if (await rule.applies(write, facts)) {
      decisions.push(decide(await rule.judge(write, facts), rule.mode, write));
    }
  }
  return strictest(decisions);
}

const outOfTime = () => ({
  findings: [notChecked('this write', new Unreadable('the cluster did not answer in time'))],
});

const isWritten = (target: Target, [rule]: readonly Rule[], { after }: Write): boolean =>
  target.kind === rule?.resource.kind &&
  after !== undefined &&
  namespacedName(target) === namespacedName(after.metadata);

/** Runs every rule, and then the effects of those that apply. Undefined if none does. */
export async function admit(
  rules: readonly Rule[],
  write: Write,
  cluster: Cluster,
  arrivedAt: number,
): Promise<(Decision & Partial<Pick<Effects, 'details'>>) | undefined> {
  const apply = async (rule: Rule) => {
    const judging = judge(rule, write, cluster).then((findings) => ({ findings }));
    // A write that could not be judged is admitted, so it has its effects like any other.
    const { findings } = (await withTimeout(arrivedAt + JUDGE_BY_MS - Date.now(), judging)) ?? outOfTime();
    const mode = rule.mode === 'enforce' && rule.onlyWarns?.(write) ? 'warn' : rule.mode;
    return findings ? [{ rule, decision: decide(findings, mode, write) }] : [];
  };
  const applied = (await Promise.all(rules.map(apply))).flat();
  const decision = strictest(applied.map((each) => each.decision));
  if (!decision) return undefined;
  if (decision.verdict === 'denied') {
    const placeOf = (target: Target): Place =>
      isWritten(target, rules, write) ? { in: 'request' } : IN_CLUSTER;
    return { ...decision, findings: decision.findings.map((found) => placeFixes(found, placeOf)) };
  }

  const effects = await Promise.all(applied.flatMap(({ rule }) => rule.onAdmitted?.(write, arrivedAt) ?? []));
  const warnings = effects.flatMap((each) => each.warnings);
  const details = Object.fromEntries(effects.flatMap((each) => Object.entries(each.details)));
  return { ...withWarnings(decision, warnings), details };
}
