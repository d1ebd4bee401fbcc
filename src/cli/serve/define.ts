import type { Command } from 'commander';
import type { ServeOptions } from '../../server/serve.ts';
import { EXIT } from '../exit.ts';
import { port, usage } from '../options.ts';

export function defineServe(program: Command): void {
  const command = program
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
    .addHelpText(
      'after',
      usage(['pullguard serve --kubeconfig .lab/kubeconfig --values my-values.yaml'], {
        yes: 'it was stopped by SIGTERM or SIGINT',
        'cannot tell': 'it could not start',
      }),
    );
  command.action(async () => {
    await (await import('../../server/serve.ts')).serve(command.optsWithGlobals<ServeOptions>());
    // The watches would run for ever.
    process.exit(EXIT.yes);
  });
}
