import type { Answer } from '../core/answer.ts';
import { loginOf, parseAuthFile, Unparseable, type Entries } from '../core/credentials/auth-file.ts';
import { someOf } from '../core/text.ts';
import { machinesJson } from '../features/machines/rows.ts';
import type { Holder } from '../features/trace/holder.ts';
import { concludeTrace, holdersIn, traceCredentials, type Trace } from '../features/trace/trace.ts';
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

export interface TraceOptions extends ConnectOptions, OutputChoice {
  readonly wait?: boolean;
}

const OUTSIDE = 'pullguard sees only this cluster, and not what a running process has already read.';
const MOST_HOLDERS = 20;

export function traceJson(trace: Trace): object {
  const conclusion = concludeTrace(trace);
  const { retired, current } = trace;
  const machines = trace.machines && machinesJson(trace.machines);
  const [holders, notes, notChecked] = (['failing', 'note', 'unknown'] as const).map((health) =>
    holdersIn(trace, health),
  );
  const safeToRevoke = conclusion.answer === 'yes';
  return {
    ...conclusion,
    safeToRevoke,
    retired,
    current,
    holders,
    notes,
    notChecked,
    machines,
    limits: OUTSIDE,
  };
}

export function traceLines({ retired, current, sections }: Trace): Line[] {
  const withKeys = ({ credentials = [], detail, ...row }: Holder): Row => {
    const keys = retired.length > 1 && credentials.length > 0 && `for ${someOf(credentials, 3)}`;
    return { ...row, detail: [keys, detail].filter(Boolean).join('; ') };
  };
  const detail = 'still in use, so do not revoke it';
  const inFile = [
    ...retired.map((name): Row => ({ health: 'note', state: 'replaced', name })),
    ...current.map((name): Row => ({ health: 'ok', state: 'current', name, detail })),
  ];
  return [
    ...sectionLines('In the file', inFile, Infinity),
    ...sections.flatMap(({ title, rows }) => sectionLines(title, rows.map(withKeys), MOST_HOLDERS)),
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
  old: Entries,
  context: CommandContext,
  options: TraceOptions,
): Promise<Trace> {
  progress('Searching the cluster');
  let trace = await traceCredentials(old, context);
  if (!options.wait || holdersIn(trace, 'failing').length === 0) return trace;

  const show = (lines: Line[]) => {
    print(lines, screenOf(options));
    progress(`Waiting for ${someOf(holdersIn(trace, 'failing').map(describe), 2)}`);
  };
  show([...traceLines(trace), lastLine(concludeTrace(trace)), '']);
  for await (const next of tracesUntilClear(trace, old, context)) {
    const changes = changeLines(trace, next);
    trace = next;
    show(changes);
  }
  print([''], screenOf(options));
  return trace;
}

export async function run([path = '']: string[], options: TraceOptions): Promise<Answer> {
  const file = parseAuthFile(await readText(path));
  if (file instanceof Unparseable) {
    throw new Error(`${displayName(path)}: it is not an auth file: ${file.message}`);
  }
  if (![...file.entries.values()].some(loginOf)) {
    throw new Error(`${displayName(path)}: it holds no credential`);
  }
  const context = await connect(options);
  warn(context.notChecked.map((what) => `not checked: ${what}`));
  const trace = await followTrace(file.entries, context, options);
  return report(options, concludeTrace(trace), { json: traceJson(trace), lines: traceLines(trace) });
}
