import { plural, printable } from '../../core/text.ts';
import type { ClusterChoice } from '../../kubernetes/kubeconfig.ts';
import type { Answer } from '../exit.ts';
import { printLines, withProgress, type OutputChoice } from '../terminal.ts';
import { showLine, type Line } from './line.ts';
import { readCluster, readLogFiles } from './sources.ts';
import { Timeline, type Filter } from './timeline.ts';

export interface AuditOptions extends ClusterChoice, OutputChoice, Filter {
  readonly namespace?: string;
}

const LINES_PER_WRITE = 5000;

function printEntries({ entries }: Timeline, separator: string): void {
  for (let start = 0; start < entries.length; start += LINES_PER_WRITE) {
    const chunk = entries.slice(start, start + LINES_PER_WRITE).map(({ text }) => text);
    printLines([chunk.join(`${separator}\n`) + (start + LINES_PER_WRITE < entries.length ? separator : '')]);
  }
}

/** The sources that start later than `--since`, so that silence before then proves nothing. */
function startingAfter({ from, history }: Timeline, since: number | undefined): ('log' | 'history')[] {
  if (since === undefined) return [];
  return [
    ...(since < from ? (['log'] as const) : []),
    ...(history && since < Date.parse(history.since) ? (['history'] as const) : []),
  ];
}

export async function audit(files: readonly string[], options: AuditOptions): Promise<Answer> {
  const asJson = (line: Line) => printable(JSON.stringify(line));
  const timeline = new Timeline(options, options.output === 'json' ? asJson : showLine);
  const gaps = await withProgress(async (report) => {
    const onLine = (raw: string) => {
      if (timeline.lines % 10_000 === 0) report(`Read ${timeline.lines} lines`);
      timeline.addLogLine(raw);
    };
    return files.length > 0
      ? readLogFiles(files, onLine).then(() => [])
      : readCluster(options, (history) => timeline.addHistory(history), onLine);
  });
  const { entries, from, to, lines, skipped, history } = timeline;
  if (lines === 0 && skipped > 0 && !history) {
    throw new Error("this is not pullguard's log, which has one JSON object a line");
  }
  entries.sort((a, b) => a.at - b.at);
  const period = lines > 0 ? { from: new Date(from).toISOString(), to: new Date(to).toISOString() } : null;
  const tooShort = startingAfter(timeline, options.since);

  if (options.output === 'json') {
    const head = {
      period,
      historySince: history?.since ?? null,
      tooShortForSince: tooShort,
      skippedLines: skipped,
      notRead: gaps,
    };
    printLines([`${printable(JSON.stringify(head)).slice(0, -1)},"entries":[`]);
    printEntries(timeline, ',');
    printLines([']}']);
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
  printLines(notes.flatMap((note) => (note ? printable(note) : [])));
  printEntries(timeline, '');
  if ((period ?? history) && entries.length === 0) printLines(['Nothing matches.']);
  return 'yes';
}
