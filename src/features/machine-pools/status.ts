import { tryRead, Unreadable } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { MachinePool } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { machinePools } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { isOptedIn } from './core/pool.ts';
import { describePlan, POOL_HEALTH, withLag, type PoolStatus } from './core/pool-status.ts';
import type { PoolKind, PoolObject } from './facts.ts';
import { MACHINE_POOL, readData, readLag } from './machine-pool.ts';

export type NamedStatus = PoolStatus & { readonly name: string };

const isListed = ({ metadata }: PoolObject, { settings }: CommandContext): boolean =>
  settings.machinePools.namespaces.includes(metadata.namespace ?? '');

/** How a pool is by pullguard's record of it. */
export async function describeRecorded(
  kind: PoolKind,
  pool: PoolObject,
  context: CommandContext,
): Promise<PoolStatus> {
  if (!isOptedIn(pool)) return { state: 'not opted in' };
  if (!isListed(pool, context)) {
    return { state: 'not watched', note: 'add its namespace to machinePools.namespaces' };
  }
  return describePlan(await kind.read(pool, { ...context, state: await readStateOrBlank(context) }));
}

export async function orUnknown(status: Promise<PoolStatus>): Promise<PoolStatus> {
  const known = await tryRead(status);
  return known instanceof Unreadable ? { state: 'unknown', note: known.message } : known;
}

/** Those that opted in, or could, and any other whose data is behind what it is made from. */
export const describePools = memo(async (context: CommandContext): Promise<NamedStatus[]> => {
  const { facts } = context;
  const describe = async (pool: MachinePool) => {
    const { lag } = await readLag(pool, await readData(pool, facts), {
      ...context,
      state: await readStateOrBlank(context),
    });
    return withLag(await describeRecorded(MACHINE_POOL, pool, context), lag);
  };
  const described = await mapLimited(await facts.list({ resource: machinePools }), async (pool) => {
    const status = await orUnknown(describe(pool));
    return isListed(pool, context) || status.state !== 'not opted in'
      ? [{ name: namespacedName(pool.metadata), ...status }]
      : [];
  });
  return described.flat();
});

export const rowOf = ({ name, state, note, fix }: NamedStatus): Row => ({
  health: fix && state === 'current' ? 'note' : POOL_HEALTH[state],
  state,
  name,
  detail: note,
  fix,
});

export const machinePoolsStatus: Section = {
  title: 'Machine pools',
  async read(context) {
    const pools = await describePools(context);
    return {
      rows: pools.map(rowOf),
      json: { machinePools: pools.map((pool) => ({ ...pool, seen: undefined })) },
    };
  },
};
