import { denies, notChecked, type Finding } from '../core/findings.ts';
import { Unreadable } from '../core/fact.ts';
import type { KubeObject } from '../core/objects.ts';
import { decide, withWarnings, type Decision, type Mode, type Write } from '../core/verdict.ts';
import type { Cluster } from './cluster.ts';
import type { Facts } from './facts.ts';
import type { Resource } from './resources.ts';
import { withTimeout } from './limiter.ts';

export interface Effects {
  readonly warnings: readonly Finding[];
  /** More fields for the audit line. */
  readonly details: Readonly<Record<string, unknown>>;
}

/** Judges writes to one kind of object. */
export interface Rule<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  readonly mode: Mode;
  /** A write that no rule applies to is admitted unread and unlogged. */
  applies(write: Write<T>, facts: Facts): boolean | Promise<boolean>;
  judge(write: Write<T>, facts: Facts): Promise<Finding[]>;
  /** For rare writes, where admitting on a fact that is a moment old would be a miss. */
  needsLiveFacts?(write: Write<T>): boolean;
  /** In the webhook, an admitted write may have effects before it returns. */
  onAdmitted?(write: Write<T>, arrivedAt: number): Promise<Effects>;
}

export type OnAdmitted<T extends KubeObject> = NonNullable<Rule<T>['onAdmitted']>;

/** We answer within 3 s of a review's arrival. The rest is for the answer's way back. */
export const ANSWER_BY_MS = 2750;
const JUDGE_BY_MS = 2000;
export const READ_TIMEOUT_MS = 900;

async function judge(rule: Rule, write: Write, cluster: Cluster): Promise<Finding[] | 'not ours'> {
  const live = rule.needsLiveFacts?.(write);
  const facts = live ? cluster.live(READ_TIMEOUT_MS) : cluster.cached();
  if (!(await rule.applies(write, facts))) return 'not ours';
  const findings = await rule.judge(write, facts);
  // A cache may admit but not deny: a secret and the object that names it arrive back to back.
  return !live && findings.some(denies) ? rule.judge(write, cluster.live(READ_TIMEOUT_MS)) : findings;
}

/** Undefined if the write is none of this rule's business. */
export async function admit(
  rule: Rule,
  write: Write,
  cluster: Cluster,
  arrivedAt: number,
): Promise<(Decision & Partial<Pick<Effects, 'details'>>) | undefined> {
  const judged = await withTimeout(arrivedAt + JUDGE_BY_MS - Date.now(), judge(rule, write, cluster));
  if (judged === 'not ours') return undefined;
  // A write that could not be judged is admitted, so it has its effects like any other.
  const findings = judged ?? [notChecked('this write', new Unreadable('the cluster did not answer in time'))];
  const decision = decide(findings, rule.mode, write);
  if (decision.verdict === 'denied' || !rule.onAdmitted) return decision;
  const { warnings, details } = await rule.onAdmitted(write, arrivedAt);
  return { ...withWarnings(decision, warnings), details };
}
