/** From the options to what would be written, and the plan for it. */
import type { Conclusion } from '../../core/answer.ts';
import { contentOf, dataKeyOf, entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { CopiesBackup } from '../../features/rotation/edits.ts';
import { planRotation, readSubject, type RotationPlan } from '../../features/rotation/rotation.ts';
import { planSuccessors } from '../../features/rotation/successors.ts';
import { compareWithSource } from '../../features/search/old-credentials.ts';
import type { VerifyingContext } from '../../features/verify/verifier.ts';
import { readOldFile } from '../../input/auth-file.ts';
import { connect, connectAnywhere } from '../connect.ts';
import type { TraceOptions } from '../trace/lines.ts';
import { verifierFor, type VerifyOptions } from '../verify.ts';
import { earlierBackup, readCopiesBackup, stateFolder } from './backup.ts';
import { keysGiven, newContent, readNewFile, type ContentOptions, type NewFile } from './content.ts';

export interface RotateOptions extends TraceOptions, ContentOptions, VerifyOptions {
  readonly copiesIn?: readonly string[];
  readonly reason?: string;
  readonly backup?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly force?: boolean;
}

export interface Rotation {
  readonly context: VerifyingContext;
  readonly before: Secret;
  readonly after: Secret;
  /** False if the secret already holds the new content. */
  readonly isChanged: boolean;
  /** What it held, and the file that has that, if there is one yet. Undefined if nothing says. */
  readonly old?: Entries;
  readonly oldFile?: string;
  readonly file: NewFile;
  readonly toRestore?: CopiesBackup;
}

export async function prepare(path: string | undefined, options: RotateOptions): Promise<Rotation> {
  const { replacing, restoreCopies, secret } = options;
  if (replacing && !options.copiesIn) {
    throw new Error('--replacing needs --copies-in, to say in which namespaces');
  }
  const file = await readNewFile(path, options);
  const replaced = replacing === undefined ? undefined : await readOldFile(replacing);
  const toRestore = restoreCopies === undefined ? undefined : await readCopiesBackup(restoreCopies);
  const context = {
    ...(await (secret ? connectAnywhere : connect)(options)),
    verifier: await verifierFor(options),
  };
  const before = await readSubject(context, secret);
  const earlier = await earlierBackup(options.backup, before);
  // What an earlier run has removed is no mistyped key.
  const remove = options.remove?.filter((key) => entriesOf(before).has(key) || !earlier?.has(key));
  const after = {
    ...before,
    data: { ...before.data, [dataKeyOf(before)]: newContent(before, file, { ...options, remove }) },
  };
  const common = { context, before, after, file, toRestore };
  if (contentOf(after) === contentOf(before)) {
    return { ...common, isChanged: false, old: replaced ?? earlier, oldFile: replacing ?? options.backup };
  }
  const name = namespacedName(before.metadata);
  if (replacing) {
    throw new Error(
      `--replacing is for when secret ${name} has been rotated, and this would rotate it; leave it out`,
    );
  }
  if (before.immutable) {
    throw new Error(`secret ${name} is immutable, so it can only be deleted and created again`);
  }
  return { ...common, isChanged: true, old: entriesOf(before) };
}

export async function planOf(
  { context, before, after, isChanged, file }: Rotation,
  old: Entries,
  options: RotateOptions,
): Promise<RotationPlan> {
  const { secret, force } = options;
  if (isChanged) {
    return planRotation(context, before, after, {
      place: file.place,
      given: keysGiven(file, options),
      isNamed: Boolean(secret),
      force,
    });
  }
  return planSuccessors(context, before, options.copiesIn ? old : entriesOf(before), force);
}

/** Why it ends before anything is planned, if it does. */
export function whyNothingToDo(
  { isChanged, old, after, toRestore }: Rotation,
  { wait, copiesIn }: RotateOptions,
): Conclusion | undefined {
  if (!wait && !copiesIn) {
    return isChanged || toRestore
      ? undefined
      : { answer: 'yes', reason: 'Nothing to change: the secret already holds this.' };
  }
  if (!old) {
    const instead = copiesIn ? 'Give that with --replacing' : 'Run "pullguard trace BACKUP --wait"';
    const reason = `The secret already holds this, and --backup names no recent backup of what it replaced. ${instead}. By default, backups are in ${stateFolder()}.`;
    return { answer: 'cannot tell', reason };
  }
  if (compareWithSource(old, entriesOf(after)).retired.length > 0) return undefined;
  const outcome = wait
    ? 'none would be safe to revoke. To only add a key, leave out --wait'
    : 'there is none to swap in the copies';
  return { answer: 'no', reason: `Nothing was written: this replaces no credential, so ${outcome}.` };
}
