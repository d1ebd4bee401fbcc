/** Applies changes to the stored history. Both replicas do, and every write is conditional. */
import type { Digester } from '../../core/digest.ts';
import { MANAGED_BY } from '../../core/names.ts';
import { configMaps } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { HISTORY, HISTORY_CONFIG_MAP, type History } from './history.ts';

export type HistoryChange = (history: History, digest: Digester) => History;

/** Past the rotation's own writes, and long enough for a burst to become one write. */
const BATCH_MS = 500;
/** While the history cannot be written, no more than it could hold is kept. */
const MOST_WAITING = 200;

export function historyWriter({ cluster, queue, namespace }: Runtime): (change: HistoryChange) => void {
  const metadata = { namespace, name: HISTORY_CONFIG_MAP, labels: MANAGED_BY };
  let waiting: HistoryChange[] = [];

  async function flush(): Promise<undefined> {
    const changes = new Set(waiting);
    const facts = cluster.live();
    const [seen, { digest }] = await Promise.all([
      facts.get(configMaps, metadata),
      readState(facts, namespace),
    ]);
    // One that cannot be read is evidence, so it stays until someone saves and deletes it.
    const stored = HISTORY.in(seen);
    const empty: History = { version: 1, since: new Date().toISOString(), entries: [] };
    const history = [...changes].reduce((result, change) => change(result, digest), stored ?? empty);
    if (history !== stored) {
      const data = HISTORY.asData(history);
      await (seen
        ? cluster.patch(configMaps, seen, { data })
        : cluster.create(configMaps, { metadata, data }));
    }
    waiting = waiting.filter((change) => !changes.has(change));
    return undefined;
  }

  return (change) => {
    waiting = [...waiting, change].slice(-MOST_WAITING);
    queue.add('history', flush, BATCH_MS);
  };
}
