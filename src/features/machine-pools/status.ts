import { isOptedIn, type Step } from './core/roll-plan.ts';
import { label } from '../../core/names.ts';
import type { MachinePool } from '../../core/objects.ts';
import { inLanes } from '../../runtime/limiter.ts';
import { surveyPool } from './facts.ts';
import { machinePools } from '../../runtime/resources.ts';
import type { Surveyor } from '../../runtime/status.ts';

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

export async function surveyPools({ settings, facts, state }: Surveyor) {
  const isListed = ({ metadata }: MachinePool) =>
    settings.machinePools.namespaces.includes(metadata.namespace ?? '');
  const pools = (await facts.list({ resource: machinePools })).filter(
    (pool) => isListed(pool) || isOptedIn(pool),
  );
  return inLanes(pools, async (pool) => {
    const name = label(pool.metadata);
    if (!isOptedIn(pool)) return { name, state: 'not opted in' };
    if (!isListed(pool)) {
      return { name, state: 'not watched', note: 'add its namespace to machinePools.namespaces' };
    }
    return { name, ...describe(await surveyPool(pool, state, settings, facts)) };
  });
}
