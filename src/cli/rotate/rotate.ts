import type { Answer, Conclusion } from '../../core/answer.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { namespacedName, refOf } from '../../core/names.ts';
import { plural } from '../../core/text.ts';
import { planCopies } from '../../features/rotation/copies.ts';
import { planRestore, type CopiesPlan } from '../../features/rotation/edits.ts';
import { concludePlan, type RotationPlan } from '../../features/rotation/rotation.ts';
import { compareWithSource, type OldCredential } from '../../features/search/old-credentials.ts';
import { parseIgnore } from '../../features/trace/ignore.ts';
import { concludeTrace, type TraceRequest } from '../../features/trace/trace.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Row } from '../../runtime/report.ts';
import { findingLines, impactLines, keyLines, verifiedLines } from '../rows.ts';
import { report, type Line } from '../terminal.ts';
import { followTrace } from '../trace/follow.ts';
import { copiesCommand, traceJson, traceLines } from '../trace/lines.ts';
import { confirm } from './confirm.ts';
import { planOf, prepare, whyNothingToDo, type RotateOptions, type Rotation } from './prepare.ts';
import { copiesLines, show, writeAll } from './write.ts';

const planLines = ({ findings, impact, registries, verified }: RotationPlan, whyIdle?: string): Line[] => [
  ...(impact ? impactLines(impact) : keyLines(registries)),
  ...(!impact && whyIdle ? [`pullguard ${whyIdle}, so no copy would follow.`] : []),
  ...findings.flatMap((found) => findingLines(found)),
  ...verifiedLines(verified),
];

function copiesOf(
  { context, before, toRestore }: Rotation,
  retired: readonly OldCredential[],
  { copiesIn }: RotateOptions,
) {
  if (toRestore) return planRestore(context.api, toRestore);
  return copiesIn && planCopies(context, refOf(before), retired, copiesIn);
}

function concludeWrites(
  isChanged: boolean,
  copies: CopiesPlan | undefined,
  failed: readonly Row[],
): Conclusion {
  const own = isChanged ? 'The secret has the new content.' : 'The secret already had the new content.';
  if (!copies) return { answer: 'yes', reason: own };
  const { changes, left } = copies;
  const parts = [
    `It was swapped in ${plural(changes.length - failed.length, 'other secret')}`,
    failed.length > 0 && `${failed.length} could not be written`,
    left.length > 0 && `${left.length} ${left.length === 1 ? 'is' : 'are'} left, as listed`,
  ];
  return { answer: failed.length > 0 ? 'no' : 'yes', reason: `${own} ${parts.filter(Boolean).join('; ')}.` };
}

async function waitUntilSafe(
  context: CommandContext,
  request: TraceRequest,
  oldFile: string,
  json: object,
  options: RotateOptions,
): Promise<Answer> {
  const trace = await followTrace(context, request, options, oldFile);
  const replaceCopies = copiesCommand(trace, oldFile, options);
  return report(options, concludeTrace(trace), {
    json: { ...json, trace: traceJson(trace, replaceCopies) },
    lines: traceLines(trace, replaceCopies),
  });
}

export async function run([path]: string[], options: RotateOptions): Promise<Answer> {
  const ignore = options.ignore?.map(parseIgnore);
  const rotation = await prepare(path, options);
  const { context, before, after, isChanged, old = new Map(), file } = rotation;
  const unwritten = (conclusion: Conclusion, json?: object) =>
    report(options, conclusion, { lines: [], json: { written: false, ...json } });
  const idle = whyNothingToDo(rotation, options);
  if (idle) return unwritten(idle);

  const plan = await planOf(rotation, old, options);
  const planned = concludePlan(plan);
  const { retired } = compareWithSource(old, entriesOf(after));
  const copies = planned.answer === 'yes' ? await copiesOf(rotation, retired, options) : undefined;
  const writes = isChanged || Boolean(copies?.changes.length);
  const mustAsk = writes && !options.yes && !options.dryRun;
  const preview = [
    ...planLines(plan, isChanged ? context.installation.whyIdle : undefined),
    ...(copies ? copiesLines(copies) : []),
  ];
  show(options, [`secret ${namespacedName(before.metadata)} at ${context.server}`, ...preview, ''], mustAsk);
  if (planned.answer !== 'yes' || options.dryRun) return unwritten(planned, { ...plan, copies });
  if (
    mustAsk &&
    !(await confirm('Write it?', [file.path, options.replacing, options.restoreCopies].includes('-')))
  ) {
    return unwritten({ answer: 'no', reason: 'Nothing was written.' }, { ...plan, copies });
  }
  const { oldFile, failed, json } = await writeAll(rotation, plan, copies, options);
  if (!options.wait || failed.length > 0) {
    return report(options, concludeWrites(isChanged, copies, failed), { json, lines: [] });
  }
  return waitUntilSafe(
    context,
    { old, expected: retired, secret: options.secret, ignore },
    oldFile,
    json,
    options,
  );
}
