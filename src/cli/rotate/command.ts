import { contentOf, dataKeyOf, entriesOf } from '../../core/credentials/auth-file.ts';
import { Unreadable } from '../../core/fact.ts';
import { denies, gotNoVerdict, summarise } from '../../core/findings.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { printable, sh } from '../../core/text.ts';
import { tryRead } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Answer } from '../exit.ts';
import { impactLines, keyLines } from '../preview.ts';
import { answerLine } from '../rows.ts';
import { withSession, type Session } from '../session.ts';
import type { Conclusion } from '../status/report.ts';
import { findingLines, printJson, printLines, printToStderr, withProgress } from '../terminal.ts';
import { followTrace, type TraceOptions } from '../trace/command.ts';
import { conclusionOf, traceJson, traceLines } from '../trace/screen.ts';
import { verifiedLines } from '../verified.ts';
import { RegistryVerifier, type VerifyOptions } from '../verify.ts';
import { confirm } from './confirm.ts';
import { newContent, readInput, type ContentOptions, type Input } from './content.ts';
import { planRotation, type RotationPlan } from './plan.ts';
import { writeRotation, type Written } from './write.ts';

export interface RotateOptions extends TraceOptions, ContentOptions, VerifyOptions {
  readonly reason?: string;
  readonly backup?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** What `-o json` prints. */
interface Outcome extends Conclusion, Partial<RotationPlan>, Partial<Written> {
  readonly written: boolean;
  readonly goBack?: string;
  readonly traceWith?: string;
  readonly trace?: ReturnType<typeof traceJson>;
}

type Say = (lines: readonly string[]) => void;

const unwritten = (answer: Answer, reason: string, plan?: RotationPlan): Outcome => ({
  answer,
  reason,
  written: false,
  ...plan,
});

async function readSource({ facts, source }: Session): Promise<Secret> {
  const name = namespacedName(source);
  const secret = await tryRead(facts.get(secrets, source));
  if (secret instanceof Unreadable) throw new Error(`cannot read secret ${name}: ${secret.message}`);
  if (!secret) throw new Error(`secret ${name} does not exist; "pullguard status" says how to create it`);
  if (secret.immutable) {
    throw new Error(`secret ${name} is immutable, so it can only be deleted and created again`);
  }
  return secret;
}

const planLines = (
  { findings, impact, registries, verified }: RotationPlan,
  { source, connection }: Session,
): string[] => [
  printable(`secret ${namespacedName(source)} at ${connection.server}`),
  ...(impact ? impactLines(impact) : keyLines(registries)).map(printable),
  ...findings.flatMap((found) => findingLines(found)),
  ...verifiedLines(verified),
];

function obstacleIn(plan: RotationPlan): Outcome | undefined {
  const denial = plan.findings.find(denies);
  if (denial) return unwritten('no', `Nothing was written, because of ${denial.code}`, plan);
  return plan.findings.some(gotNoVerdict)
    ? unwritten(
        'cannot tell',
        'Nothing was written, since a registry gave no verdict. --no-verify writes without asking it',
        plan,
      )
    : undefined;
}

/** The options that pick this cluster, for the commands that are printed. */
function flagsFor(options: RotateOptions, more: Record<string, string | undefined> = {}): string {
  const { kubeconfig, context, as, namespace, values } = options;
  const groups = (options.asGroup ?? []).map((group) => ['as-group', group] as const);
  return [...Object.entries({ kubeconfig, context, as, namespace, values, ...more }), ...groups]
    .map(([flag, value]) => (value === undefined ? '' : ` --${flag} ${sh`${value}`}`))
    .join('');
}

async function carryOut(session: Session, input: Input, options: RotateOptions, say: Say): Promise<Outcome> {
  const before = await readSource(session);
  const after = {
    ...before,
    data: { ...before.data, [dataKeyOf(before)]: newContent(before, input, options) },
  };
  if (contentOf(after) === contentOf(before)) {
    return unwritten('yes', 'Nothing to change: the secret already holds this');
  }

  const plan = await withProgress(async (progress) => {
    progress('Reading the cluster');
    const verifier = options.verify ? await RegistryVerifier.open(options, progress) : undefined;
    return planRotation(session, before, after, input.place, verifier).finally(() => verifier?.close());
  });
  const mustAsk = !options.yes && !options.dryRun;
  (mustAsk && options.output === 'json' ? printToStderr : say)([...planLines(plan, session), '']);
  const obstacle = obstacleIn(plan);
  if (obstacle) return obstacle;
  if (options.dryRun) {
    return unwritten(
      'yes',
      'This rotation would go through. Nothing was written, since it is a dry run',
      plan,
    );
  }
  if (mustAsk && !(await confirm('Write it?', input.path === '-'))) {
    return unwritten('no', 'Nothing was written', plan);
  }

  const written = await writeRotation(session, before, after, options);
  const goBack =
    sh`pullguard rotate --replace ${written.backup}` +
    flagsFor(options, { 'registry-ca': options.registryCa });
  const traceWith = sh`pullguard trace ${written.backup} --wait` + flagsFor(options);
  const shown = new Set(plan.findings.map(summarise));
  const lines = [
    ...written.warnings.filter((warning) => !shown.has(warning)).map((warning) => `warning ${warning}`),
    `Written. The old content is in ${written.backup}`,
    `  to go back:             ${goBack}`,
    `  to know when to revoke: ${traceWith}`,
  ];
  // Before the wait, which may be interrupted.
  (options.wait && options.output === 'json' ? printToStderr : say)(lines.map(printable));
  const outcome: Outcome = {
    answer: 'yes',
    reason: 'Written',
    written: true,
    ...plan,
    ...written,
    goBack,
    traceWith,
  };
  if (!options.wait) return outcome;

  say(['']);
  const trace = await followTrace(entriesOf(before), session, options);
  say(traceLines(trace));
  // A rotation that only adds a key leaves nothing to revoke, and that is no failure.
  return { ...outcome, ...(trace.retired.length > 0 && conclusionOf(trace)), trace: traceJson(trace) };
}

export async function rotate(file: string | undefined, options: RotateOptions): Promise<Answer> {
  const input = await readInput(file, options);
  const say: Say = options.output === 'json' ? () => undefined : printLines;
  const outcome = await withSession(options, (session) => carryOut(session, input, options, say));
  if (options.output === 'json') printJson(outcome);
  else if (!outcome.written) say([answerLine(outcome.answer, `${outcome.reason}.`)]);
  return outcome.answer;
}
