import type { Command } from 'commander';
import { exitWith, installationOption, outputOption, usage, valuesOption } from '../options.ts';

export function defineTrace(program: Command): void {
  const command = program
    .command('trace')
    .description(
      'List all that still holds a credential that the source has replaced, and tell when it is safe to revoke.',
    )
    .argument('<file>', 'the old auth file, such as the backup that rotate saved, or - for standard input')
    .option('--wait', 'go on until nothing holds it')
    .addOption(installationOption())
    .addOption(valuesOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      usage(['pullguard trace old-auth.json', 'pullguard trace old-auth.json --wait'], {
        yes: 'safe to revoke',
        no: 'something still holds it, or the file has nothing that was replaced',
        'cannot tell': 'there is somewhere that you may not look, or it could not run',
      }),
    );
  command.action(async (file: string) => {
    const { trace } = await import('./command.ts');
    exitWith(await trace(file, command.optsWithGlobals()));
  });
}
