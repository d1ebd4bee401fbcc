/** Whether anything in the cluster still has the credentials that the source has retired. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import {
  authFileOf,
  entriesOf,
  sameCredential,
  Unparseable,
  type Entries,
} from '../../core/credentials/auth-file.ts';
import { orNothing, Unreadable } from '../../core/fact.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { plural, someOf } from '../../core/text.ts';
import { requireSource, type CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readSections, titledRows, type Titled } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import type { MachineReport } from '../machines/machines.ts';
import { questionAbout } from '../machines/question.ts';
import { withMachineCount } from '../machines/rows.ts';
import type { Searched } from '../search/every-object.ts';
import { compareWithSource, keysOf, type OldCredential } from '../search/old-credentials.ts';
import { imageServiceTrace } from './bare-metal.ts';
import { findObjects } from './find.ts';
import { machinesOf, type Holder, type TraceContext } from './holder.ts';
import { Ignores, type Ignore } from './ignore.ts';
import { machineGroupsTrace, machinePoolsTrace, machinesTrace, nodesTrace } from './machines.ts';
import { objectsTrace, secretsTrace } from './objects.ts';
import { whoWrote } from './revert.ts';

const SECTIONS = [
  secretsTrace,
  objectsTrace,
  nodesTrace,
  imageServiceTrace,
  machinesTrace,
  machinePoolsTrace,
  machineGroupsTrace,
];

export interface TraceRequest extends Pick<TraceContext, 'suspects' | 'onProgress'> {
  /** The old auth file. */
  readonly old: Entries;
  readonly ignore?: readonly Ignore[];
  /** What was retired when the command began, and so has to be still. */
  readonly expected?: readonly OldCredential[];
}

export interface Trace {
  /** The credentials of the old file that the source has replaced or dropped, and the keys of those that it still has. */
  readonly retired: readonly OldCredential[];
  readonly current: readonly string[];
  /** Who has put a retired credential back into the source. */
  readonly reverted?: string;
  readonly sections: readonly { readonly title: string; readonly rows: readonly Holder[] }[];
  readonly machines?: MachineReport;
  readonly searched?: Searched;
  /** What `--ignore` kept out of the answer, as it was given. */
  readonly ignored: readonly string[];
}

async function readStored(source: Ref, facts: Facts): Promise<Secret> {
  const secret = await facts.get(secrets, source);
  if (!secret || authFileOf(secret) instanceof Unparseable) {
    const why = secret ? 'cannot be parsed' : 'does not exist';
    throw new Unreadable(
      `secret ${namespacedName(source)} ${why}, so there is no telling what it has replaced`,
    );
  }
  return secret;
}

export async function traceCredentials(context: CommandContext, request: TraceRequest): Promise<Trace> {
  const { old, ignore = [], suspects, onProgress } = request;
  const source = requireSource(context);
  const facts = context.api.live();
  const secret = await readStored(source, facts);
  const { retired, current } = compareWithSource(old, entriesOf(secret));
  const expected = request.expected ?? retired;
  const revertIn = async (stored: Secret): Promise<Trace | undefined> => {
    const now = compareWithSource(old, entriesOf(stored));
    const back = expected.filter(
      ({ key, login }) => !now.retired.some((each) => each.key === key && sameCredential(each.login, login)),
    );
    return back.length > 0
      ? {
          retired: back,
          current: now.current,
          reverted: await whoWrote(stored, context),
          sections: [],
          ignored: [],
        }
      : undefined;
  };
  const early = await revertIn(secret);
  if (early) return early;
  if (retired.length === 0) return { retired, current, sections: [], ignored: [] };

  const ignores = new Ignores(ignore);
  const question = { ...questionAbout(secret, retired), accepts: ignores.accepts };
  const search = { ...context, facts, source, retired, question, ignores, suspects, onProgress };
  const sections = (await readSections(SECTIONS, search)).map(({ title, rows }) => ({
    title,
    rows: rows.map((row) => ({ kind: title, credentials: [], ...row })),
  }));
  const machines = await orNothing(machinesOf(search));
  const searched = (await orNothing(findObjects(search)))?.searched;
  const ignored = [...ignores.used].map(({ text }) => text);
  // A search takes long enough for a controller to undo the rotation.
  const late = await revertIn(await readStored(source, context.api.live()));
  return late ?? { retired, current, sections, machines, searched, ignored };
}

export const holdersIn = ({ sections }: Trace, health: Health): Holder[] =>
  sections.flatMap(({ rows }) => rows).filter((holder) => holder.health === health);

export function concludeTrace({
  retired,
  reverted,
  sections,
  machines,
  searched,
  ignored,
}: Trace): Conclusion {
  const keys = (names: readonly string[]) => someOf([...new Set(names)], 5);
  if (reverted) {
    return {
      answer: 'no',
      reason: `Do not revoke the old credential for ${keys(keysOf(retired))}: it is in use again. ${reverted}.`,
    };
  }
  if (retired.length === 0) {
    return { answer: 'no', reason: 'Nothing to revoke: the source still has every credential in the file.' };
  }
  const describe = ({ title, name, detail = '' }: Titled) => `${title}: ${name} (${detail})`;
  const { answer, reason } = conclude(titledRows(sections), {
    no(holders) {
      const held = keys(holders.flatMap(({ credentials = [] }) => credentials));
      return `Do not revoke yet: the old credential for ${held} is still in ${plural(holders.length, 'place')}.`;
    },
    cannotTell: (unseen) => `Cannot tell whether it is safe to revoke. ${someOf(unseen.map(describe), 1)}.`,
    yes: `It is safe to revoke the old credential for ${keys(keysOf(retired))}.`,
  });
  const scope = [
    ignored.length > 0 && `That is without ${someOf(ignored, 10)}, which you chose to ignore.`,
    searched && `Searched ${plural(searched.objects, 'object')} of ${plural(searched.kinds, 'kind')}.`,
  ];
  return withMachineCount({ answer, reason: [reason, ...scope].filter(Boolean).join(' ') }, machines);
}
