/** Merges the replicas' logs and the stored history, and keeps the lines that are asked for. docs/audit.md has their format. */
import { Type, type Static } from '@sinclair/typebox';
import { namespacedName } from '../../core/names.ts';
import { ajv } from '../../core/validation.ts';
import type { Verdict } from '../../core/verdict.ts';
import type { History, HistoryEntry } from '../history/history.ts';

const text = Type.String();
const names = Type.Array(text);
const AuditLine = Type.Object({
  time: text,
  ...Type.Partial(
    Type.Object({
      type: text,
      object: Type.Object({ kind: text, namespace: Type.Optional(text), name: text }),
      user: text,
      operation: text,
      dryRun: Type.Boolean(),
      verdict: text,
      codes: names,
      override: text,
      reason: text,
      replaces: text,
      proven: Type.Boolean(),
      boots: text,
      revision: text,
      registries: Type.Record(text, names),
      dependents: Type.Record(text, names),
      action: text,
      msg: text,
    }),
  ).properties,
});
export type AuditLine = Static<typeof AuditLine>;

const isLine = ajv.compile<AuditLine>(AuditLine);

/** Whatever precedes the JSON is skipped, such as the prefixes of `oc logs --prefix --timestamps`. */
export function parseLine(raw: string): AuditLine | undefined {
  const json = raw.slice(Math.max(0, raw.indexOf('{'))).trimEnd();
  if (!json.startsWith('{') || !json.endsWith('}')) return undefined;
  try {
    const line: unknown = JSON.parse(json);
    return isLine(line) ? line : undefined;
  } catch {
    return undefined;
  }
}

export interface Filter {
  readonly since?: number;
  readonly until?: number;
  readonly user?: string;
  readonly object?: string;
  readonly verdict?: Verdict;
}

/** A replica logs a deletion and adds it to the history within this time. The two have no revision in common. */
const SAME_DELETION_MS = 5000;

function isObject({ object }: AuditLine, wanted: string): boolean {
  if (!object) return false;
  const { kind, name } = object;
  return [name, namespacedName(object), kind, `${kind}/${name}`, `${kind}/${namespacedName(object)}`].some(
    (form) => form.toLowerCase() === wanted,
  );
}

/** Of the actions, only those in the history have an override, and they stand for an overridden write. */
const verdictOf = ({ verdict, override }: AuditLine) =>
  verdict ?? (override === undefined ? undefined : 'overridden');

export class Timeline {
  /** Only what will be printed is kept, so that a million lines fit in memory. */
  readonly entries: { at: number; text: string }[] = [];
  /** The period of the logs. */
  from = Infinity;
  to = -Infinity;
  lines = 0;
  skipped = 0;
  history?: History;
  readonly #sourceChanges = new Set<string>();

  constructor(
    private readonly filter: Filter,
    private readonly show: (line: AuditLine) => string,
  ) {}

  /** Call it before the logs are read: the history's line for a change says more than a replica's. */
  addHistory(history: History): void {
    this.history = history;
    for (const entry of history.entries) {
      if (entry.action === 'source-stored') {
        this.#sourceChanges.add(`${entry.action} ${entry.revision ?? ''}`);
      }
      this.#keepIfWanted({ ...entry, id: undefined } as AuditLine, Date.parse(entry.time));
    }
  }

  addLogLine(raw: string): void {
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
    if (!this.#isRepeat(line, at)) this.#keepIfWanted(line, at);
  }

  /** The sources that start later than `since`, so that silence before then proves nothing. */
  get tooShort(): string[] {
    const { since = Infinity } = this.filter;
    const starts = { log: this.from, history: Date.parse(this.history?.since ?? '') };
    return Object.entries(starts).flatMap(([source, start]) => (since < start ? source : []));
  }

  /** Every replica logs each change of the source, and the history has it too. */
  #isRepeat({ action, revision, replaces }: AuditLine, at: number): boolean {
    if (action !== 'source-stored' && action !== 'source-deleted') return false;
    const isSameDeletion = (entry: HistoryEntry) =>
      entry.action === 'source-deleted' && Math.abs(Date.parse(entry.time) - at) < SAME_DELETION_MS;
    if (action === 'source-deleted' && this.history?.entries.some(isSameDeletion)) return true;
    const version = revision ?? replaces;
    if (version === undefined) return false;
    const change = `${action} ${version}`;
    if (this.#sourceChanges.has(change)) return true;
    this.#sourceChanges.add(change);
    return false;
  }

  #keepIfWanted(line: AuditLine, at: number): void {
    const { since = at, until = at, user = line.user, verdict = verdictOf(line), object } = this.filter;
    if (line.type !== 'decision' && line.type !== 'action') return;
    if (at < since || at > until || user !== line.user || verdict !== verdictOf(line)) return;
    if (object !== undefined && !isObject(line, object.toLowerCase())) return;
    this.entries.push({ at, text: this.show(line) });
  }
}
