import type { Command } from 'commander';
import { repeated } from '../cluster-options.ts';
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
    .option('--exclude <glob>', 'leave out the files and folders that match; may be repeated', repeated)
    .option('--strict', 'also fail on warnings, and on what is not checked')
    .addOption(valuesOption())
    .addOption(verifyOption())
    .addOption(registryCaOption())
    .addOption(timeoutOption())
    .addOption(outputOption('sarif'))
    .addHelpText(
      'after',
      usage(
        [
          'pullguard check manifests/',
          "pullguard check . --exclude 'charts/*/templates' -o sarif > pullguard.sarif",
          'kustomize build . | pullguard check --strict -',
          'pullguard check --cluster --verify auth.json',
        ],
        {
          yes: 'nothing would be denied',
          no: 'something would be denied, or a registry refused a credential; with --strict, a warning too',
          'cannot tell':
            'the input is not valid, or a registry gave no verdict; with --strict, anything not checked too',
        },
      ),
    );
  command.action(async (paths: string[]) => {
    const { check } = await import('./command.ts');
    exitWith(await check(paths, command.optsWithGlobals()));
  });
}
