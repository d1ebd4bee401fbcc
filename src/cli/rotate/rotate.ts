import type { Answer, Conclusion } from '../../core/answer.ts';
import { contentOf, dataKeyOf, entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { summarise } from '../../core/findings.ts';
import { namespacedName, refOf } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import { planCopies, type CopiesPlan } from '../../features/rotation/copies.ts';
import {
  concludePlan,
  planRotation,
  readSubject,
  verifyNew,
  type RotationPlan,
} from '../../features/rotation/rotation.ts';
import { compareWithSource } from '../../features/search/old-credentials.ts';
import { parseIgnore } from '../../features/trace/ignore.ts';
import { concludeTrace } from '../../features/trace/trace.ts';
import type { VerifyingContext } from '../../features/verify/verifier.ts';
import { readOldFile } from '../../input/auth-file.ts';
import type { Row } from '../../runtime/report.ts';
import { connect, connectAnywhere } from '../connect.ts';
import { findingLines, fixLine, impactLines, keyLines, sectionLines, verifiedLines } from '../rows.ts';
import { labelled, print, report, screenOf, type Line } from '../terminal.ts';
import { followTrace } from '../trace/follow.ts';
import { copiesCommand, traceJson, traceLines } from '../trace/lines.ts';
import { verifierFor } from '../verify.ts';
import { earlierBackup, stateFolder } from './backup.ts';
import { confirm } from './confirm.ts';
import { keysGiven, newContent, readNewFile, type NewFile } from './content.ts';
import { backUpAndStore, copiesLines, nextCommands, restartLines, type RotateOptions } from './write.ts';

interface Rotation {
  readonly context: VerifyingContext;
  readonly before: Secret;
  readonly after: Secret;
  /** False if the secret already holds the new content. */
  readonly isChanged: boolean;
  /** What it held, and the file that has that, if there is one yet. Undefined if nothing says. */
  readonly old?: Entries;
  readonly oldFile?: string;
  readonly file: NewFile;
}

async function prepare(path: string | undefined, options: RotateOptions): Promise<Rotation> {
  const { replacing, secret } = options;
  if (replacing && !options.copiesIn) {
    throw new Error('--replacing needs --copies-in, to say in which namespaces');
  }
  const file = await readNewFile(path, options);
  const replaced = replacing === undefined ? undefined : await readOldFile(replacing);
  const context = {
    ...(await (secret ? connectAnywhere : connect)(options)),
    verifier: await verifierFor(options),
  };
  const before = await readSubject(context, secret);
  const earlier = await earlierBackup(options.backup, before);
  // What an earlier run has removed is no mistyped key.
  const remove = options.remove?.filter((key) => entriesOf(before).has(key) || !earlier?.has(key));
  const after = {
    ...before,
    data: { ...before.data, [dataKeyOf(before)]: newContent(before, file, { ...options, remove }) },
  };
  const common = { context, before, after, file };
  if (contentOf(after) === contentOf(before)) {
    return { ...common, isChanged: false, old: replaced ?? earlier, oldFile: replacing ?? options.backup };
  }
  const name = namespacedName(before.metadata);
  if (replacing) {
    throw new Error(
      `--replacing is for when secret ${name} has been rotated, and this would rotate it; leave it out`,
    );
  }
  if (before.immutable) {
    throw new Error(`secret ${name} is immutable, so it can only be deleted and created again`);
  }
  return { ...common, isChanged: true, old: entriesOf(before) };
}

async function planOf(
  { context, before, after, isChanged, file }: Rotation,
  old: Entries,
  options: RotateOptions,
): Promise<RotationPlan> {
  const { secret, force } = options;
  if (isChanged) {
    return planRotation(context, before, after, {
      place: file.place,
      given: keysGiven(file, options),
      isNamed: Boolean(secret),
      force,
    });
  }
  // Only what takes the place of something is handed out.
  const { verifier } = context;
  const was = new Map([...entriesOf(after)].map(([key, entry]) => [key, old.get(key) ?? entry]));
  const findings = verifier && options.copiesIn ? await verifyNew(context, was, after, verifier) : [];
  return { registries: { added: [], removed: [], changed: [] }, findings, verified: verifier?.verifications };
}

const planLines = ({ findings, impact, registries, verified }: RotationPlan, whyIdle?: string): Line[] => [
  ...(impact ? impactLines(impact) : keyLines(registries)),
  ...(!impact && whyIdle ? [`pullguard ${whyIdle}, so no copy would follow.`] : []),
  ...findings.flatMap((found) => findingLines(found)),
  ...verifiedLines(verified),
];

/** Beside JSON, lines are shown only to someone who has to answer or wait. */
const show = (options: RotateOptions, lines: Line[], isNeeded = false) =>
  print(options.output === 'text' || isNeeded ? lines : [], screenOf(options));

/** Why it ends before anything is planned, if it does. */
function whyIdle(
  { isChanged, old, after }: Rotation,
  { wait, copiesIn }: RotateOptions,
): Conclusion | undefined {
  if (!wait && !copiesIn) {
    return isChanged
      ? undefined
      : { answer: 'yes', reason: 'Nothing to change: the secret already holds this.' };
  }
  if (!old) {
    const instead = copiesIn ? 'Give that with --replacing' : 'Run "pullguard trace BACKUP --wait"';
    const reason = `The secret already holds this, and --backup names no recent backup of what it replaced. ${instead}. By default, backups are in ${stateFolder()}.`;
    return { answer: 'cannot tell', reason };
  }
  if (compareWithSource(old, entriesOf(after)).retired.length > 0) return undefined;
  const outcome = wait
    ? 'none would be safe to revoke. To only add a key, leave out --wait'
    : 'there is none to swap in the copies';
  return { answer: 'no', reason: `Nothing was written: this replaces no credential, so ${outcome}.` };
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
    left.length > 0 &&
      `${left.length} still ${left.length === 1 ? 'has' : 'have'} the old credential, as listed`,
  ];
  return { answer: failed.length > 0 ? 'no' : 'yes', reason: `${own} ${parts.filter(Boolean).join('; ')}.` };
}

