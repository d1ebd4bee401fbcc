/** Where the audit log is read from: files, standard input or the replicas' pods. */
import { messageOf } from '../../core/text.ts';
import { displayName, readBytes } from '../../input/documents.ts';
import { readLines, type LineReader } from '../../input/lines.ts';
import type { ClusterChoice } from '../../kubernetes/connection.ts';
import { failedWith } from '../../runtime/cluster.ts';
import { pods } from '../../runtime/resources.ts';

const POD_LOG_TIMEOUT_MS = 120_000;

export async function readLogFiles(paths: readonly string[], onLine: LineReader): Promise<void> {
  for (const path of paths) await readLines(displayName(path), readBytes(path), onLine);
}

/** Returns what could not be read. */
export async function readPodLogs(
  options: ClusterChoice & { namespace?: string },
  onLine: LineReader,
): Promise<string[]> {
  const { withInstallation } = await import('../installation.ts');
  return withInstallation(options, async ({ connection, facts, namespace }) => {
    const replicas = await facts.list({
      resource: pods,
      namespace,
      label: 'app.kubernetes.io/name=pullguard',
    });
    if (replicas.length === 0) {
      throw new Error(
        `there are no pullguard pods in the namespace ${namespace}; pass a saved log, or --namespace`,
      );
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
          gaps.push(`the ${previous ? 'previous ' : ''}log of pod ${metadata.name}: ${messageOf(error)}`);
        }
      }
    }
    if (logsRead === 0) throw new Error(`cannot read ${gaps.join('; ')}`);
    return gaps;
  });
}
