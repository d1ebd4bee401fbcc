import type { Command } from 'commander';
import {
  exitWith,
  installationOption,
  outputOption,
  registryCaOption,
  timeoutOption,
  usage,
  valuesOption,
} from '../options.ts';

export function defineRotate(program: Command): void {
  const command = program
    .command('rotate')
    .description('Merge new credentials into the pull secret: preview, verify, back up, and write.')
    .argument('[file]', 'an auth file, or - for standard input (the default, unless --remove is given)')
    .option('--remove <key>', 'drop this key; may be repeated', (key, all: string[] | undefined) => [
      ...(all ?? []),
      key,
    ])
    .option(
      '--replace',
      'write the file byte for byte, in place of merging; this is how to go back to a backup',
    )
    .option('--reason <text>', 'why, for the history')
    .option(
      '--backup <file>',
      'where to save the old content (default: a new file in ~/.local/state/pullguard)',
    )
    .option('--dry-run', 'preview and verify, and write nothing')
    .option('--no-verify', 'do not try the new credentials against their registries')
    .option('-y, --yes', 'do not ask before writing')
    .option('--wait', 'then trace the old credentials, until they are safe to revoke')
    .addOption(installationOption())
    .addOption(valuesOption())
    .addOption(registryCaOption())
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      usage(
        [
          'pullguard rotate new.json --reason "the old token leaked" --wait',
          'pullguard rotate --remove old-mirror.example.com',
          'pullguard rotate --replace backup.json',
        ],
        {
          yes: 'it was written, or there was nothing to change; with --wait, it is safe to revoke',
          no: 'nothing was written: a denial, a refused credential, or you answered no',
          'cannot tell': 'a registry gave no verdict, the secret changed meanwhile, or it could not run',
        },
      ),
    );
  command.action(async (file: string | undefined) => {
    const { rotate } = await import('./command.ts');
    exitWith(await rotate(file, command.optsWithGlobals()));
  });
}
