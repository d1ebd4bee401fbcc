/** Has client-node find the cluster and the user that kubectl would. Each addition says what client-node lacks. */
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, delimiter, dirname, join, resolve } from 'node:path';
import type { Cluster, User } from '@kubernetes/client-node';
// The package's index would also bundle its WebSocket and protobuf clients.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Unreadable } from '../core/fact.ts';
import { parseDocuments } from '../core/yaml/parse.ts';
import { decodeText, fileError } from '../input/files.ts';

export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly as?: string;
  readonly asGroup?: readonly string[];
}

/** The fields that client-node drops as it reads a kubeconfig. */
interface Dropped {
  readonly cluster?: { extensions?: { name?: string; extension?: unknown }[] };
  readonly user?: {
    tokenFile?: string;
    'as-uid'?: string;
    'as-groups'?: string[];
    'as-user-extra'?: Record<string, string[]>;
  };
}

export interface Context {
  /** Undefined in a pod. */
  readonly name?: string;
  readonly namespace?: string;
  readonly server: URL;
  readonly cluster: Cluster & Dropped['cluster'];
  readonly user: User & Dropped['user'];
}

/** client-node's errors quote the kubeconfig, tokens included. Only the name of a missing file is kept. */
export function withoutQuotes(error: unknown): Unreadable {
  if (error instanceof Unreadable) return error;
  const { path } = error as NodeJS.ErrnoException;
  // A key that was pasted in place of its path is no name.
  if (path) return fileError(/\n|[\w+=]{64}/.test(path) ? 'a path in the kubeconfig' : path, error);
  return new Unreadable('the kubeconfig has a field that cannot be used; "oc config view" names it');
}

const TEXT_FIELD = /^(server|token|tokenFile|certificate-authority|client-certificate|client-key)(-data)?$/;

function loadFile(path: string): KubeConfig {
  // Unlike kubectl, client-node refuses UTF-16 and a repeated key. So it is given the file as JSON.
  const [document] = parseDocuments(decodeText(path, readFileSync(path)), `the kubeconfig ${path}`);
  const written = (document?.value ?? {}) as Partial<Record<string, (Dropped & { name?: string })[]>>;
  for (const { cluster, user } of [written.clusters ?? [], written.users ?? []].flat()) {
    for (const [field, value] of Object.entries<unknown>({ ...cluster, ...user })) {
      if (TEXT_FIELD.test(field) && typeof (value ?? '') !== 'string') {
        throw new Unreadable(`in the kubeconfig ${path}, ${field} must be a string`);
      }
    }
  }
  const config = new KubeConfig();
  config.loadFromString(JSON.stringify(written), { onInvalidEntry: 'filter' });
  config.makePathsAbsolute(dirname(path));

  const entry = (list: string, name: string) => written[list]?.find((each) => each.name === name);
  for (const cluster of config.clusters) {
    Object.assign(cluster, { extensions: entry('clusters', cluster.name)?.cluster?.extensions });
  }
  for (const user of config.users) {
    const { tokenFile, ...dropped } = entry('users', user.name)?.user ?? {};
    Object.assign(user, { ...dropped, ...user, tokenFile: tokenFile && resolve(dirname(path), tokenFile) });
    // It leaves a plug-in's path relative to the working directory. A bare name is looked up in PATH.
    const exec = user.exec as { command?: string } | undefined;
    if (exec?.command && basename(exec.command) !== exec.command) {
      exec.command = resolve(dirname(path), exec.command);
    }
  }
  return config;
}

/** client-node's own merge refuses a missing file and a repeated name. For kubectl, the first of a name wins. */
function loadFiles({ kubeconfig, context }: ClusterChoice): KubeConfig {
  const listed = (process.env.KUBECONFIG || join(homedir(), '.kube/config')).split(delimiter);
  const files = (kubeconfig ? [kubeconfig] : listed.filter(existsSync)).map(loadFile);
  const merged = new KubeConfig();
  merged.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: [context, ...files.map((file) => file.currentContext)].find(Boolean) ?? '',
  });
  return merged;
}

export function loadContext(choice: ClusterChoice): Context {
  const config = loadFiles(choice);
  const name = config.currentContext || undefined;
  if (name === undefined) {
    if (!process.env.KUBERNETES_SERVICE_HOST) {
      throw new Unreadable('no cluster is configured: log in, or pass --kubeconfig');
    }
    config.loadFromCluster();
  } else if (!config.getContextObject(name)) {
    throw new Unreadable(`the kubeconfig has no context "${name}"`);
  }
  const cluster = config.getCurrentCluster();
  const server =
    cluster && URL.parse(cluster.server.includes('://') ? cluster.server : `http://${cluster.server}`);
  if (!server) throw new Unreadable(`the kubeconfig has no server's URL for the context "${name ?? ''}"`);
  const namespace = config.getContextObject(config.currentContext)?.namespace;
  return { name, namespace, server, cluster, user: config.getCurrentUser() ?? { name: '' } };
}
