/** Finds the cluster and the user that kubectl would. */
import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import { Type, type Static, type TProperties } from '@sinclair/typebox';
import { Errors } from '@sinclair/typebox/errors';
import { Check } from '@sinclair/typebox/value';
import { tryParse, Unreadable } from '../core/fact.ts';
import { decodeText, fileError } from '../input/documents.ts';
import { parseDocuments } from '../input/yaml.ts';
import type { ClusterChoice } from './connection.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

const text = Type.String();
const texts = Type.Array(text);
const flag = Type.Boolean();
const some = <P extends TProperties>(properties: P) => Type.Partial(Type.Object(properties));
const namedList = <P extends TProperties>(properties: P) => Type.Array(some({ name: text, ...properties }));

const Cluster = some({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  extensions: namedList({ extension: Type.Unknown() }),
});
export type Cluster = Static<typeof Cluster>;

const Exec = some({
  apiVersion: text,
  command: text,
  args: texts,
  env: namedList({ value: text }),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: text,
});
export type Exec = Static<typeof Exec>;

const User = some({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  exec: Exec,
  'auth-provider': some({ config: some({ 'id-token': text, 'access-token': text }) }),
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': Type.Record(text, texts),
});
export type User = Static<typeof User>;

const Kubeconfig = some({
  'current-context': text,
  contexts: namedList({ context: some({ cluster: text, user: text }) }),
  clusters: namedList({ cluster: Cluster }),
  users: namedList({ user: User }),
});
type Kubeconfig = Static<typeof Kubeconfig>;

export interface Context {
  /** Undefined in a pod. */
  readonly name?: string;
  readonly server: URL;
  readonly cluster: Cluster;
  readonly user: User;
}

/** A kubeconfig, or a file that it names. */
export function readConfigFile(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw fileError(path, error);
  }
}

/** A path in a kubeconfig is relative to that file. */
function resolvePaths({ clusters = [], users = [] }: Kubeconfig, folder: string): void {
  const resolveIn = <K extends string>(entry: Partial<Record<K, string>> | undefined, ...keys: K[]) => {
    for (const key of keys) if (entry?.[key]) entry[key] = resolve(folder, entry[key]);
  };
  for (const { cluster } of clusters) resolveIn(cluster, 'certificate-authority');
  for (const { user } of users) {
    resolveIn(user, 'client-certificate', 'client-key', 'tokenFile');
    const command = user?.exec?.command ?? '';
    // A bare name is looked up in PATH.
    if (basename(command) !== command) resolveIn(user?.exec, 'command');
  }
}

function readKubeconfig(path: string): Kubeconfig {
  const content = decodeText(path, readConfigFile(path));
  const documents = tryParse(() => parseDocuments(content, path));
  if (documents instanceof Unreadable) {
    throw new Unreadable(`cannot read the kubeconfig: it is not valid YAML (${documents.message})`);
  }
  const config = documents[0]?.value ?? {};
  if (!Check(Kubeconfig, config)) {
    const { path: field = '', message = '' } = Errors(Kubeconfig, config).First() ?? {};
    throw new Unreadable(`cannot read the kubeconfig ${path}: ${field || '/'}: ${message.toLowerCase()}`);
  }
  resolvePaths(config, dirname(path));
  return config;
}

function kubeconfigPaths({ kubeconfig }: ClusterChoice): string[] {
  if (kubeconfig) return [kubeconfig];
  const { KUBECONFIG } = process.env;
  return (KUBECONFIG ? KUBECONFIG.split(delimiter) : [join(homedir(), '.kube/config')]).filter(existsSync);
}

function serverOf(server: string): URL {
  const url = server.includes('://') ? server : `http://${server}`;
  if (!URL.canParse(url)) throw new Unreadable("the kubeconfig's server is not a URL");
  return new URL(url);
}

function podContext(): Context {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  const tokenFile = join(SERVICE_ACCOUNT, 'token');
  if (!host || !port || !existsSync(tokenFile)) {
    throw new Unreadable('no cluster is configured: log in, or pass --kubeconfig');
  }
  return {
    server: new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`),
    cluster: { 'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt') },
    user: { tokenFile },
  };
}

/** Of several files, the first that sets a name or the current context wins. */
export function loadContext(choice: ClusterChoice): Context {
  const files = kubeconfigPaths(choice).map(readKubeconfig);
  const name = [choice.context, ...files.map((file) => file['current-context'])].find(Boolean);
  if (!name) return podContext();

  const find = <T extends { name?: string }>(list: (file: Kubeconfig) => T[] | undefined, wanted = '') =>
    files.flatMap((file) => list(file) ?? []).find((entry) => entry.name === wanted);
  const context = find((file) => file.contexts, name)?.context;
  if (!context) throw new Unreadable(`the kubeconfig has no context "${name}"`);
  const cluster = find((file) => file.clusters, context.cluster)?.cluster;
  if (!cluster?.server) throw new Unreadable(`the kubeconfig has no server for the context "${name}"`);
  const user = find((file) => file.users, context.user)?.user ?? {};
  return { name, server: serverOf(cluster.server), cluster, user };
}

/** The PEM text of a field that a kubeconfig may hold as `FIELD-data`, or name as a file. */
export function pemOf<K extends string>(
  entry: NoInfer<Partial<Record<K | `${K}-data`, string>>>,
  field: K,
): string | undefined {
  const [data, path] = [entry[`${field}-data`], entry[field]];
  if (data) return Buffer.from(data, 'base64').toString();
  return path ? readConfigFile(path).toString() : undefined;
}
