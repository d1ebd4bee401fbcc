/** How a feature takes part in the report of `status` or `trace`. */
import type { Health } from '../core/answer.ts';
import { tryRead, Unreadable } from '../core/fact.ts';
import { denies, isUndecided, type Finding } from '../core/findings.ts';
import type { CommandContext } from './command.ts';

export interface Row {
  readonly health: Health;
  /** A word or two, such as `fresh`. */
  readonly state: string;
  readonly name: string;
  readonly detail?: string;
  readonly findings?: readonly Finding[];
  /** A command, or advice. */
  readonly fix?: string;
}

interface SectionResult<R extends Row = Row> {
  readonly rows: readonly R[];
  /** The section's fields in `-o json`. */
  readonly json?: Readonly<Record<string, unknown>>;
  /** What installing with these values would do. */
  readonly wouldChange?: readonly string[];
}

/** A section runs the reconciler's own plan, and carries none of it out. */
export interface Section<Context = CommandContext, R extends Row = Row> {
  readonly title: string;
  read(context: Context): Promise<SectionResult<R>>;
}

export const unknownRow = (name: string, detail?: string): Row => ({
  health: 'unknown',
  state: 'unknown',
  name,
  detail,
});

/** A section whose read throws is unknown. */
export const readSections = <Context, R extends Row>(
  sections: readonly Section<Context, R>[],
  context: Context,
): Promise<(SectionResult<R | Row> & { title: string })[]> =>
  Promise.all(
    sections.map(async (section) => {
      const result = await tryRead(section.read(context));
      const known =
        result instanceof Unreadable ? { rows: [unknownRow('could not be read', result.message)] } : result;
      return { title: section.title, ...known };
    }),
  );

export type Titled<R extends Row = Row> = R & { readonly title: string };

/** Every row, each with its section's title. */
export const titledRows = <R extends Row>(
  sections: readonly { readonly title: string; readonly rows: readonly R[] }[],
): Titled<R>[] => sections.flatMap(({ title, rows }) => rows.map((row) => ({ ...row, title })));

/** For a row whose findings say how it is. */
export function healthOf(findings: readonly Finding[]): Pick<Row, 'health' | 'state' | 'findings'> {
  if (findings.some(denies)) return { health: 'failing', state: 'failing', findings };
  if (findings.some(isUndecided)) return { health: 'unknown', state: 'unknown', findings };
  return findings.length > 0
    ? { health: 'note', state: 'warning', findings }
    : { health: 'ok', state: 'ok', findings };
}
