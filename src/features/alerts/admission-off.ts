/** Webhooks fail open, and so does a deleted configuration: nothing else shows it. */
import { PULLGUARD } from '../../core/names.ts';
import type { Facts } from '../../runtime/facts.ts';
import { releaseNameOf, restoreRelease, WEBHOOKS } from '../../runtime/installation.ts';
import { hourly, setGauge } from '../../runtime/recorder.ts';
import { configMaps, mutatingWebhooks, validatingWebhooks } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import type { Values } from '../dependents/copy-reconciler.ts';
import type { Declared } from '../dependents/core/entry.ts';

/** Helm makes the configurations last. */
const INSTALLED_WITHIN_MS = 60_000;
const RECHECK_MS = 30_000;

/** The kinds of the configurations that the chart makes for these values, and that are gone or empty. */
export async function missingWebhooks(
  { source, dependents }: Declared,
  namespace: string,
  facts: Facts,
): Promise<string[]> {
  const configMap = await facts.get(configMaps, { namespace, name: PULLGUARD });
  const mutates =
    dependents.some(({ format }) => format === 'machine-api') || configMap?.data?.linksNewAccounts;
  const wanted = [...(source ? [validatingWebhooks] : []), ...(mutates ? [mutatingWebhooks] : [])];
  const found = await Promise.all(wanted.map((resource) => facts.get(resource, { name: PULLGUARD })));
  return wanted.filter((_, index) => !found[index]?.webhooks?.length).map(({ kind }) => kind);
}

export function watchAdmission(
  { cluster, queue, gauges, recorderFor, namespace }: Runtime,
  values: Values,
): void {
  const ref = { namespace, name: PULLGUARD };
  /** From when the absence of each kind is news. */
  const dueAt = new Map<string, number>();
  const check = async () => {
    const read = async (facts: Facts) => missingWebhooks(await values.read(facts), namespace, facts);
    const missing = await confirmed(cluster, read, ({ length }) => length > 0);
    for (const kind of dueAt.keys()) if (!missing.includes(kind)) dueAt.delete(kind);
    setGauge(gauges.missingWebhooks, missing);
    const configMap = await cluster.cached().get(configMaps, ref);
    for (const kind of missing) {
      if (
        !configMap ||
        performance.now() < dueAt.getOrInsert(kind, performance.now() + INSTALLED_WITHIN_MS)
      ) {
        continue;
      }
      const fix = restoreRelease({ namespace, release: releaseNameOf(configMap) });
      const message = `The ${kind} ${PULLGUARD} is gone, so the API server does not call pullguard. Fix: ${fix}`;
      recorderFor(configMaps, configMap).emit('admission-off', message, hourly());
    }
    return RECHECK_MS;
  };
  for (const resource of WEBHOOKS) {
    const onChange = () => {
      // One that was here a moment ago is not still on its way.
      dueAt.set(resource.kind, 0);
      queue.add('admission', check);
    };
    cluster.watch({ resource, name: PULLGUARD }, { onChange });
  }
  queue.add('admission', check);
}
