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
import { sourceOf } from '../../core/values/settings.ts';
import { requireSource, type CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readSections, titledRows, type Titled } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import type { MachineReport } from '../machines/machines.ts';
import { questionAbout } from '../machines/question.ts';
import { withMachineCount } from '../machines/rows.ts';
import type { Searched } from '../search/every-object.ts';
import {
  compareWithSource,
  credentialsIn,
  heldIn,
  keysOf,
  withLookalikes,
  type OldCredential,
} from '../search/old-credentials.ts';
import { imageServiceTrace } from './bare-metal.ts';
import { findObjects } from './find.ts';
import { machinesOf, type Holder, type TraceContext } from './holder.ts';
import { Ignores, type Ignore } from './ignore.ts';
import { machineGroupsTrace, machinePoolsTrace, machinesTrace, nodesTrace } from './machines.ts';
import { objectsTrace, secretsTrace } from './objects.ts';
import { restartsTrace } from './restarts.ts';
import { whoWrote } from './revert.ts';

const SECTIONS = [
  secretsTrace,
  objectsTrace,
  restartsTrace,
  nodesTrace,
  imageServiceTrace,
  machinesTrace,
  machinePoolsTrace,
  machineGroupsTrace,
];

export interface TraceRequest extends Pick<TraceContext, 'suspects' | 'onProgress'> {
  /** The old auth file, or else credentials that are sought whatever any secret has. */
  readonly old: Entries | readonly OldCredential[];
  /** The secret in which they are rotated, if not the source. */
  readonly secret?: Ref;
  readonly ignore?: readonly Ignore[];
  /** What was retired when the command began, and so has to be still. */
  readonly expected?: readonly OldCredential[];
}

export interface Trace {
  /** The name of the secret in which they are rotated. */
  readonly subject?: string;
  readonly isFromFile: boolean;
  /** The credentials of the old file that it has replaced or dropped, and the keys of those that it still has. With none replaced, those are traced. */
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

const isFile = (old: TraceRequest['old']): old is Entries => !Array.isArray(old);

interface Sought {
  /** The subject, as it is stored. */
  readonly secret?: Secret;
  readonly retired: readonly OldCredential[];
  readonly current: readonly string[];
  readonly sought: readonly OldCredential[];
  readonly isReplaced: boolean;
}

function soughtInFile(old: Entries, secret: Secret): Sought {
  const { retired, current } = compareWithSource(old, entriesOf(secret));
  const isReplaced = retired.length > 0;
  return { secret, retired, current, isReplaced, sought: isReplaced ? retired : credentialsIn(old) };
}

function soughtAsGiven(given: readonly OldCredential[], secret: Secret | undefined): Sought {
  const stored = entriesOf(secret);
  const retired = given.map((each) => withLookalikes(each, stored));
  const isReplaced = stored.values().every((entry) => heldIn(entry, retired).length === 0);
  return { secret, retired, current: [], isReplaced, sought: retired };
}

/** The trace to give in place of any other, if the secret has some of `expected` again. */
async function revertIn(
  secret: Secret,
  old: Entries,
  expected: readonly OldCredential[],
  context: CommandContext,
): Promise<Trace | undefined> {
  const { retired, current } = compareWithSource(old, entriesOf(secret));
  const back = expected.filter(
    ({ key, login }) => !retired.some((each) => each.key === key && sameCredential(each.login, login)),
  );
  if (back.length === 0) return undefined;
  return {
    isFromFile: true,
    retired: back,
    current,
    reverted: await whoWrote(secret, context),
    sections: [],
    ignored: [],
  };
}

/** Before the rotation no machine is on its way to anything, so there is nothing to wait for or to mend. */
const beforeRotation = (holder: Holder): Holder =>
  holder.health === 'failing' && !holder.suspect ? { ...holder, state: 'has it', fix: undefined } : holder;

export async function traceCredentials(context: CommandContext, request: TraceRequest): Promise<Trace> {
  const { old, ignore = [], suspects, onProgress } = request;
  const source = context.isSourceUnknown ? undefined : sourceOf(context.settings);
  const subject = request.secret ?? (isFile(old) ? requireSource(context) : source);
  const facts = context.api.live();
  const readSubject = () => readStored(subject ?? requireSource(context), context.api.live());
  const { secret, retired, current, sought, isReplaced } = isFile(old)
    ? soughtInFile(old, await readSubject())
    : soughtAsGiven(old, subject && (await facts.get(secrets, subject)));
  const expected = request.expected ?? retired;
  const early = secret && isFile(old) && (await revertIn(secret, old, expected, context));
  if (early) return early;

  const ignores = new Ignores(ignore);
  const question = { ...questionAbout(secret, sought), accepts: ignores.accepts };
  const search = {
    ...context,
    facts,
    source,
    subject,
    retired: sought,
    isReplaced,
    question,
    ignores,
    suspects,
    onProgress,
  };
  const sections = (await readSections(SECTIONS, search)).map(({ title, rows }) => ({
    title,
    rows: rows.map((row) => ({ kind: title, credentials: [], ...(isReplaced ? row : beforeRotation(row)) })),
  }));
  const machines = await orNothing(machinesOf(search));
  const searched = (await orNothing(findObjects(search)))?.searched;
  const ignored = [...ignores.used].map(({ text }) => text);
  // A search takes long enough for a controller to undo the rotation.
  const late = isFile(old) ? await revertIn(await readSubject(), old, expected, context) : undefined;
  const name = subject && namespacedName(subject);
  return (
    late ?? {
      subject: name,
      isFromFile: isFile(old),
      retired,
      current,
      sections,
      machines,
      searched,
      ignored,
    }
  );
}

export const holdersIn = ({ sections }: Trace, health: Health): Holder[] =>
  sections.flatMap(({ rows }) => rows).filter((holder) => holder.health === health);

export function concludeTrace({
  subject = '',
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
  const describe = ({ title, name, detail = '' }: Titled) => `${title}: ${name} (${detail})`;
  const { answer, reason } = conclude(titledRows(sections), {
    no(holders) {
      const held = keys(holders.flatMap(({ credentials = [] }) => credentials));
      const places = plural(holders.length, 'place');
      return retired.length > 0
        ? `Do not revoke yet: the old credential for ${held} is still in ${places}.`
        : `Nothing to revoke yet: secret ${subject} still has every credential in the file. They are in ${places}.`;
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
