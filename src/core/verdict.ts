import { asWarning, denies, distinct, type Finding } from './findings.ts';
import { ANNOTATION } from './names.ts';
import { annotation, type KubeObject } from './objects.ts';
import { shorten } from './text.ts';

export type Mode = 'enforce' | 'warn' | 'off';

/** A create has no `before`, and a delete no `after`. */
export interface Write<T extends KubeObject = KubeObject> {
  readonly before?: T;
  readonly after?: T;
  readonly dryRun: boolean;
  readonly user: string;
}

export const VERDICTS = ['allowed', 'warned', 'overridden', 'denied'] as const;
export type Verdict = (typeof VERDICTS)[number];

export interface Decision {
  readonly verdict: Verdict;
  readonly findings: readonly Finding[];
  readonly override?: string;
}

/** An override counts only in the write that sets or changes it, so one left behind opens nothing. */
function overrideOf({ before, after }: Write): string | undefined {
  const reason = annotation(after, ANNOTATION.override);
  const isNew = reason !== annotation(before, ANNOTATION.override);
  return reason?.trim() && isNew ? shorten(reason, 256) : undefined;
}

/** Applies the mode and the override, for every rule. */
export function decide(found: readonly Finding[], mode: Mode, write: Write): Decision {
  const findings = mode === 'off' ? found.filter((each) => !denies(each)) : found;
  const override = overrideOf(write);
  if (mode === 'enforce' && findings.some(denies)) {
    return override
      ? { verdict: 'overridden', findings: findings.map(asWarning), override }
      : { verdict: 'denied', findings };
  }
  return { verdict: findings.length > 0 ? 'warned' : 'allowed', findings: findings.map(asWarning), override };
}

/** One decision from those of several rules, with all of their findings. */
export function strictest(decisions: readonly Decision[]): Decision | undefined {
  const worst = decisions.toSorted((a, b) => VERDICTS.indexOf(b.verdict) - VERDICTS.indexOf(a.verdict))[0];
  return worst && { ...worst, findings: distinct(decisions.flatMap(({ findings }) => findings)) };
}

/** Adds warnings from what was done after the decision. */
export const withWarnings = (decision: Decision, warnings: readonly Finding[]): Decision =>
  warnings.length === 0
    ? decision
    : {
        ...decision,
        verdict: decision.verdict === 'allowed' ? 'warned' : decision.verdict,
        findings: [...decision.findings, ...warnings],
      };
