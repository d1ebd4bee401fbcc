/** MachineConfigPools that go on holding, and booting machines with, credentials that the source no longer has. */
import { entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { whyUnusable } from '../../core/credentials/usable.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import { namesOf, type MachineConfigPool } from '../../core/objects.ts';
import { hourly, setGauge } from '../../runtime/recorder.ts';
import { machineConfigPools, secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { whyBehind } from '../machine-config-pools/delay.ts';
import { entriesRenderedIn, readRendered } from '../machine-config-pools/rendered.ts';
import { hasStoredLogins } from '../machines/question.ts';

/** A pool that nothing is known to stop gets this long. A new pull secret reboots no node. */
const PATIENCE_MS = 15 * 60_000;
const RECHECK_MS = 60_000;

const configsOf = ({ spec, status }: MachineConfigPool) =>
  [spec, status].flatMap((each) => each?.configuration?.name || []);

function describe(pool: MachineConfigPool, staleMs: number): string | undefined {
  const { state, fix } = whyBehind(pool, [], true, Date.now());
  const lack = 'so its nodes, and maybe new machines, lack the stored pull secret';
  if (fix) return `It is ${state}, ${lack}. Fix: ${fix}`;
  const why = 'see what it waits for: pullguard status';
  return staleMs > PATIENCE_MS
    ? `It has not finished updating in ${PATIENCE_MS / 60_000} minutes, ${lack}. Fix: ${why}`
    : undefined;
}

export function watchPools({ cluster, queue, gauges, recorderFor }: Runtime): void {
  /** A rendered configuration never changes, and is far larger than its credentials. */
  const rendered = new Map<string, Entries>();
  const staleSince = new Map<string, number>();

  async function check(): Promise<number> {
    const facts = cluster.cached();
    const [source, pools] = await Promise.all([
      facts.get(secrets, GLOBAL_SECRET),
      facts.list({ resource: machineConfigPools }),
    ]);
    const inUse = new Set(pools.flatMap(configsOf));
    for (const name of rendered.keys()) if (!inUse.has(name)) rendered.delete(name);
    for (const name of inUse.difference(rendered)) {
      const entries = await tryRead(readRendered(name, cluster.live()).then(entriesRenderedIn));
      if (!(entries instanceof Unreadable)) rendered.set(name, entries);
    }
    const isOld = (name: string) =>
      !hasStoredLogins(rendered.get(name) ?? entriesOf(source), entriesOf(source));
    // A pool does well not to take a source that is garbage.
    const stale = source && !whyUnusable(source) ? pools.filter((pool) => configsOf(pool).some(isOld)) : [];
    setGauge(gauges.stalePools, namesOf(stale));
    for (const name of staleSince.keys()) if (!gauges.stalePools.has(name)) staleSince.delete(name);
    for (const pool of stale) {
      const message = describe(
        pool,
        performance.now() - staleSince.getOrInsert(pool.metadata.name, performance.now()),
      );
      if (message) {
        recorderFor(machineConfigPools, pool).emit(
          'pool-stale',
          message,
          `${hourly()} ${source?.metadata.resourceVersion ?? ''}`,
        );
      }
    }
    return RECHECK_MS;
  }

  const onChange = () => queue.add('stale pools', check);
  cluster.watch({ resource: machineConfigPools }, { onChange });
  cluster.watch({ resource: secrets, ...GLOBAL_SECRET }, { onChange });
}
