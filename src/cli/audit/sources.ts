/** Where the audit log is read from: files, standard input, or the replicas' pods and the stored history. */
import { factOr, Unreadable } from '../../core/fact.ts';
import { HISTORY_CONFIG_MAP, parseHistory, type History } from '../../features/history/core/history.ts';
import { displayName, readBytes } from '../../input/documents.ts';
import { readLines, type LineReader } from '../../input/lines.ts';
import type { ClusterChoice } from '../../kubernetes/kubeconfig.ts';
import { failedWith } from '../../runtime/cluster.ts';
import { tryRead } from '../../runtime/facts.ts';
import { configMaps, pods } from '../../runtime/resources.ts';
import type { Installation } from '../installation.ts';

const POD_LOG_TIMEOUT_MS = 120_000;

export async function readLogFiles(paths: readonly string[], onLine: LineReader): Promise<void> {
  for (const path of paths) await readLines(displayName(path), readBytes(path), onLine);
}

/** The gaps say what could not be read. */
async function readPodLogs(
  { connection, facts, namespace }: Installation,
  onLine: LineReader,
): Promise<{ logsRead: number; gaps: string[] }> {
  const replicas = await tryRead(
    facts.list({ resource: pods, namespace, label: 'app.kubernetes.io/name=pullguard' }),
  );
  if (replicas instanceof Unreadable) return { logsRead: 0, gaps: [`the pods' logs: ${replicas.message}`] };
  if (replicas.length === 0) {
    return { logsRead: 0, gaps: [`a log: there are no pullguard pods in the namespace ${namespace}`] };
  }
  const gaps: string[] = [];
  let logsRead = 0;
  for (const { metadata, status } of replicas) {
    const restarted = status?.containerStatuses?.some(({ restartCount = 0 }) => restartCount > 0);
    for (const previous of restarted ? [true, false] : [false]) {
      const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${metadata.name}/log?container=pullguard&previous=${String(previous)}`;
      try {
        await connection.stream({ method: 'GET', path, timeoutMs: POD_LOG_TIMEOUT_MS }, (body) =>
          readLines(metadata.name, body, onLine),
        );
        logsRead++;
      } catch (error) {
        // The kubelet answers 400 once it has removed the previous container.
        if (previous && failedWith(error, 400)) continue;
        if (!(error instanceof Unreadable)) throw error;
        gaps.push(`the ${previous ? 'previous ' : ''}log of pod ${metadata.name}: ${error.message}`);
      }
    }
  }
  return { logsRead, gaps };
}

/** Undefined if no replica has written one yet. */
async function readHistory({ facts, namespace }: Installation): Promise<History | undefined> {
  const stored = await facts.get(configMaps, { namespace, name: HISTORY_CONFIG_MAP.name });
  if (!stored?.data?.[HISTORY_CONFIG_MAP.key]) return undefined;
  const history = parseHistory(stored.data);
  if (!history) throw new Unreadable('it is not a history that this release can read');
  return history;
}

/** The history is read first. Returns what could not be read, and throws if that is everything. */
export async function readCluster(
  options: ClusterChoice & { namespace?: string },
  onHistory: (history: History) => void,
  onLine: LineReader,
): Promise<string[]> {
  const { withInstallation } = await import('../installation.ts');
  return withInstallation(options, async (installation) => {
    const read = await tryRead(readHistory(installation));
    const history = factOr(read, undefined);
    if (history) onHistory(history);
    const { logsRead, gaps } = await readPodLogs(installation, onLine);
    if (read instanceof Unreadable) {
      gaps.push(`the history in ConfigMap ${HISTORY_CONFIG_MAP.name}: ${read.message}`);
    }
    if (logsRead === 0 && !history) {
      throw new Error(`cannot read ${gaps.join('; ')}; pass a saved log, or --namespace`);
    }
    return gaps;
  });
}
