/**
 * Credentials that another program supplies. It is run synchronously, so that no progress line overwrites its
 * prompt and no request's time runs out while someone types.
 */
import { spawnSync } from 'node:child_process';
import { isatty } from 'node:tty';
import { Type, type Static } from '@sinclair/typebox';
import { Unreadable } from '../core/fact.ts';
import { parseAs, toBase64 } from '../core/json.ts';
import type { ClusterChoice } from './connection.ts';
import { loadContext, pemOf, type Cluster, type Exec } from './kubeconfig.ts';

const text = Type.Optional(Type.Union([Type.String(), Type.Null()]));
const ExecCredential = Type.Object({
  status: Type.Object({
    token: text,
    clientCertificateData: text,
    clientKeyData: text,
    expirationTimestamp: text,
  }),
});
export type Login = Static<typeof ExecCredential>['status'];

function clusterInfo(cluster: Cluster): object {
  const ca = pemOf(cluster, 'certificate-authority');
  const { extensions = [], ...fields } = cluster;
  return {
    ...fields,
    'certificate-authority': undefined,
    'certificate-authority-data': ca && toBase64(ca),
    config: extensions.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

/** Kubernetes' ExecCredential protocol. */
export function runLoginPlugin(exec: Exec, cluster: Cluster): Login {
  const { apiVersion, command = '', args = [], env = [], interactiveMode, installHint } = exec;
  const failure = (reason: string) => new Unreadable(`the login plug-in ${command} ${reason}`);
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw failure('needs a terminal on standard input');

  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const { error, status, stdout } = spawnSync(command, args, {
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name = '', value = '' }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    encoding: 'utf8',
  });
  if (error) {
    const { code = 'an error' } = error as NodeJS.ErrnoException;
    throw failure(
      `cannot be run (${code})${installHint ? `: ${installHint.trim().replace(/\s+/g, ' ')}` : ''}`,
    );
  }
  if (status !== 0) throw failure('failed');
  const login = parseAs(ExecCredential, stdout)?.status;
  if (!login?.token && !login?.clientCertificateData) throw failure('printed no credential');
  return login;
}

/** An `auth-provider` is code inside kubectl, which renews the token in the kubeconfig at any request. */
export function askAuthProvider(choice: ClusterChoice): Login {
  const { kubeconfig, context = '' } = choice;
  const args = ['get', '--raw=/version', '--request-timeout=30s', `--context=${context}`];
  if (kubeconfig) args.push(`--kubeconfig=${kubeconfig}`);
  // With neither program, the token that is there may still be good.
  ['oc', 'kubectl'].some((program) => spawnSync(program, args, { stdio: 'ignore' }).status === 0);
  const { config } = loadContext(choice).user['auth-provider'] ?? {};
  return { token: config?.['id-token'] ?? config?.['access-token'] };
}
