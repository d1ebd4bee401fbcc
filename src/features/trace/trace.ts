/** Whether anything in the cluster still has the credentials that the source has retired. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import { authFileOf, Unparseable, type Entries } from '../../core/credentials/auth-file.ts';
import { orNothing, Unreadable } from '../../core/fact.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import { plural, someOf } from '../../core/text.ts';
import { requireSource, type CommandContext } from '../../runtime/command.ts';
import { readSections, titledRows, type Titled } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import type { MachineReport } from '../machines/machines.ts';
import { questionAbout } from '../machines/question.ts';
import { withMachineCount } from '../machines/rows.ts';
import { compareWithSource, keysOf } from '../search/old-credentials.ts';
import { imageServiceTrace } from './bare-metal.ts';
import { machinesOf, type Holder } from './holder.ts';
import { layeredMergeTrace } from './layered.ts';
import { machinePoolsTrace, machinesTrace, nodesTrace } from './machines.ts';
import { secretsTrace } from './secrets.ts';

const SECTIONS = [
  secretsTrace,
  nodesTrace,
  layeredMergeTrace,
  imageServiceTrace,
  machinesTrace,
  machinePoolsTrace,
];

export interface Trace {
  /** The keys of the old file whose credentials the source has replaced or dropped, and those that it still has. */
  readonly retired: readonly string[];
  readonly current: readonly string[];
  readonly sections: readonly { readonly title: string; readonly rows: readonly Holder[] }[];
  readonly machines?: MachineReport;
}

/** Given suspects, it reads only those secrets. */
export async function traceCredentials(
  old: Entries,
  context: CommandContext,
  suspects?: readonly Ref[],
): Promise<Trace> {
  const [source, facts] = [requireSource(context), context.api.live()];
  const secret = await facts.get(secrets, source);
  const file = secret && authFileOf(secret);
  if (!file || file instanceof Unparseable) {
    const why = file ? 'cannot be parsed' : 'does not exist';
    throw new Unreadable(
      `secret ${namespacedName(source)} ${why}, so there is no telling what it has replaced`,
    );
  }
  const { retired, current } = compareWithSource(old, file.entries);
  const search = { ...context, facts, source, retired, suspects, question: questionAbout(secret, retired) };
  const sections = (retired.length > 0 ? await readSections(SECTIONS, search) : []).map(
    ({ title, rows }) => ({
      title,
      rows: rows.map((row) => ({ kind: title, credentials: [], ...row })),
    }),
  );
  const machines = retired.length > 0 ? await orNothing(machinesOf(search)) : undefined;
  return { retired: keysOf(retired), current, sections, machines };
}

export const holdersIn = ({ sections }: Trace, health: Health): Holder[] =>
  sections.flatMap(({ rows }) => rows).filter((holder) => holder.health === health);

export function concludeTrace({ retired, sections, machines }: Trace): Conclusion {
  if (retired.length === 0) {
    return { answer: 'no', reason: 'Nothing to revoke: the source still has every credential in the file.' };
  }
  const keys = (names: readonly string[]) => someOf([...new Set(names)], 5);
  const describe = ({ title, name, detail = '' }: Titled) => `${title}: ${name} (${detail})`;
  const conclusion = conclude(titledRows(sections), {
    no(holders) {
      const held = keys(holders.flatMap(({ credentials = [] }) => credentials));
      return `Do not revoke yet: the old credential for ${held} is still in ${plural(holders.length, 'place')}.`;
    },
    cannotTell: (unseen) => `Cannot tell whether it is safe to revoke. ${someOf(unseen.map(describe), 1)}.`,
    yes: `It is safe to revoke the old credential for ${keys(retired)}.`,
  });
  return withMachineCount(conclusion, machines);
}
