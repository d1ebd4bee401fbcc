import { tryRead, Unreadable } from '../core/fact.ts';
import { namespacedName, PULLGUARD, type Ref } from '../core/names.ts';
import { sh } from '../core/text.ts';
import { readValues } from '../input/files.ts';
import { Api } from '../kubernetes/api.ts';
import { Connection, ImpersonationRefused } from '../kubernetes/connection.ts';
import type { ClusterChoice } from '../kubernetes/kubeconfig.ts';
import { failedWith } from '../runtime/cluster.ts';
import type { CommandContext } from '../runtime/command.ts';
import { findInstallation } from '../runtime/installation.ts';
import { clusterVersions, validatingWebhooks } from '../runtime/resources.ts';
import { progress, warn } from './terminal.ts';

export interface ConnectOptions extends ClusterChoice {
  readonly namespace?: string;
  readonly values?: string;
}

/** As many as kubectl makes. */
const THROTTLED_RETRIES = 10;

export async function connect(options: ConnectOptions): Promise<CommandContext> {
  const tried = options.values === undefined ? undefined : await readValues(options.values);
  const connection = await Connection.open(options, { retries: THROTTLED_RETRIES });
  const { server } = connection;
  const api = new Api(connection);
  const facts = api.live();
  progress('Reading the cluster');

  const first = await tryRead(facts.get(validatingWebhooks, { name: PULLGUARD }));
  // Being refused this is no reason to stop. Not reaching the cluster is.
  if (first instanceof ImpersonationRefused || (first instanceof Unreadable && !failedWith(first, 403))) {
    throw new Error(`${server}: ${failedWith(first, 401) ? 'you are not logged in' : first.message}`);
  }
  const installation = await findInstallation(facts, options.namespace);
  warn(installation.warnings);
  const { settings, notChecked, isSourceUnknown } = installation;
  const values = tried ? { settings: tried, notChecked: [] } : { settings, notChecked, isSourceUnknown };
  return { server, api, facts, installation, ...values };
}

/** For a command that needs no source. Where no values say whether this is OpenShift, the cluster does. */
export async function connectAnywhere(options: ConnectOptions): Promise<CommandContext> {
  const context = await connect(options);
  if (options.values !== undefined || context.installation.state !== 'absent') return context;
  const version = await tryRead(context.facts.get(clusterVersions, { name: 'version' }));
  return version ? context : { ...context, settings: { ...context.settings, openshift: false } };
}

/** The options that pick this cluster and this secret, for the commands that are printed. */
export function flagsFor(
  options: ConnectOptions & { secret?: Ref },
  more: Record<string, string | readonly string[] | undefined> = {},
): string {
  const { kubeconfig, context, as, asGroup, namespace, values, secret } = options;
  const flags = {
    kubeconfig,
    context,
    as,
    'as-group': asGroup,
    namespace,
    values,
    secret: secret && namespacedName(secret),
    ...more,
  };
  return Object.entries(flags)
    .flatMap(([flag, value = []]) => [value].flat().map((each) => ` --${flag} ${sh`${each}`}`))
    .join('');
}
