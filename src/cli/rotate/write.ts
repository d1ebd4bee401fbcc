/** The writes of a rotation, and what is printed about them. */
import { rm } from 'node:fs/promises';
import { contentOf, entriesOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import type { Secret } from '../../core/objects.ts';
import { sh, someOf } from '../../core/text.ts';
import type { CopiesPlan, CopyChange } from '../../features/rotation/copies.ts';
import { describeFailure, storeRotation } from '../../features/rotation/rotation.ts';
import { credentialsIn } from '../../features/search/old-credentials.ts';
import { Denied, failedWith, isTransient } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { flagsFor } from '../connect.ts';
import { sectionLines } from '../rows.ts';
import { labelled, type Line } from '../terminal.ts';
import type { TraceOptions } from '../trace/follow.ts';
import type { VerifyOptions } from '../verify.ts';
import { saveBackup } from './backup.ts';
import type { ContentOptions } from './content.ts';

export interface RotateOptions extends TraceOptions, ContentOptions, VerifyOptions {
  readonly copiesIn?: readonly string[];
  readonly reason?: string;
  readonly backup?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly force?: boolean;
}

const AGAIN = 'run the same command again';

/** Saves the old content, and then writes the new. */
export async function backUpAndStore(
  context: CommandContext,
  before: Secret,
  after: Secret,
  options: RotateOptions,
): Promise<{ backup: string; warnings: string[] }> {
  const old = Buffer.from(contentOf(before) ?? '', 'base64');
  const { path: backup, isNew } = await saveBackup(old, context.server, options.backup);
  const warnings = await tryRead(storeRotation(context, before, after, options.reason));
  if (!(warnings instanceof Unreadable)) return { backup, warnings };
  if (isTransient(warnings) && !(warnings instanceof Denied)) {
    throw new Error(
      `it may or may not have been written (${warnings.message}); ${AGAIN}. The old content is in ${backup}`,
    );
  }
  if (isNew) await rm(backup);
  const credentials = [before, after].flatMap((secret) => credentialsIn(entriesOf(secret)));
  const why = failedWith(warnings, 409)
    ? `someone else changed the secret meanwhile; ${AGAIN}`
    : describeFailure(warnings, credentials);
  throw new Error(`nothing was written: ${why}`);
}

/** `oldFile` is a whole backup unless the user gave it. Going back swaps the copies back too. */
export function nextCommands(
  oldFile: string,
  options: RotateOptions,
): { goBack: string; traceWith: string; finish: string } {
  const flags = flagsFor(options, { 'registry-ca': options.registryCa, 'copies-in': options.copiesIn });
  const file = oldFile === '-' ? 'OLD-FILE' : oldFile;
  return {
    goBack:
      (options.replacing ? sh`pullguard rotate ${file}` : sh`pullguard rotate --replace ${file}`) +
      flags +
      (options.force ? ' --force' : ''),
    traceWith: sh`pullguard trace ${file} --wait` + flagsFor(options),
    finish: sh`pullguard rotate --replacing ${file}` + flags,
  };
}

/** Every secret is named, since each is about to be given the new credential. */
export function copiesLines({ changes, left, notChecked }: CopiesPlan): Line[] {
  return [
    ...changes.map(({ name, keys }) => labelled('would swap: ', `secret ${name}, in ${keys.join(', ')}`)),
    ...(changes.length === 0 ? ['No secret of those namespaces would be changed.'] : []),
    ...sectionLines('Left as it is', left, Infinity),
    ...notChecked.map((what) => labelled('not checked: ', what)),
  ];
}

export const restartLines = (changes: readonly CopyChange[]): Line[] =>
  changes
    .filter(({ pods }) => pods.length > 0)
    .map(({ name, pods }) =>
      labelled('to restart: ', `these pods read secret ${name} only at start: ${someOf(pods, 10)}`),
    );
