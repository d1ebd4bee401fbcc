import { namespacedName } from '../../core/names.ts';
import type { MachinePool } from '../../core/objects.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { machinePools } from '../../runtime/resources.ts';
import type { Health, StatusContext, StatusSection } from '../../runtime/status.ts';
import { isOptedIn, type Step } from './core/roll-plan.ts';
import { planPool } from './facts.ts';

function describe({ news, tag, waitMs }: Step): { state: string; note?: string } {
  if (waitMs) {
    return { state: 'stale', note: `its data changed, and it rolls in ${Math.ceil(waitMs / 1000)} s` };
  }
  if (tag) return { state: 'stale', note: 'its data changed, and its roll is due' };
  switch (news?.reason) {
    case undefined:
    case 'pool-rolled':
    case 'bootstrap-change-undone':
      return { state: 'current' };
    case 'bootstrap-recorded':
      return { state: 'not recorded', note: 'its first fingerprint rolls nothing' };
    default:
      return { state: news?.changed ? 'stale' : 'unknown', note: news?.message };
  }
}

async function describePools({
  settings,
  facts,
  readState,
}: StatusContext): Promise<{ name: string; state: string; note?: string }[]> {
  const isListed = ({ metadata }: MachinePool) =>
    settings.machinePools.namespaces.includes(metadata.namespace ?? '');
  const pools = (await facts.list({ resource: machinePools })).filter(
    (pool) => isListed(pool) || isOptedIn(pool),
  );
  return mapLimited(pools, async (pool) => {
    const name = namespacedName(pool.metadata);
    if (!isOptedIn(pool)) return { name, state: 'not opted in' };
    if (!isListed(pool)) {
      return { name, state: 'not watched', note: 'add its namespace to machinePools.namespaces' };
    }
    return { name, ...describe(await planPool(pool, await readState(), settings, facts)) };
  });
}

const HEALTH: Record<string, Health> = { current: 'ok', stale: 'failing', unknown: 'unknown' };

export const machinePoolsStatus: StatusSection = {
  key: 'machinePools',
  title: 'Machine pools',
  async read(context) {
    const pools = await describePools(context);
    return {
      rows: pools.map(({ name, state, note }) => ({
        health: HEALTH[state] ?? 'note',
        state,
        name,
        detail: note,
      })),
      json: pools,
    };
  },
};
