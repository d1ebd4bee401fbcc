/** The cluster that a command reads, and what it shows of an installed pullguard. */
import { factOr, Unreadable } from '../core/fact.ts';
import type { Settings } from '../core/settings.ts';
import { messageOf } from '../core/text.ts';
import { parseValues, readValues, VALUES_CONFIG_MAP } from '../input/values.ts';
import { Api } from '../kubernetes/api.ts';
import { Connection, ImpersonationRefused } from '../kubernetes/connection.ts';
import type { ClusterChoice } from '../kubernetes/kubeconfig.ts';
import { failedWith } from '../runtime/cluster.ts';
import { tryRead, type Facts } from '../runtime/facts.ts';
import { configMaps, validatingWebhooks } from '../runtime/resources.ts';

/** As many as kubectl makes. */
const THROTTLED_RETRIES = 10;

export interface Installation {
  readonly connection: Connection;
  readonly api: Api;
  readonly facts: Facts;
  /** pullguard's, or where it would go. */
  readonly namespace: string;
}

export async function withInstallation<T>(
  options: ClusterChoice & { namespace?: string },
  use: (found: Installation) => Promise<T>,
): Promise<T> {
  const connection = await Connection.open(options, { retries: THROTTLED_RETRIES });
  try {
    const api = new Api(connection);
    const facts = api.live();
    const webhooks = await facts.get(validatingWebhooks, { name: 'pullguard' }).catch((error: unknown) => {
      // Being refused this is no reason to stop. Not reaching the cluster is.
      if (failedWith(error, 403) && !(error instanceof ImpersonationRefused)) return undefined;
      throw new Error(
        `${connection.server}: ${failedWith(error, 401) ? 'you are not logged in' : messageOf(error)}`,
        { cause: error },
      );
    });
    const namespace =
      options.namespace ?? webhooks?.webhooks?.[0]?.clientConfig?.service?.namespace ?? 'pullguard';
    return await use({ connection, api, facts, namespace });
  } finally {
    await connection.close();
  }
}

/** From the file if there is one, or else the installed values, or else the chart's defaults. */
export async function settingsFor(
  file: string | undefined,
  { facts, namespace }: Installation,
): Promise<{ settings: Settings; notChecked: string[] }> {
  if (file !== undefined) return { settings: await readValues(file), notChecked: [] };
  const installed = await tryRead(facts.get(configMaps, { namespace, name: VALUES_CONFIG_MAP.name }));
  const values = factOr(installed, undefined)?.data?.[VALUES_CONFIG_MAP.key];
  return {
    settings: parseValues(values ?? '', 'the installed values'),
    notChecked:
      installed instanceof Unreadable
        ? [`the installed values, so the chart's defaults stand in (or pass --values): ${installed.message}`]
        : [],
  };
}
