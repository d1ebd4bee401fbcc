/** The writes of a rotation, and what is printed about them. */
import { rm } from 'node:fs/promises';
import { contentOf } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { summarise } from '../../core/findings.ts';
import type { Secret } from '../../core/objects.ts';
import { sh, someOf } from '../../core/text.ts';
import type { CopiesPlan, CopyChange } from '../../features/rotation/edits.ts';
import { type RotationPlan } from '../../features/rotation/rotation.ts';
import { describeFailure, storeRotation } from '../../features/rotation/store.ts';
import { Denied, failedWith, isTransient } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { flagsFor } from '../connect.ts';
import { fixLine, sectionLines } from '../rows.ts';
import { labelled, print, screenOf, type Line } from '../terminal.ts';
import { saveBackup, saveCopiesBackup } from './backup.ts';
import type { RotateOptions, Rotation } from './prepare.ts';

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
  const why = failedWith(warnings, 409)
    ? `someone else changed the secret meanwhile; ${AGAIN}`
    : describeFailure(warnings, before, after);
  throw new Error(`nothing was written: ${why}`);
}

function nextCommands(
  oldFile: string,
  copiesFile: string | undefined,
  isChanged: boolean,
  options: RotateOptions,
) {
  const { registryCa, copiesIn, restoreCopies, verify, force } = options;
  const flags = (more: Parameters<typeof flagsFor>[1]) =>
    flagsFor(options, { 'registry-ca': registryCa, ...more }) +
    (verify ? '' : ' --no-verify') +
    (force ? ' --force' : '');
  const file = oldFile === '-' ? 'OLD-FILE' : oldFile;
  // A run that only swaps copies goes back by restoring only those.
  const own = isChanged || !(copiesIn ?? restoreCopies) ? sh` --replace ${file}` : '';
  return {
    goBack:
      own || copiesFile ? `pullguard rotate${own}${flags({ 'restore-copies': copiesFile })}` : undefined,
    traceWith: sh`pullguard trace ${file} --wait` + flagsFor(options),
    finish: restoreCopies
      ? `pullguard rotate${flags({ 'restore-copies': restoreCopies })}`
      : sh`pullguard rotate --replacing ${file}` + flags({ 'copies-in': copiesIn }),
  };
}

function nextLines(
  oldFile: string,
  isChanged: boolean,
  { goBack, traceWith }: { goBack?: string; traceWith: string },
): Line[] {
  const back = goBack ? [fixLine('  to go back:             ', goBack)] : [];
  if (oldFile === '') return back;
  const lead = isChanged
    ? 'Written. The old content is in '
    : 'The secret already holds this. Its old content is in ';
  return [{ text: [lead], command: oldFile }, ...back, fixLine('  to know when to revoke: ', traceWith)];
}

/** Every secret is named, since each is about to be given the new credential. */
export function copiesLines({ swaps = [], changes, left, notChecked }: CopiesPlan): Line[] {
  return [
    ...swaps.map(
      ({ key, from, to }) =>
        `For ${key}, the copies of user ${from}'s credential would get ${from === to ? 'the new one' : `user ${to}'s`}.`,
    ),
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
  rotation: Rotation,
  plan: RotationPlan,
  copies: CopiesPlan | undefined,
  options: RotateOptions,
) {
  const { context, before, after, isChanged, oldFile: given } = rotation;
  const copiesFile = copies?.changes.length
    ? await saveCopiesBackup(copies.backup(), context.server, options.backup)
    : undefined;
  const storing = isChanged ? backUpAndStore(context, before, after, options) : undefined;
  const stored = await storing?.catch(async (error: unknown) => {
    if (copiesFile) await rm(copiesFile);
    throw error;
  });
  const oldFile = stored?.backup ?? given ?? '';
  const { finish, ...commands } = nextCommands(oldFile, copiesFile, isChanged, options);
  const shown = new Set(plan.findings.map(summarise));
  const warnings = (stored?.warnings ?? []).filter((warning) => !shown.has(warning));
  const lines = [
    ...warnings.map((warning) => labelled('warning ', warning)),
    ...nextLines(oldFile, isChanged, commands),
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
