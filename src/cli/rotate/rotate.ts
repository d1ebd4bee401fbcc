import { rm } from 'node:fs/promises';
import type { Answer, Conclusion } from '../../core/answer.ts';
import { contentOf, dataKeyOf, entriesOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { summarise } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { sh } from '../../core/text.ts';
import {
  concludePlan,
  planRotation,
  readSource,
  storeRotation,
  type RotationPlan,
} from '../../features/rotation/rotation.ts';
import { compareWithSource } from '../../features/search/old-credentials.ts';
import { parseIgnore } from '../../features/trace/ignore.ts';
import { concludeTrace, type TraceRequest } from '../../features/trace/trace.ts';
import { failedWith, isTransient } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { connect } from '../connect.ts';
import { findingLines, fixLine, impactLines, keyLines, verifiedLines } from '../rows.ts';
import { labelled, print, report, screenOf, type Line } from '../terminal.ts';
import { followTrace, traceJson, traceLines, type TraceOptions } from '../trace.ts';
import { verifierFor, type VerifyOptions } from '../verify.ts';
import { earlierBackup, saveBackup, stateFolder } from './backup.ts';
import { confirm } from './confirm.ts';
import { keysGiven, newContent, readNewFile, type ContentOptions } from './content.ts';

interface RotateOptions extends TraceOptions, ContentOptions, VerifyOptions {
  readonly reason?: string;
  readonly backup?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly force?: boolean;
}

const AGAIN = 'run the same command again';

const planLines = ({ findings, impact, registries, verified }: RotationPlan, whyIdle?: string): Line[] => [
  ...(impact ? impactLines(impact) : keyLines(registries)),
  ...(!impact && whyIdle ? [`pullguard ${whyIdle}, so no copy would follow.`] : []),
  ...findings.flatMap((found) => findingLines(found)),
  ...verifiedLines(verified),
];

/** The options that pick this cluster, for the commands that are printed. */
function flagsFor(options: RotateOptions, more: Record<string, string | undefined> = {}): string {
  const { kubeconfig, context, as, namespace, values } = options;
  const groups = (options.asGroup ?? []).map((group) => ['as-group', group] as const);
  return [...Object.entries({ kubeconfig, context, as, namespace, values, ...more }), ...groups]
    .map(([flag, value]) => (value === undefined ? '' : ` --${flag} ${sh`${value}`}`))
    .join('');
}

/** Saves the old content, and then writes the new. */
async function backUpAndStore(
  context: CommandContext,
  before: Secret,
  after: Secret,
  options: RotateOptions,
) {
  const old = Buffer.from(contentOf(before) ?? '', 'base64');
  const { path: backup, isNew } = await saveBackup(old, context.server, options.backup);
  const warnings = await tryRead(storeRotation(context, before, after, options.reason));
  if (warnings instanceof Unreadable) {
    const { message } = warnings;
    if (isTransient(warnings)) {
      throw new Error(
        `it may or may not have been written (${message}); ${AGAIN}. The old content is in ${backup}`,
      );
    }
    if (isNew) await rm(backup);
    const why = failedWith(warnings, 409) ? `someone else changed the secret meanwhile; ${AGAIN}` : message;
    throw new Error(`nothing was written: ${why}`);
  }
  const goBack =
    sh`pullguard rotate --replace ${backup}` + flagsFor(options, { 'registry-ca': options.registryCa });
  return { backup, warnings, goBack, traceWith: sh`pullguard trace ${backup} --wait` + flagsFor(options) };
}

/** The write of an earlier run may have gone through. Only its backup says what it retired. */
async function waitAgain(
  context: CommandContext,
  request: TraceRequest | undefined,
  options: RotateOptions,
): Promise<Answer> {
  if (!request) {
    const reason = `The secret already holds this, and --backup names no recent backup of what it replaced. Run "pullguard trace BACKUP --wait". By default, backups are in ${stateFolder()}.`;
    return report(options, { answer: 'cannot tell', reason }, { lines: [], json: { written: false } });
  }
  print(
    [`The secret already holds this, so nothing was written. Tracing ${options.backup ?? ''}.`, ''],
    screenOf(options),
  );
  const trace = await followTrace(context, request, options);
  return report(options, concludeTrace(trace), {
    json: { written: false, trace: traceJson(trace) },
    lines: traceLines(trace),
  });
}

export async function run([path]: string[], options: RotateOptions): Promise<Answer> {
  const ignore = options.ignore?.map(parseIgnore);
  const file = await readNewFile(path, options);
  const context = { ...(await connect(options)), verifier: await verifierFor(options) };
  const before = await readSource(context);
  const earlier = await earlierBackup(options.backup, before);
  // What an earlier run has removed is no mistyped key.
  const remove = options.remove?.filter((key) => entriesOf(before).has(key) || !earlier?.has(key));
  const after = {
    ...before,
    data: { ...before.data, [dataKeyOf(before)]: newContent(before, file, { ...options, remove }) },
  };
  const unwritten = (conclusion: Conclusion, plan?: RotationPlan) =>
    report(options, conclusion, { lines: [], json: { written: false, ...plan } });
  if (contentOf(after) === contentOf(before)) {
    if (options.wait) return waitAgain(context, earlier && { old: earlier, ignore }, options);
    return unwritten({ answer: 'yes', reason: 'Nothing to change: the secret already holds this.' });
  }

  // Beside JSON, lines are shown only to someone who has to answer or wait.
  const show = (lines: Line[], isNeeded = false) =>
    print(options.output === 'text' || isNeeded ? lines : [], screenOf(options));
  const plan = await planRotation(context, before, after, {
    place: file.place,
    given: options.force ? undefined : keysGiven(file, options),
  });
  const mustAsk = !options.yes && !options.dryRun;
  show(
    [
      `secret ${namespacedName(before.metadata)} at ${context.server}`,
      ...planLines(plan, context.installation.whyIdle),
      '',
    ],
    mustAsk,
  );
  const planned = concludePlan(plan);
  if (planned.answer !== 'yes' || options.dryRun) return unwritten(planned, plan);
  const old = entriesOf(before);
  const { retired: expected } = compareWithSource(old, entriesOf(after));
  if (options.wait && expected.length === 0) {
    const reason =
      'Nothing was written: this replaces no credential, so none would be safe to revoke. To only add a key, leave out --wait.';
    return unwritten({ answer: 'no', reason }, plan);
  }
  if (mustAsk && !(await confirm('Write it?', file.path === '-'))) {
    return unwritten({ answer: 'no', reason: 'Nothing was written.' }, plan);
  }

  const stored = await backUpAndStore(context, before, after, options);
  const shown = new Set(plan.findings.map(summarise));
  const written = [
    ...stored.warnings.flatMap((warning) => (shown.has(warning) ? [] : labelled('warning ', warning))),
    { text: ['Written. The old content is in '], command: stored.backup },
    fixLine('  to go back:             ', stored.goBack),
    fixLine('  to know when to revoke: ', stored.traceWith),
  ];
  // Before the wait, which may be interrupted.
  show([...written, ''], options.wait);
  const trace = options.wait ? await followTrace(context, { old, expected, ignore }, options) : undefined;
  const conclusion: Conclusion = trace
    ? concludeTrace(trace)
    : { answer: 'yes', reason: 'The secret has the new content.' };
  return report(options, conclusion, {
    json: { written: true, ...plan, ...stored, trace: trace && traceJson(trace) },
    lines: trace ? traceLines(trace) : [],
  });
}
