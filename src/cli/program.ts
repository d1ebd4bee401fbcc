import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import addCompletion from '@bomb.sh/tab/commander';
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import type { Answer, Conclusion } from '../core/answer.ts';
import { messageOf } from '../core/text.ts';
import { CLUSTER_OPTIONS, COMMANDS, type Definition } from './commands.ts';
import { labelled, print, printJson, render, write } from './terminal.ts';

/** A command that could not run cannot tell. */
const EXIT: Record<Answer, number> = { yes: 0, no: 1, 'cannot tell': 2 };

/** The end of --help. */
const usage = ({ examples, exits }: Pick<Definition, 'examples' | 'exits'>) =>
  [
    '\nExamples:',
    ...examples.map((line) => `  pullguard ${line}`),
    '\nExit status:',
    ...Object.entries(exits).map(([answer, meaning]) =>
      render(labelled(`  ${EXIT[answer as Answer]}  `, meaning)),
    ),
  ].join('\n');

function define(): Command {
  const examples = ['status', 'rotate new.json --wait', 'check manifests/', 'audit --since 24h'];
  const program = new Command('pullguard')
    .description('No machine boots with a stale or missing registry credential.')
    .version(manifest.version)
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .showHelpAfterError('Add --help to see how it is used.')
    .addHelpText(
      'after',
      usage({ examples, exits: { yes: 'yes', no: 'no', 'cannot tell': 'cannot tell, or could not run' } }),
    );
  for (const option of CLUSTER_OPTIONS) program.addOption(option);

  for (const [name, definition] of Object.entries(COMMANDS)) {
    const command = program
      .command(name)
      .description(definition.description)
      .addHelpText('after', usage(definition));
    if (definition.argument) command.argument(...definition.argument);
    for (const option of definition.options) command.addOption(option);
    command.action(async () => {
      // It stands if the command ends early, as when its reader hangs up during a wait.
      process.exitCode = EXIT['cannot tell'];
      const loaded = await definition.load();
      process.exitCode = EXIT[await loaded.run(command.args, command.optsWithGlobals())];
    });
  }
  const completion = addCompletion(program, { completionCommandName: 'completion' });
  // The library would forbid the shell to offer file names where it has nothing to offer itself.
  Object.defineProperty(completion, 'directive', { get: () => 0, set: () => undefined });
  // Its script for bash does not ask for them either.
  program.hook('postAction', (_, command) => {
    if (command.name() === 'completion' && command.args[0] === 'bash') {
      write('complete -o default -F __pullguard_complete pullguard\n');
    }
  });
  return program;
}

function fail(error: unknown, args: string[]): void {
  const reason = messageOf(error).replace(/^error: /, '');
  // Commander has printed its own.
  if (!(error instanceof CommanderError)) print([labelled('pullguard: ', reason)], process.stderr);
  // Not from commander, which stops at the first bad option.
  const { values } = parseArgs({ args, options: { output: { type: 'string', short: 'o' } }, strict: false });
  if (values.output === 'json') printJson({ answer: 'cannot tell', reason } satisfies Conclusion);
  process.exitCode = EXIT['cannot tell'];
}

export async function runProgram([, path = '', ...args]: string[]): Promise<never> {
  // `pullguard audit | head` is no error.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    process.exit(error.code === 'EPIPE' ? undefined : EXIT['cannot tell']),
  );
  // oc and kubectl ask a program of this name to complete a plug-in's arguments.
  const isCompleter = basename(path).endsWith('_complete-pullguard');
  try {
    await define().parseAsync(isCompleter ? ['complete', '--', ...args] : args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError) || error.exitCode !== 0) fail(error, args);
  }
  // Open connections and watches would keep the process alive.
  for (const stream of [process.stdout, process.stderr]) {
    await new Promise((flushed) => stream.write('', flushed));
  }
  process.exit();
}
