import type { Command } from 'commander';
import {
  exitWith,
  outputOption,
  registryCaOption,
  timeoutOption,
  usage,
  valuesOption,
  verifyOption,
} from '../options.ts';

export function defineCheck(program: Command): void {
  const command = program
    .command('check')
    .description('Judge manifests as the webhook would, with or without a cluster.')
    .argument('<path...>', 'files or folders of YAML or JSON, a bare auth file, or - for standard input')
    .option('--cluster', 'read what the files lack from the cluster, and show what would change there')
    .option('-n, --namespace <name>', 'the namespace of manifests that name none')
    .addOption(valuesOption())
    .addOption(verifyOption())
    .addOption(registryCaOption())
    .addOption(timeoutOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      usage(
        [
          'pullguard check manifests/',
          'kustomize build . | pullguard check -',
          'pullguard check --cluster --verify auth.json',
        ],
        {
          yes: 'nothing would be denied',
          no: 'something would be denied, or a registry refused a credential',
          'cannot tell': 'the input could not be read, or a registry gave no verdict',
        },
      ),
    );
  command.action(async (paths: string[]) => {
    const { check } = await import('./command.ts');
    exitWith(await check(paths, command.optsWithGlobals()));
  });
}
