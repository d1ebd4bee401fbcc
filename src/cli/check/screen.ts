import { namespacedName } from '../../core/names.ts';
import { plural, printable } from '../../core/text.ts';
import type { Answer } from '../exit.ts';
import { impactLines } from '../preview.ts';
import { colour, findingLines } from '../terminal.ts';
import { verifiedLines } from '../verified.ts';
import { describeNote, totalsOf, type Report } from './report.ts';

function summary(report: Report, answer: Answer): string {
  const { judged, denied, warnings, notChecked, errors } = totalsOf(report);
  const counts = [`${denied} denied`, plural(warnings, 'warning'), `${notChecked} not checked`];
  if (errors > 0) counts.push(`${errors} not valid`);
  const paint = answer !== 'yes' ? colour.red : warnings + notChecked > 0 ? colour.yellow : colour.green;
  return paint(`${plural(judged, 'object')} judged: ${counts.join(', ')}`);
}

export const checkLines = (report: Report, answer: Answer): string[] => [
  ...report.results.flatMap(({ object, findings }) =>
    findings.flatMap((found) =>
      findingLines(found, `${found.file}:${found.line}: ${object.kind} ${namespacedName(object)}: `),
    ),
  ),
  ...verifiedLines(report.verified),
  ...(report.impact ? impactLines(report.impact) : []).map(printable),
  ...report.notChecked.map((note) => printable(`not checked: ${describeNote(note)}`)),
  summary(report, answer),
];
