import { isOptedIn, type Step } from './core/roll-plan.ts';
import { namespacedName } from '../../core/names.ts';
import type { MachinePool } from '../../core/objects.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { planPool } from './facts.ts';
import { machinePools } from '../../runtime/resources.ts';
import type { StatusContext } from '../../runtime/status.ts';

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

export async function surveyPools({ settings, facts, state }: StatusContext) {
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
    return { name, ...describe(await planPool(pool, state, settings, facts)) };
  });
}
