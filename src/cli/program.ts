/** The command line. Each command is loaded when it is asked for, so that none pays for another's libraries. */
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { messageOf, printable } from '../core/text.ts';
import { defineAudit } from './audit/define.ts';
import { defineCheck } from './check/define.ts';
import { defineClusterOptions } from './cluster-options.ts';
import { EXIT } from './exit.ts';
import { defineExplain } from './explain/define.ts';
import { usage } from './options.ts';
import { defineRotate } from './rotate/define.ts';
import { defineServe } from './serve/define.ts';
import { defineStatus } from './status/define.ts';
import { defineTrace } from './trace/define.ts';

const COMMANDS = [
  defineStatus,
  defineRotate,
  defineTrace,
  defineExplain,
  defineCheck,
  defineAudit,
  defineServe,
];

function define(): Command {
  const program = new Command('pullguard')
    .description('No machine boots with a stale or missing registry credential.')
    .version(manifest.version)
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .showHelpAfterError('Add --help to see how it is used.')
    .addHelpText(
      'after',
      usage(
        [
          'pullguard status',
          'pullguard rotate new.json --wait',
          'pullguard check manifests/',
          'pullguard audit --since 24h',
        ],
        {
          yes: 'yes',
          no: 'no',
          'cannot tell': 'cannot tell, or could not run',
        },
      ),
    );
  defineClusterOptions(program);
  for (const defineCommand of COMMANDS) defineCommand(program);
  return program;
}

export async function run(argv: string[]): Promise<void> {
  // `pullguard audit | head` is no error.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    process.exit(error.code === 'EPIPE' ? undefined : EXIT['cannot tell']),
  );
  try {
    await define().parseAsync(argv);
  } catch (error) {
    if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.yes : EXIT['cannot tell']);
    process.stderr.write(`pullguard: ${printable(messageOf(error))}\n`, () =>
      process.exit(EXIT['cannot tell']),
    );
  }
}
