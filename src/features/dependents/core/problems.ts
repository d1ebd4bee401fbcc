/** What can be wrong with a copy, and the commands that mend it. */
import { finding, type Finding } from '../../../core/findings.ts';
import { groupBy } from '../../../core/group-by.ts';
import { namespacedName, type Ref } from '../../../core/names.ts';
import { sh } from '../../../core/text.ts';
import { clientFor, type Settings } from '../../../core/values/settings.ts';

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
  readonly trouble: Trouble;
  readonly detail?: string;
}

export type CopyProblem = Problem & { readonly copy: Ref };

export const describeProblem = ({ trouble, detail }: Problem): string =>
  TROUBLES[trouble] + (detail ? ` (${detail})` : '');

const LINE_LENGTH = 110;
const MOST_LINES = 24;

interface Line {
  readonly trouble: Trouble;
  text: string;
  count: number;
}

/** Takes problems that have the same description. */
function pack(group: readonly CopyProblem[]): Line[] {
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
export function problemFindings(problems: readonly CopyProblem[]): Finding[] {
  // Small groups first: one immutable secret must not be crowded out by a thousand late ones.
  const lines = [...groupBy(problems, describeProblem).values()]
    .sort((a, b) => a.length - b.length)
    .flatMap(pack);
  const rest = lines.splice(MOST_LINES);
  const count = rest.reduce((sum, line) => sum + line.count, 0);
  if (rest[0]) lines.push({ ...rest[0], text: `and ${count} more; the audit log names them all` });
  return lines.map(({ trouble, text }) => finding(`dependent-${trouble}`, text));
}

const clientIn = (settings: Settings, namespace: string) => sh`${clientFor(settings)} -n ${namespace}`;

/** The links go first, so that none is left to a deleted secret. */
export function deleteCopy(
  settings: Settings,
  { namespace, name }: Ref,
  accounts: readonly string[],
): string {
  const client = clientIn(settings, namespace);
  const withoutLink = `del(.imagePullSecrets[]? | select(.name == "${name}"))`;
  const unlink = (account: string) =>
    `${client} ${sh`get serviceaccount ${account} -o json | jq ${withoutLink}`} | ${client} replace -f -`;
  return [...accounts.map(unlink), `${client} ${sh`delete secret ${name}`}`].join(' && ');
}

export const createAccount = (settings: Settings, { namespace, name }: Ref): string =>
  `${clientIn(settings, namespace)} ${sh`create serviceaccount ${name}`}`;

export const ROLE_LOST =
  'pullguard has lost its Role in this namespace, as happens when a namespace is recreated';
