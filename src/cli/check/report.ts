import { denies, gotNoVerdict, isUndecided } from '../../core/findings.ts';
import type { Answer } from '../exit.ts';
import type { Impact } from '../preview.ts';
import type { Verification } from '../verify.ts';
import type { Note } from './input.ts';
import type { Result } from './judge.ts';

export interface Report {
  readonly results: readonly Result[];
  readonly impact?: Impact;
  readonly verified?: readonly Verification[];
  /** What could not be read, beside what the results say of single objects. */
  readonly notChecked: readonly Note[];
  /** The broken objects that a rule would have judged. */
  readonly errors: readonly Note[];
}

export const describeNote = ({ file, line, message }: Note): string =>
  file === undefined ? message : `${file}${line === undefined ? '' : `:${line}`}: ${message}`;

export function totalsOf({ results, notChecked, errors }: Report) {
  const lesser = results.flatMap(({ findings }) => findings).filter((found) => !denies(found));
  const undecided = lesser.filter(isUndecided).length;
  return {
    judged: results.filter(({ judged }) => judged).length,
    denied: results.filter(({ verdict }) => verdict === 'denied').length,
    warnings: lesser.length - undecided,
    notChecked: undecided + notChecked.length,
    errors: errors.length,
  };
}

export function answerOf(report: Report, strict: boolean): Answer {
  const { denied, warnings, notChecked, errors } = totalsOf(report);
  if (errors > 0) return 'cannot tell';
  if (denied > 0 || (strict && warnings > 0)) return 'no';
  const findings = report.results.flatMap((result) => result.findings);
  const isUnverified = findings.some(gotNoVerdict);
  return isUnverified || (strict && notChecked > 0) ? 'cannot tell' : 'yes';
}

export const asJson = (report: Report): object => ({
  ...report,
  notChecked: report.notChecked.map(describeNote),
  errors: report.errors.map(describeNote),
});
