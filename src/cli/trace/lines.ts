/** A trace as lines, and as JSON. */
import { groupBy } from '../../core/group-by.ts';
import type { Ref } from '../../core/names.ts';
import { someOf } from '../../core/text.ts';
import { machinesJson } from '../../features/machines/rows.ts';
import { keysOf } from '../../features/search/old-credentials.ts';
import type { Holder } from '../../features/trace/holder.ts';
import { concludeTrace, holdersIn, type Trace } from '../../features/trace/trace.ts';
import type { Row } from '../../runtime/report.ts';
import { flagsFor, type ConnectOptions } from '../connect.ts';
import { fixLine, sectionLines } from '../rows.ts';
import type { Line, OutputChoice } from '../terminal.ts';

export interface TraceOptions extends ConnectOptions, OutputChoice {
  readonly wait?: boolean;
  readonly waitTimeout?: number;
  readonly ignore?: readonly string[];
  readonly secret?: Ref;
  readonly registryCa?: string;
}

const OUTSIDE = 'pullguard sees only this cluster, and not what a running process has already read.';
const MOST_HOLDERS = 20;

/** The command that swaps the credential in the hand-made secrets. It asks before it writes. */
export function copiesCommand(
  trace: Trace,
  oldFile: string | undefined,
  options: TraceOptions,
): string | undefined {
  const namespaces = new Set(holdersIn(trace, 'failing').flatMap(({ copiesIn }) => copiesIn ?? []));
  if (namespaces.size === 0 || oldFile === undefined) return undefined;
  const replacing = oldFile === '-' ? 'OLD-FILE' : oldFile;
  return `pullguard rotate${flagsFor(options, { 'registry-ca': options.registryCa, replacing, 'copies-in': [...namespaces] })}`;
}

export function traceJson(trace: Trace, replaceCopies?: string): object {
  const conclusion = concludeTrace(trace);
  const { current, reverted, searched, ignored } = trace;
  const [holders, notes, notChecked] = (['failing', 'note', 'unknown'] as const).map((health) =>
    holdersIn(trace, health).map((holder) => ({ ...holder, suspect: undefined, copiesIn: undefined })),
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
    replaceCopies,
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

export const TRUST =
  'To swap it in the hand-made secrets, take out any namespace that you do not trust, since a thief may have made one, and run: ';

export function traceLines(
  { retired, current, reverted, sections, isFromFile }: Trace,
  replaceCopies?: string,
): Line[] {
  const replaced = reverted ? [] : keysOf(retired);
  const several = replaced.length > 1 || (replaced.length === 0 && current.length > 1);
  const withKeys = ({ credentials = [], detail, ...row }: Holder): Row => {
    const keys = several && credentials.length > 0 && `for ${someOf(credentials, 3)}`;
    return { ...row, detail: [keys, detail].filter(Boolean).join('; ') };
  };
  const detail = 'still in use, so do not revoke it';
  const inFile = [
    ...replaced.map((name): Row => ({ health: 'note', state: 'replaced', name })),
    ...current.map((name): Row => ({ health: 'ok', state: 'current', name, detail })),
  ];
  return [
    ...sectionLines('In the file', isFromFile ? inFile : [], Infinity),
    ...sections.flatMap(({ title, rows }) => sectionLines(title, briefly(rows).map(withKeys), MOST_HOLDERS)),
    ...(replaceCopies ? [fixLine('', TRUST + replaceCopies)] : []),
    '',
    OUTSIDE,
  ];
}
