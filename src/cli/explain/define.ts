import type { Command } from 'commander';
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

export function defineExplain(program: Command): void {
  const command = program
    .command('explain')
    .description('Tell which credential a node would use for an image, and why.')
    .argument('<image>', 'an image, with its tag or digest')
    .option('--pool <name>', "use this MachineConfigPool's merge, as for its layered image")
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
          'pullguard explain quay.io/acme/app:1.2',
          'pullguard explain registry.example.com/os/worker:latest --pool worker --verify',
        ],
        {
          yes: 'a node has a credential for it; with --verify, a registry served it',
          no: 'it has none; with --verify, every registry refused or lacks it',
          'cannot tell': 'something could not be read, a registry gave no verdict, or it could not run',
        },
      ),
    );
  command.action(async (image: string) => {
    const { explainImage } = await import('./command.ts');
    exitWith(await explainImage(image, command.optsWithGlobals()));
  });
}
