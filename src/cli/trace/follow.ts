/** Runs a trace, and with --wait shows how it changes. */
import { someOf } from '../../core/text.ts';
import type { Holder } from '../../features/trace/holder.ts';
import {
  concludeTrace,
  holdersIn,
  traceCredentials,
  type Trace,
  type TraceRequest,
} from '../../features/trace/trace.ts';
import { tracesUntilClear } from '../../features/trace/wait.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { fixLine } from '../rows.ts';
import { labelled, lastLine, print, progress, screenOf, type Line } from '../terminal.ts';
import { copiesCommand, traceLines, TRUST, type TraceOptions } from './lines.ts';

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
  oldFile?: string,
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
  show([...traceLines(trace, copiesCommand(trace, oldFile, options)), lastLine(concludeTrace(trace)), '']);
  for await (const next of tracesUntilClear(trace, context, searching, deadline)) {
    const changes = next.reverted ? [] : changeLines(trace, next);
    const [earlier, command] = [trace, next].map((each) => copiesCommand(each, oldFile, options));
    trace = next;
    show([...changes, ...(command && !earlier ? [fixLine('', TRUST + command)] : [])]);
  }
  print(holdersIn(trace, 'failing').length > 0 ? ['The time to wait is up.', ''] : [''], screenOf(options));
  return trace;
}
