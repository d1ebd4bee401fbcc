import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { PULLGUARD, refOf } from '../../core/names.ts';
import { failedWith } from '../../runtime/cluster.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { configMaps, pods } from '../../runtime/resources.ts';
import { HISTORY, HISTORY_CONFIG_MAP } from '../history/history.ts';
import type { Timeline } from './timeline.ts';

/** Reads the stored history and the replicas' logs into a timeline. Returns what could not be read, and throws if that is everything. */
export async function readClusterLog(
  { api, facts, installation }: CommandContext,
  timeline: Timeline,
): Promise<string[]> {
  const { namespace } = installation;
  const gaps: string[] = [];
  const stored = facts.get(configMaps, { namespace, name: HISTORY_CONFIG_MAP });
  const history = await tryRead(stored.then((configMap) => HISTORY.in(configMap)));
  if (history instanceof Unreadable) {
    gaps.push(`the history in ConfigMap ${HISTORY_CONFIG_MAP}: ${history.message}`);
  } else if (history) timeline.addHistory(history);

  const replicas = await tryRead(
    facts.list({ resource: pods, namespace, label: `app.kubernetes.io/name=${PULLGUARD}` }),
  );
  if (replicas instanceof Unreadable) gaps.push(`the pods' logs: ${replicas.message}`);
  else if (replicas.length === 0) {
    gaps.push(`a log: there are no pullguard pods in the namespace ${namespace}`);
  }

  let isAnyRead = timeline.history !== undefined;
  for (const pod of factOr(replicas, [])) {
    const restarted = pod.status?.containerStatuses?.some(({ restartCount = 0 }) => restartCount > 0);
    for (const previous of restarted ? [true, false] : [false]) {
      const failure = await tryRead(api.podLog(refOf(pod), previous, (line) => timeline.addLogLine(line)));
      if (!(failure instanceof Unreadable)) isAnyRead = true;
      // The kubelet answers 400 once it has removed the previous container.
      else if (!previous || !failedWith(failure, 400)) {
        gaps.push(`the ${previous ? 'previous ' : ''}log of pod ${pod.metadata.name}: ${failure.message}`);
      }
    }
  }
  if (!isAnyRead) throw new Error(`cannot read ${gaps.join('; ')}; pass a saved log, or --namespace`);
  return gaps;
}