async function carryOut(
  rotation: Rotation,
  old: Entries,
  plan: RotationPlan,
  copies: CopiesPlan | undefined,
  options: RotateOptions,
): Promise<Answer> {
  const { context, before, after, isChanged } = rotation;
  const stored = isChanged ? await backUpAndStore(context, before, after, options) : undefined;
  const oldFile = stored?.backup ?? rotation.oldFile ?? '';
  const { finish, ...commands } = nextCommands(oldFile, options);
  const shown = new Set(plan.findings.map(summarise));
  // Before the copies and the wait, either of which may be interrupted.
  const lines = [
    ...(stored?.warnings ?? []).flatMap((warning) =>
      shown.has(warning) ? [] : labelled('warning ', warning),
    ),
    {
      text: [
        stored ? 'Written. The old content is in ' : 'The secret already holds this. Its old content is in ',
      ],
      command: oldFile,
    },
    fixLine('  to go back:             ', commands.goBack),
    fixLine('  to know when to revoke: ', commands.traceWith),
  ];
  show(options, lines, options.wait);
  const failed = (await copies?.write()) ?? [];
  const swapped = copies?.changes.filter(({ name }) => !failed.some((each) => each.name === name)) ?? [];
  const retry = failed.length > 0 ? [fixLine('  to try those again:     ', finish)] : [];
  show(
    options,
    [...sectionLines('Copies', failed, Infinity), ...retry, ...restartLines(swapped), ''],
    options.wait,
  );

  const request = {
    old,
    expected: compareWithSource(old, entriesOf(after)).retired,
    secret: options.secret,
    ignore: options.ignore?.map(parseIgnore),
  };
  const trace =
    options.wait && failed.length === 0 ? await followTrace(context, request, options, oldFile) : undefined;
  const replaceCopies = trace && copiesCommand(trace, oldFile, options);
  return report(options, trace ? concludeTrace(trace) : concludeWrites(isChanged, copies, failed), {
    json: {
      written: isChanged || swapped.length > 0,
      ...plan,
      ...stored,
      ...commands,
      copies: copies && { ...copies, changes: swapped, failed },
      trace: trace && traceJson(trace, replaceCopies),
    },
    lines: trace ? traceLines(trace, replaceCopies) : [],
  });
}

export async function run([path]: string[], options: RotateOptions): Promise<Answer> {
  // A mistake in these must not show only after the write.
  options.ignore?.forEach(parseIgnore);
  const rotation = await prepare(path, options);
  const { context, before, after, isChanged, old = new Map(), file } = rotation;
  const unwritten = (conclusion: Conclusion, json?: object) =>
    report(options, conclusion, { lines: [], json: { written: false, ...json } });
  const idle = whyIdle(rotation, options);
  if (idle && !isChanged) return unwritten(idle);

  const plan = await planOf(rotation, old, options);
  const planned = concludePlan(plan);
  const { retired } = compareWithSource(old, entriesOf(after));
  const copies =
    options.copiesIn && planned.answer === 'yes' && !idle
      ? await planCopies(context, refOf(before), retired, options.copiesIn)
      : undefined;
  const writes = isChanged || Boolean(copies?.changes.length);
  const mustAsk = writes && !options.yes && !options.dryRun;
  const preview = [
    ...planLines(plan, isChanged ? context.installation.whyIdle : undefined),
    ...(copies ? copiesLines(copies) : []),
  ];
  show(options, [`secret ${namespacedName(before.metadata)} at ${context.server}`, ...preview, ''], mustAsk);
  if (planned.answer !== 'yes' || (options.dryRun && !idle)) return unwritten(planned, { ...plan, copies });
  if (idle) return unwritten(idle, plan);
  if (mustAsk && !(await confirm('Write it?', [file.path, options.replacing].includes('-')))) {
    return unwritten({ answer: 'no', reason: 'Nothing was written.' }, { ...plan, copies });
  }
  return carryOut(rotation, old, plan, copies, options);
}
