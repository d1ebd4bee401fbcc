import { finding, type Finding } from '../../../core/findings.ts';
import { groupBy } from '../../../core/group-by.ts';
import { namespacedName, type Ref } from '../../../core/names.ts';

/** Each has the finding code `dependent-<trouble>`. */
const TROUBLES = {
  pending: 'not written in time, will follow',
  failed: 'could not be written, will be retried',
  foreign: 'not created by pullguard (set adopt to take over)',
  'wrong-type': 'of the wrong type (delete to have it recreated)',
  immutable: 'immutable (delete to have it recreated)',
  contested: 'another controller keeps changing it',
  incomplete: 'incomplete',
  held: 'keeps its last content',
  'too-wide': 'holds more than the values allow',
};

type Trouble = keyof typeof TROUBLES;

export interface Problem {
  readonly copy: Ref;
  readonly trouble: Trouble;
  readonly detail?: string;
}

export const describeProblem = ({ trouble, detail }: Omit<Problem, 'copy'>): string =>
  TROUBLES[trouble] + (detail ? ` (${detail})` : '');

const LINE_LENGTH = 110;
const MOST_LINES = 24;

interface Line {
  readonly trouble: Trouble;
  text: string;
  count: number;
}

/** Takes problems that have the same description. */
function pack(group: readonly Problem[]): Line[] {
  const lines: Line[] = [];
  for (const problem of group) {
    const [line, name] = [lines.at(-1), namespacedName(problem.copy)];
    if (line && line.text.length + name.length < LINE_LENGTH) {
      line.text += `, ${name}`;
      line.count++;
    } else {
      lines.push({ trouble: problem.trouble, text: `${describeProblem(problem)}: ${name}`, count: 1 });
    }
  }
  return lines;
}

/** Names as many copies as an API response has room for; the audit line names them all. */
export function problemFindings(problems: readonly Problem[]): Finding[] {
  // Small groups first: one immutable secret must not be crowded out by a thousand late ones.
  const lines = [...groupBy(problems, describeProblem).values()]
    .sort((a, b) => a.length - b.length)
    .flatMap(pack);
  const rest = lines.splice(MOST_LINES);
  const count = rest.reduce((sum, line) => sum + line.count, 0);
  if (rest[0]) lines.push({ ...rest[0], text: `and ${count} more; the audit log names them all` });
  return lines.map(({ trouble, text }) => finding(`dependent-${trouble}`, text));
}
