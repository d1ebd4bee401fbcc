import { Option, type Command } from 'commander';
import { VERDICTS } from '../../core/verdict.ts';
import { exitWith, installationOption, outputOption, time, usage } from '../options.ts';

export function defineAudit(program: Command): void {
  const command = program
    .command('audit')
    .description('Print a timeline of who changed what, what was denied or overridden, and what followed.')
    .argument(
      '[file...]',
      "log files, or - for standard input (default: the replicas' pods, and the history in the cluster)",
    )
    .addOption(installationOption())
    .option('--since <time>', 'a duration such as 2h, or an RFC 3339 time', time)
    .option('--until <time>', 'a duration such as 30m, or an RFC 3339 time', time)
    .option('--user <name>', "only this user's writes")
    .option('--object <name>', 'only this object: NAME, NAMESPACE/NAME, KIND/NAME or KIND')
    .addOption(new Option('--verdict <verdict>', 'only writes with this verdict').choices(VERDICTS))
    .addOption(outputOption())
    .addHelpText(
      'after',
      usage(
        [
          'pullguard audit --since 24h',
          'pullguard audit --verdict overridden saved.log',
          'pullguard audit --object openshift-config/pull-secret',
        ],
        {
          yes: 'the timeline was printed, whatever it holds',
          'cannot tell': 'neither a log nor the history could be read',
        },
      ),
    );
  command.action(async (files: string[]) => {
    const { audit } = await import('./command.ts');
    exitWith(await audit(files, command.optsWithGlobals()));
  });
}
