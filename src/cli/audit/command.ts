import { namespacedName } from '../../core/names.ts';
import { plural, printable } from '../../core/text.ts';
import type { Verdict } from '../../core/verdict.ts';
import type { ClusterChoice } from '../../kubernetes/connection.ts';
import type { Answer } from '../exit.ts';
import { printLines, withProgress, type OutputChoice } from '../terminal.ts';
import { parseLine, showLine, type Line } from './line.ts';
import { readLogFiles, readPodLogs } from './sources.ts';

export interface AuditOptions extends ClusterChoice, OutputChoice {
  readonly namespace?: string;
  readonly since?: number;
  readonly until?: number;
  readonly user?: string;
  readonly object?: string;
  readonly verdict?: Verdict;
}

const LINES_PER_WRITE = 5000;

function isObject({ object }: Line, wanted: string): boolean {
  if (!object) return false;
  const { kind, name } = object;
  return [name, namespacedName(object), kind, `${kind}/${name}`, `${kind}/${namespacedName(object)}`].some(
    (form) => form.toLowerCase() === wanted,
  );
}

class Timeline {
  /** Only what will be printed is kept, so that a million lines fit in memory. */
  readonly entries: { at: number; text: string }[] = [];
  from = Infinity;
  to = -Infinity;
  lines = 0;
  skipped = 0;
  readonly #storedRevisions = new Set<string>();

  constructor(private readonly options: AuditOptions) {}

  read(raw: string): void {
    if (raw.trim() === '') return;
    const line = parseLine(raw);
    const at = Date.parse(line?.time ?? '');
    if (!line || Number.isNaN(at)) {
      this.skipped++;
      return;
    }
    this.lines++;
    this.from = Math.min(this.from, at);
    this.to = Math.max(this.to, at);
    if (this.#wants(line, at)) {
      this.entries.push({
        at,
        text: this.options.output === 'json' ? printable(JSON.stringify(line)) : showLine(line),
      });
    }
  }

  #wants(line: Line, at: number): boolean {
    const { since = at, until = at, user = line.user, verdict = line.verdict, object } = this.options;
    if (line.type !== 'decision' && line.type !== 'action') return false;
    if (at < since || at > until || user !== line.user || verdict !== line.verdict) return false;
    if (object !== undefined && !isObject(line, object.toLowerCase())) return false;
    // Every replica records what was stored.
    if (line.action !== 'source-stored' || line.revision === undefined) return true;
    return this.#storedRevisions.size < this.#storedRevisions.add(line.revision).size;
  }
}

function printEntries({ entries }: Timeline, separator: string): void {
  for (let start = 0; start < entries.length; start += LINES_PER_WRITE) {
    const chunk = entries.slice(start, start + LINES_PER_WRITE).map(({ text }) => text);
    printLines([chunk.join(`${separator}\n`) + (start + LINES_PER_WRITE < entries.length ? separator : '')]);
  }
}

export async function audit(files: readonly string[], options: AuditOptions): Promise<Answer> {
  const timeline = new Timeline(options);
  const gaps = await withProgress(async (report) => {
    const onLine = (raw: string) => {
      if (timeline.lines % 10_000 === 0) report(`Read ${timeline.lines} lines`);
      timeline.read(raw);
    };
    return files.length > 0 ? readLogFiles(files, onLine).then(() => []) : readPodLogs(options, onLine);
  });
  const { entries, from, to, lines, skipped } = timeline;
  if (lines === 0 && skipped > 0) {
    throw new Error("this is not pullguard's log, which has one JSON object a line");
  }
  entries.sort((a, b) => a.at - b.at);
  const period = lines > 0 ? { from: new Date(from).toISOString(), to: new Date(to).toISOString() } : null;

  if (options.output === 'json') {
    printLines([
      `${JSON.stringify({ period, skippedLines: skipped, notRead: gaps }).slice(0, -1)},"entries":[`,
    ]);
    printEntries(timeline, ',');
    printLines([']}']);
  } else {
    const notes = [
      ...(skipped > 0 ? [`Skipped ${plural(skipped, 'line')} of something else.`] : []),
      ...gaps.map((gap) => printable(`Could not read ${gap}.`)),
    ];
    printLines([period ? `The log covers ${period.from} to ${period.to}.` : 'The log is empty.', ...notes]);
    printEntries(timeline, '');
    if (period && entries.length === 0) printLines(['Nothing matches.']);
  }
  return 'yes';
}
