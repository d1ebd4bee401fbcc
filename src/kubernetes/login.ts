/**
 * Credentials that another program supplies. It is run synchronously, so that no progress line overwrites its
 * prompt and no request's time runs out while someone types.
 */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { isatty } from 'node:tty';
import { Type } from '@sinclair/typebox';
import { parseAs, toBase64 } from '../core/encoding.ts';
import { Unreadable } from '../core/fact.ts';
import { loadContext, type ClusterChoice, type Context } from './kubeconfig.ts';

export type Login = Pick<Context['user'], 'token' | 'certData' | 'keyData'> & { readonly expiresAt?: number };

interface Plugin {
  readonly apiVersion?: string;
  readonly command?: string;
  readonly args?: string[];
  readonly env?: { name: string; value: string }[];
  readonly installHint?: string;
  readonly provideClusterInfo?: boolean;
  readonly interactiveMode?: string;
}

const ExecCredential = Type.Object({ status: Type.Record(Type.String(), Type.Unknown()) });

const clusterInfo = (cluster: Context['cluster']) => ({
  server: cluster.server,
  'tls-server-name': cluster.tlsServerName,
  'insecure-skip-tls-verify': cluster.skipTLSVerify,
  'certificate-authority-data': cluster.caFile ? readFileSync(cluster.caFile, 'base64') : cluster.caData,
  'proxy-url': cluster.proxyUrl,
  config: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
});

function loginIn(output: string): Login {
  const { status = {} } = parseAs(ExecCredential, output) ?? {};
  const field = (name: string) => (typeof status[name] === 'string' ? status[name] : '');
  const [certData, keyData] = ['clientCertificateData', 'clientKeyData'].map((name) => toBase64(field(name)));
  return {
    token: field('token'),
    certData,
    keyData,
    expiresAt: Date.parse(field('expirationTimestamp')) || undefined,
  };
}

/** client-node would hide the plug-in's prompts, leave out KUBERNETES_EXEC_INFO, and run it for every request. */
export function runPlugin({ cluster, user }: Context): Login {
  const { command = '', args = [], env = [], ...plugin } = user.exec as Plugin;
  const failure = (reason: string) => new Unreadable(`the login plug-in ${command} ${reason}`);
  const interactive = plugin.interactiveMode !== 'Never' && isatty(0);
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw failure('needs a terminal on standard input');
  }

  const spec = { interactive, cluster: plugin.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const { error, status, stdout } = spawnSync(command, args, {
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion: plugin.apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
  });
  const hint = plugin.installHint ? `: ${plugin.installHint.trim().replace(/\s+/g, ' ')}` : '';
  if (error) throw failure(`cannot be run (${(error as NodeJS.ErrnoException).code ?? 'an error'})${hint}`);
  if (status !== 0) throw failure('failed');
  const login = loginIn(stdout);
  if (!login.token && !login.certData) throw failure('printed no credential');
  return login;
}

/** client-node would use up the refresh token and not save the new one. kubectl saves it, at any request. */
export function askAuthProvider(choice: ClusterChoice): Login {
  const args = ['get', '--raw=/version', '--request-timeout=30s', `--context=${choice.context ?? ''}`];
  if (choice.kubeconfig) args.push(`--kubeconfig=${choice.kubeconfig}`);
  // With neither program, the token that is there may still be good.
  ['oc', 'kubectl'].some((program) => spawnSync(program, args, { stdio: 'ignore' }).status === 0);
  const { config } = loadContext(choice).user.authProvider as { config?: Record<string, string> };
  return { token: config?.['id-token'] ?? config?.['access-token'] };
}
