/** Runs the sections, and draws the one answer from their rows. */
import { Unreadable } from '../../core/fact.ts';
import { denies, isUndecided } from '../../core/findings.ts';
import { groupBy } from '../../core/group-by.ts';
import { someOf } from '../../core/text.ts';
import { tryRead } from '../../runtime/facts.ts';
import type { Health, StatusContext, StatusResult, StatusSection } from '../../runtime/status.ts';
import type { Answer } from '../exit.ts';

export interface SectionReport extends StatusResult {
  readonly key: string;
  readonly title: string;
}

export interface Conclusion {
  readonly answer: Answer;
  readonly reason: string;
}

async function readSection(section: StatusSection, context: StatusContext): Promise<SectionReport> {
  const { key, title } = section;
  const result = await tryRead(section.read(context));
  if (!(result instanceof Unreadable)) return { key, title, ...result };
  return {
    key,
    title,
    rows: [{ health: 'unknown', state: 'unknown', name: 'could not be read', detail: result.message }],
  };
}

export async function readSections(
  sections: readonly StatusSection[],
  context: StatusContext,
): Promise<SectionReport[]> {
  const reports = await Promise.all(sections.map((section) => readSection(section, context)));
  return [...groupBy(reports, ({ key }) => key).values()].map((parts) => ({
    ...parts[0],
    rows: parts.flatMap(({ rows }) => rows),
    json: parts.length > 1 ? parts.flatMap(({ json }) => json ?? []) : parts[0].json,
    wouldChange: parts.flatMap(({ wouldChange = [] }) => wouldChange),
  }));
}

/** One line for each row that is in this health. */
export const reasonsFor = (sections: readonly SectionReport[], health: Health): string[] =>
  sections.flatMap(({ title, rows }) =>
    rows
      .filter((row) => row.health === health)
      .map(({ name, state, detail, findings = [] }) => {
        const cause = findings.find(health === 'failing' ? denies : isUndecided)?.message ?? detail;
        return `${title}: ${name} (${[state === health ? '' : state, cause].filter(Boolean).join(': ') || state})`;
      }),
  );

/** A fault that was seen is certain, whatever else could not be read. */
export function conclude(sections: readonly SectionReport[]): Conclusion {
  const [failing, unknown] = [reasonsFor(sections, 'failing'), reasonsFor(sections, 'unknown')];
  if (failing.length > 0) return { answer: 'no', reason: someOf(failing, 1) };
  if (unknown.length > 0) return { answer: 'cannot tell', reason: someOf(unknown, 1) };
  const isOff = sections.some(({ rows }) => rows.some(({ state }) => state === 'off'));
  return {
    answer: 'yes',
    reason: `Everything${isOff ? ' that the values leave switched on' : ''} was read, and no credential is stale or missing`,
  };
}
