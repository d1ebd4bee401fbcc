import type { Answer } from '../core/answer.ts';
import { namespacedName } from '../core/names.ts';
import { plural, printable, someOf } from '../core/text.ts';
import { readClusterLog } from '../features/audit/cluster.ts';
import { Timeline, type AuditLine, type Filter } from '../features/audit/timeline.ts';
import { displayName, readBytes } from '../input/files.ts';
import { readLines } from '../input/lines.ts';
import type { ConnectOptions } from './connect.ts';
import { print, progress, render, tint, write, type Colour, type OutputChoice } from './terminal.ts';

interface AuditOptions extends ConnectOptions, OutputChoice, Filter {}

const LINES_PER_WRITE = 5000;
const COLOURS = new Map<string, Colour>([
  ['denied', 'red'],
  ['overridden', 'magenta'],
  ['warned', 'yellow'],
  ['allowed', 'green'],
]);

function detailsOf(line: AuditLine): string {
  let details = '';
  if (line.type === 'action' && line.user !== undefined) details += `; by ${line.user}`;
  if (line.reason !== undefined) details += `; reason ${JSON.stringify(line.reason)}`;
  if (line.codes?.length) details += `; ${line.codes.join(', ')}`;
  if (line.override !== undefined) details += `; override ${JSON.stringify(line.override)}`;
  if (line.proven === false) details += '; did not match the stored secret';
  if (line.boots) details += `; boots the agent for ${line.boots}`;
  for (const groups of [line.registries, line.dependents]) {
    for (const verb in groups) {
      const listed = groups[verb] ?? [];
      if (listed.length > 0) details += `; ${verb} ${someOf(listed, 3)}`;
    }
  }
  return details;
}

function showLine(line: AuditLine): string {
  const { time, object, verdict = '', user = '', operation = '', action = '', msg = '' } = line;
  const subject = object ? `${object.kind} ${namespacedName(object)}` : '';
  const colour = line.type === 'decision' ? COLOURS.get(verdict) : undefined;
  const what = colour
    ? `${user} ${operation.toLowerCase()} ${subject}${line.dryRun ? ' (dry run)' : ''}`
    : `${action} ${subject}: ${msg}`;
  return render({
    label: [`${time}  `, colour ? tint(colour, verdict.padEnd(12)) : '  then      '],
    text: [what + detailsOf(line)],
  });
}

function printEntries({ entries }: Timeline, separator: string): void {
  for (let start = 0; start < entries.length; start += LINES_PER_WRITE) {
    const chunk = entries.slice(start, start + LINES_PER_WRITE).map(({ text }) => text);
    write(`${chunk.join(`${separator}\n`)}${start + LINES_PER_WRITE < entries.length ? separator : ''}\n`);
  }
}

export async function run(files: string[], options: AuditOptions): Promise<Answer> {
  const asJson = (value: object) => printable(JSON.stringify(value));
  const timeline = new Timeline(options, options.output === 'json' ? asJson : showLine);
  for (const path of files) {
    progress(`Reading ${displayName(path)}`);
    await readLines(displayName(path), readBytes(path), (line) => timeline.addLogLine(line));
  }
  const cluster = files.length === 0 && (await (await import('./connect.ts')).connect(options));
  const gaps = cluster ? await readClusterLog(cluster, timeline) : [];

  const { entries, from, to, lines, skipped, history, tooShort } = timeline;
  if (lines === 0 && skipped > 0 && !history) {
    throw new Error("this is not pullguard's log, which has one JSON object a line");
  }
  entries.sort((a, b) => a.at - b.at);
  const period = lines > 0 ? { from: new Date(from).toISOString(), to: new Date(to).toISOString() } : null;

  if (options.output === 'json') {
    const head = {
      period,
      historySince: history?.since ?? null,
      tooShortForSince: tooShort,
      skippedLines: skipped,
      notRead: gaps,
    };
    write(`${asJson(head).slice(0, -1)},"entries":[\n`);
    printEntries(timeline, ',');
    write(']}\n');
    return 'yes';
  }
  const notes = [
    period ? `The log covers ${period.from} to ${period.to}.` : 'The log is empty.',
    history && `The history of stored changes and overrides goes back to ${history.since}.`,
    tooShort.length > 0 &&
      `--since reaches further back than the ${tooShort.join(' and the ')}, so earlier events may be missing.`,
    skipped > 0 && `Skipped ${plural(skipped, 'line')} of something else.`,
    ...gaps.map((gap) => `Could not read ${gap}.`),
  ];
  print(notes.filter((note) => typeof note === 'string'));
  printEntries(timeline, '');
  if ((period ?? history) && entries.length === 0) print(['Nothing matches.']);
  return 'yes';
}
