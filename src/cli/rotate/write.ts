/** The writes of a rotation, and what is printed about them. */
import { rm } from 'node:fs/promises';
import { contentOf, entriesOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { summarise } from '../../core/findings.ts';
import type { Secret } from '../../core/objects.ts';
import { sh, someOf } from '../../core/text.ts';
import type { CopiesPlan, CopyChange } from '../../features/rotation/copies.ts';
import { describeFailure, storeRotation, type RotationPlan } from '../../features/rotation/rotation.ts';
import { credentialsIn } from '../../features/search/old-credentials.ts';
import { Denied, failedWith, isTransient } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { flagsFor } from '../connect.ts';
import { fixLine, sectionLines } from '../rows.ts';
import { labelled, print, screenOf, type Line } from '../terminal.ts';
import type { TraceOptions } from '../trace/follow.ts';
import type { VerifyOptions } from '../verify.ts';
import { saveBackup } from './backup.ts';
import type { ContentOptions } from './content.ts';
import type { Rotation } from './prepare.ts';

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
async function backUpAndStore(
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
function nextCommands(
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

const restartLines = (changes: readonly CopyChange[]): Line[] =>
  changes
    .filter(({ pods }) => pods.length > 0)
    .map(({ name, pods }) =>
      labelled('to restart: ', `these pods read secret ${name} only at start: ${someOf(pods, 10)}`),
    );

/** Beside JSON, lines are shown only to someone who has to answer or wait. */
export const show = (options: RotateOptions, lines: Line[], isNeeded = false) =>
  print(options.output === 'text' || isNeeded ? lines : [], screenOf(options));

/** Makes every write, and says what it did as it goes, since it may be interrupted. */
export async function writeAll(
  { context, before, after, isChanged, oldFile: given = '' }: Rotation,
  plan: RotationPlan,
  copies: CopiesPlan | undefined,
  options: RotateOptions,
) {
  const stored = isChanged ? await backUpAndStore(context, before, after, options) : undefined;
  const oldFile = stored?.backup ?? given;
  const { finish, ...commands } = nextCommands(oldFile, options);
  const shown = new Set(plan.findings.map(summarise));
  const lines = [
    ...(stored?.warnings ?? []).flatMap((warning) =>
      shown.has(warning) ? [] : labelled('warning ', warning),
    ),
    {
      text: [
        stored ? 'Written. The old content is in ' : 'The secret already holds this. Its old content is in ',
      ],
      command: oldFile,
    },
    fixLine('  to go back:             ', commands.goBack),
    fixLine('  to know when to revoke: ', commands.traceWith),
  ];
  show(options, lines, options.wait);
  const failed = (await copies?.write()) ?? [];
  const failedNames = new Set(failed.map(({ name }) => name));
  const changes = copies?.changes.filter(({ name }) => !failedNames.has(name)) ?? [];
  const retry = failed.length > 0 ? [fixLine('  to try those again:     ', finish)] : [];
  show(
    options,
    [...sectionLines('Copies', failed, Infinity), ...retry, ...restartLines(changes), ''],
    options.wait,
  );
  const written = isChanged || changes.length > 0;
  return {
    oldFile,
    failed,
    json: { written, ...plan, ...stored, ...commands, copies: copies && { ...copies, changes, failed } },
  };
}
