import { denies } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import { plural, printable } from '../../core/text.ts';
import { impactLines } from '../preview.ts';
import { colour, findingLines } from '../terminal.ts';
import { verifiedLines } from '../verified.ts';
import type { Report } from './command.ts';

function summary({ results, notChecked }: Report): string {
  const denied = results.filter(({ verdict }) => verdict === 'denied').length;
  const lesser = results.flatMap(({ findings }) => findings).filter((found) => !denies(found));
  const warnings = lesser.filter(({ code }) => code !== 'not-checked').length;
  const unchecked = lesser.length - warnings + notChecked.length;
  return (denied > 0 ? colour.red : colour.green)(
    `${plural(results.length, 'object')} judged: ${denied} denied, ${plural(warnings, 'warning')}, ${unchecked} not checked`,
  );
}

export const checkLines = (report: Report): string[] => [
  ...report.results.flatMap(({ object, findings }) =>
    findings.flatMap((found) =>
      findingLines(found, `${found.file}:${found.line}: ${object.kind} ${namespacedName(object)}: `),
    ),
  ),
  ...verifiedLines(report.verified),
  ...(report.impact ? impactLines(report.impact) : []).map(printable),
  ...report.notChecked.map((what) => printable(`not checked: ${what}`)),
  summary(report),
];
