import { InvalidArgumentError, type Command } from 'commander';
import {
  exitWith,
  installationOption,
  outputOption,
  registryCaOption,
  timeoutOption,
  usage,
  valuesOption,
  verifyOption,
} from '../options.ts';

function version(text: string): string {
  if (!/^v?\d+\.\d+(\.[\w.+-]+)?$/.test(text)) {
    throw new InvalidArgumentError('Give a version, such as 4.21 or 4.21.3.');
  }
  return text.replace(/^v/, '');
}

export function defineStatus(program: Command): void {
  const command = program
    .command('status')
    .description(
      'Tell whether this cluster is safe to scale or roll out. Changes nothing; works before pullguard is installed.',
    )
    .option(
      '--upgrade-to <version>',
      'also judge it as this OpenShift release would (default: an update that is already asked for)',
      version,
    )
    .addOption(installationOption())
    .addOption(valuesOption())
    .addOption(verifyOption())
    .addOption(registryCaOption())
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      usage(
        [
          'pullguard status',
          'pullguard status --upgrade-to 4.21',
          'pullguard status --values my-values.yaml',
          'pullguard status --verify -o json',
        ],
        {
          yes: 'safe',
          no: 'not safe',
          'cannot tell': 'cannot tell: something could not be read, or a registry gave no verdict',
        },
      ),
    );
  command.action(async () => {
    const { status } = await import('./command.ts');
    exitWith(await status(command.optsWithGlobals()));
  });
}
