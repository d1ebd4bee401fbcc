import type { Answer } from '../core/answer.ts';
import { parseAuthFile, Unparseable, type Entries } from '../core/credentials/auth-file.ts';
import { groupBy } from '../core/group-by.ts';
import { someOf } from '../core/text.ts';
import { machinesJson } from '../features/machines/rows.ts';
import { keysOf, loginsIn } from '../features/search/old-credentials.ts';
import type { Holder } from '../features/trace/holder.ts';
import { parseIgnore } from '../features/trace/ignore.ts';
import { askAboutRevocation, REVOCATION_HEALTH, withRevocations } from '../features/trace/revocation.ts';
import {
  concludeTrace,
  holdersIn,
  traceCredentials,
  type Trace,
  type TraceRequest,
} from '../features/trace/trace.ts';
import { tracesUntilClear } from '../features/trace/wait.ts';
import { displayName, readText } from '../input/files.ts';
import type { CommandContext } from '../runtime/command.ts';
import type { Row } from '../runtime/report.ts';
import { connect, type ConnectOptions } from './connect.ts';
import { sectionLines } from './rows.ts';
import {
  labelled,
  lastLine,
  print,
  progress,
  report,
  screenOf,
  warn,
  type Line,
  type OutputChoice,
} from './terminal.ts';
import { verifierFor, type VerifyOptions } from './verify.ts';

export interface TraceOptions extends ConnectOptions, OutputChoice {
  readonly wait?: boolean;
  readonly waitTimeout?: number;
  readonly ignore?: readonly string[];
}

const OUTSIDE = 'pullguard sees only this cluster, and not what a running process has already read.';
const MOST_HOLDERS = 20;

export function traceJson(trace: Trace): object {
  const conclusion = concludeTrace(trace);
  const { current, reverted, searched, ignored } = trace;
  const [holders, notes, notChecked] = (['failing', 'note', 'unknown'] as const).map((health) =>
    holdersIn(trace, health).map((holder) => ({ ...holder, suspect: undefined })),
  );
  return {
    ...conclusion,
    safeToRevoke: conclusion.answer === 'yes',
    retired: keysOf(trace.retired),
    current,
    reverted,
    holders,
    notes,
    notChecked,
    ignored,
    searched: searched && { ...searched, unlisted: undefined },
    machines: trace.machines && machinesJson(trace.machines),
    limits: OUTSIDE,
  };
}

/** Relics of one sort share a row, and so do the kinds that could not be listed for one reason. */
function briefly(rows: readonly Holder[]): Holder[] {
  const isBrief = ({ state, health, fix }: Holder) => state === 'history' || (health === 'unknown' && !fix);
  const groups = groupBy(rows.filter(isBrief), ({ fix, detail }) => fix ?? detail ?? '');
  const brief = [...groups.values()].map((group) => ({
    ...group[0],
    name: someOf(
      group.map(({ name }) => name),
      3,
    ),
    credentials: [],
  }));
  return [...rows.filter((row) => !isBrief(row)), ...brief];
}

export function traceLines({ retired, current, reverted, sections }: Trace): Line[] {
  const replaced = reverted ? [] : keysOf(retired);
  const withKeys = ({ credentials = [], detail, ...row }: Holder): Row => {
    const keys = replaced.length > 1 && credentials.length > 0 && `for ${someOf(credentials, 3)}`;
    return { ...row, detail: [keys, detail].filter(Boolean).join('; ') };
  };
  const detail = 'still in use, so do not revoke it';
  const inFile = [
    ...replaced.map((name): Row => ({ health: 'note', state: 'replaced', name })),
    ...current.map((name): Row => ({ health: 'ok', state: 'current', name, detail })),
  ];
  return [
    ...sectionLines('In the file', inFile, Infinity),
    ...sections.flatMap(({ title, rows }) => sectionLines(title, briefly(rows).map(withKeys), MOST_HOLDERS)),
    '',
    OUTSIDE,
  ];
}

function changeLines(before: Trace, after: Trace): Line[] {
  // Machines that share a row clear one by one.
  const apart = (holder: Holder) =>
    (holder.machines ?? [holder.name]).map((name) => [name, { ...holder, name }] as const);
  const byName = (trace: Trace) => new Map(holdersIn(trace, 'failing').flatMap(apart));
  const [old, current] = [byName(before), byName(after)];
  const time = new Date().toISOString().slice(11, 19);
  const isNews = ({ name, state, nodes }: Holder) =>
    state !== old.get(name)?.state || nodes?.length !== old.get(name)?.nodes?.length;
  const cleared = [...old.keys()].filter((name) => !current.has(name));
  const waiting = ({ name, state, detail }: Holder) => `${name}: ${detail ? `${state}, ${detail}` : state}`;
  return [
    ...cleared.map((name) => labelled(`${time}  clear    `, name)),
    ...[...current.values()].filter(isNews).map((each) => labelled(`${time}  waiting  `, waiting(each))),
  ];
}

const describe = ({ name, state, secondsLeft }: Holder) =>
  `${name} (${secondsLeft === undefined ? state : `${secondsLeft} s`})`;

/** Shows all but the last trace, which it returns. */
export async function followTrace(
  context: CommandContext,
  request: TraceRequest,
  options: TraceOptions,
): Promise<Trace> {
  const deadline = performance.now() + (options.waitTimeout ?? Infinity);
  progress('Searching the cluster');
  const searching = { ...request, onProgress: progress };
  let trace = await traceCredentials(context, searching);
  if (!options.wait || holdersIn(trace, 'failing').length === 0) return trace;
  const show = (lines: Line[]) => {
    print(lines, screenOf(options));
    progress(`Waiting for ${someOf(holdersIn(trace, 'failing').map(describe), 2)}`);
  };
  show([...traceLines(trace), lastLine(concludeTrace(trace)), '']);
  for await (const next of tracesUntilClear(trace, context, searching, deadline)) {
    const changes = next.reverted ? [] : changeLines(trace, next);
    trace = next;
    show(changes);
  }
  print(holdersIn(trace, 'failing').length > 0 ? ['The time to wait is up.', ''] : [''], screenOf(options));
  return trace;
}

async function readOldFile(path: string): Promise<Entries> {
  const file = parseAuthFile(await readText(path));
  if (file instanceof Unparseable) {
    throw new Error(`${displayName(path)}: it is not an auth file: ${file.message}`);
  }
  if ([...file.entries.values()].flatMap(loginsIn).length === 0) {
    throw new Error(`${displayName(path)}: it holds no credential`);
  }
  return file.entries;
}

export async function run([path = '']: string[], options: TraceOptions & VerifyOptions): Promise<Answer> {
  const request = { old: await readOldFile(path), ignore: options.ignore?.map(parseIgnore) };
  const verifier = await verifierFor(options);
  const context = await connect(options);
  warn(context.notChecked.map((what) => `not checked: ${what}`));
  const trace = await followTrace(context, request, options);
  const isAsked = verifier && !trace.reverted && trace.retired.length > 0;
  const verified = isAsked ? await askAboutRevocation(trace.retired, verifier) : undefined;
  const conclusion = verified ? withRevocations(concludeTrace(trace), verified) : concludeTrace(trace);
  const rows = (verified ?? []).map(({ key, verdict, reason }) => ({
    health: REVOCATION_HEALTH[verdict],
    state: verdict,
    name: key,
    detail: reason,
  }));
  return report(options, conclusion, {
    json: { ...traceJson(trace), ...conclusion, verified },
    lines: traceLines(trace).toSpliced(-2, 0, ...sectionLines('Registries', rows, Infinity)),
  });
}
