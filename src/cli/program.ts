/** The command line. Each command is loaded when it is asked for, so that none pays for another's libraries. */
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { messageOf, printable } from '../core/text.ts';
import { VERDICTS } from '../core/verdict.ts';
import type { ServeOptions } from '../server/serve.ts';
import type { AuditOptions } from './audit/command.ts';
import type { CheckOptions } from './check/command.ts';
import { EXIT, type ExitCode } from './exit.ts';
import type { StatusOptions } from './status/command.ts';

const UNITS = new Map([
  ['s', 1000],
  ['m', 60_000],
  ['h', 3_600_000],
  ['d', 86_400_000],
]);

function durationMs(text: string): number | undefined {
  if (!/^(\d+(\.\d+)?[smhd])+$/.test(text)) return undefined;
  return [...text.matchAll(/([\d.]+)(\w)/g)].reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (UNITS.get(unit) ?? 0),
    0,
  );
}

function duration(text: string): number {
  const ms = durationMs(text);
  if (!ms) throw new InvalidArgumentError('Give a duration, such as 10s.');
  return ms;
}

function time(text: string): number {
  const ago = durationMs(text);
  const at = ago === undefined ? (/^\d{4}-/.test(text) ? Date.parse(text) : NaN) : Date.now() - ago;
  if (Number.isNaN(at)) {
    throw new InvalidArgumentError('Give a duration, such as 2h, or a time, such as 2026-05-01T09:00:00Z.');
  }
  return at;
}

function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a port number.');
  return Number(text);
}

const withOutput = (command: Command) =>
  command.addOption(
    new Option('-o, --output <format>', 'the output format').choices(['text', 'json']).default('text'),
  );

const withJudging = (command: Command) =>
  command
    .option(
      '--values <file>',
      "the chart's values (default: the installed ones, or else the chart's defaults)",
    )
    .option('--verify', 'ask the registries whether the credentials work; nothing is sent to them without it')
    .option('--registry-ca <file>', 'with --verify, a CA bundle to trust beside the usual ones')
    .option(
      '--timeout <duration>',
      'with --verify, the time allowed for each credential (default: 10s)',
      duration,
    );

const examples = (...lines: string[]) => `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

function define(finish: (code: ExitCode) => void): Command {
  const program = new Command('pullguard')
    .description('No machine boots with a stale or missing registry credential.')
    .version(manifest.version)
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use")
    .configureHelp({ showGlobalOptions: true })
    .exitOverride()
    .showHelpAfterError('Add --help to see how it is used.')
    .addHelpText(
      'after',
      examples('pullguard status', 'pullguard check manifests/', 'pullguard audit --since 24h'),
    )
    .addHelpText(
      'afterAll',
      '\nExit status: 0 when clean, 1 for what would be denied or is stale, 2 when it could not run.',
    );
  const withGlobals = <T>(options: T): T => ({ ...program.opts(), ...options });

  withOutput(withJudging(program.command('check')))
    .description('Judge manifests as the webhook would, with or without a cluster.')
    .argument('<path...>', 'files or folders of YAML or JSON, a bare auth file, or - for standard input')
    .option('--cluster', 'read what the files lack from the cluster, and show what would change there')
    .option('-n, --namespace <name>', 'the namespace of manifests that name none')
    .addHelpText(
      'after',
      examples(
        'pullguard check manifests/',
        'kustomize build . | pullguard check -',
        'pullguard check --cluster --verify auth.json',
      ),
    )
    .action(async (paths: string[], options: CheckOptions) =>
      finish(await (await import('./check/command.ts')).check(paths, withGlobals(options))),
    );

  withOutput(withJudging(program.command('status')))
    .description(
      'Tell whether this cluster is safe to scale or roll out. Read-only; works before pullguard is installed.',
    )
    .option('-n, --namespace <name>', 'where pullguard is installed (default: where its webhook points)')
    .addHelpText(
      'after',
      examples(
        'pullguard status',
        'pullguard status --values my-values.yaml',
        'pullguard status --verify -o json',
      ),
    )
    .action(async (options: StatusOptions) =>
      finish(await (await import('./status/command.ts')).status(withGlobals(options))),
    );

  withOutput(program.command('audit'))
    .description('Print a timeline of who changed what, what was denied or overridden, and what followed.')
    .argument('[file...]', "log files, or - for standard input (default: the replicas' pods)")
    .option('-n, --namespace <name>', 'where pullguard is installed (default: where its webhook points)')
    .option('--since <time>', 'a duration such as 2h, or an RFC 3339 time', time)
    .option('--until <time>', 'a duration such as 30m, or an RFC 3339 time', time)
    .option('--user <name>', "only this user's writes")
    .option('--object <name>', 'only this object: NAME, NAMESPACE/NAME, KIND/NAME or KIND')
    .addOption(new Option('--verdict <verdict>', 'only writes with this verdict').choices(VERDICTS))
    .addHelpText(
      'after',
      examples(
        'pullguard audit --since 24h',
        'pullguard audit --verdict overridden saved.log',
        'pullguard audit --object openshift-config/pull-secret',
      ),
    )
    .action(async (files: string[], options: AuditOptions) =>
      finish(await (await import('./audit/command.ts')).audit(files, withGlobals(options))),
    );

  program
    .command('serve')
    .description('Run the admission webhook and the reconciler.')
    .option('--values <file>', "the chart's values (default: the chart's defaults)")
    .option('-n, --namespace <name>', "the namespace for pullguard's own Secrets", 'pullguard')
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--port <number>', 'the port of the webhook', port, 9443)
    .option('--metrics-port <number>', 'the port of /metrics, /healthz and /readyz', port, 9090)
    .option('--cert-dir <folder>', 'where tls.crt and tls.key are, or are made', 'certs')
    .option(
      '--installed',
      "run as the chart's Deployment: the certificate is in the cluster, not in --cert-dir",
    )
    .addHelpText('after', examples('pullguard serve --kubeconfig .lab/kubeconfig --values my-values.yaml'))
    .action(async (options: ServeOptions) => {
      await (await import('../server/serve.ts')).serve(withGlobals(options));
      // The watches would run for ever.
      process.exit(EXIT.clean);
    });
  return program;
}

export async function run(argv: string[]): Promise<void> {
  // `pullguard audit | head` is no error.
  process.stdout.on('error', (error: NodeJS.ErrnoException) =>
    process.exit(error.code === 'EPIPE' ? undefined : EXIT.failed),
  );
  try {
    await define((code) => (process.exitCode = code)).parseAsync(argv);
  } catch (error) {
    if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? EXIT.clean : EXIT.failed);
    process.stderr.write(`pullguard: ${printable(messageOf(error))}\n`, () => process.exit(EXIT.failed));
  }
}
