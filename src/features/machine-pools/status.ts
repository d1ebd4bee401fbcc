import type { Health } from '../../core/answer.ts';
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { MachinePool } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Section } from '../../runtime/report.ts';
import { machinePools } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { isOptedIn, whyFrozen } from './core/pool.ts';
import { countReplaced, type Roll } from './core/pool-record.ts';
import { planRoll } from './core/roll-plan.ts';
import { readPool, type PoolReading } from './facts.ts';

export const POOL_HEALTH = {
  current: 'ok',
  stale: 'failing',
  'asked for': 'failing',
  'under way': 'failing',
  unknown: 'unknown',
  'not recorded': 'note',
  'not opted in': 'note',
  'not watched': 'note',
} as const satisfies Record<string, Health>;

interface PoolStatus {
  readonly state: keyof typeof POOL_HEALTH;
  readonly note?: string;
  /** While instances with earlier data are left. */
  readonly roll?: { readonly replaced: number; readonly of: number };
  readonly fix?: string;
  /** What pullguard has seen of the instances. Undefined if it keeps no record of them. */
  readonly seen?: {
    readonly outdated: readonly string[] | 'all';
    /** Without a roll, the first fingerprint stands for what the instances have, though nothing shows that. */
    readonly wasRolled: boolean;
  };
}

function describeRoll(roll: Roll, { pool, infra }: PoolReading): PoolStatus {
  const [replaced, of] = [countReplaced(roll, pool), roll.instances.length];
  const progress = `${replaced} of ${of} replaced`;
  const status = (state: PoolStatus['state'], note: string) => ({
    state,
    note,
    roll: { replaced, of },
    seen: { outdated: roll.instances, wasRolled: true },
  });
  if (roll.by === 'nobody') {
    return status(
      'stale',
      `its data changed, and this kind of pool is not rolled: replace its instances (${progress})`,
    );
  }
  return replaced > 0 || roll.by === 'provider' || infra.accepted === roll.request
    ? status('under way', `its roll is under way: ${progress}`)
    : status('asked for', 'its roll was asked for, and the provider has not started it');
}

function describe(reading: PoolReading): PoolStatus {
  const { record, events, ask } = planRoll({ ...reading, heldMs: 0 });
  const last = events.at(-1);
  if (!record || !factOr(reading.fingerprint, undefined)) return { state: 'unknown', note: last?.message };
  const seen = { outdated: 'all', wasRolled: false } as const;
  if (last?.action === 'roll-waiting') return { state: 'stale', note: last.message, seen };
  if (record.pending) {
    const when = ask ? 'its roll is due' : `it rolls once that has held for ${reading.settleMs / 1000} s`;
    return { state: 'stale', note: `its data changed, and ${when}`, seen };
  }
  if (record.roll) return describeRoll(record.roll, reading);
  if (last?.action === 'bootstrap-recorded') {
    return { state: 'not recorded', note: 'its first fingerprint rolls nothing' };
  }
  const wasRolled = record.rollDone ?? false;
  return {
    state: 'current',
    note: wasRolled ? 'its last roll is done' : undefined,
    seen: { outdated: [], wasRolled },
  };
}

/** Those that opted in, or could. */
export const describePools = memo(
  async (context: CommandContext): Promise<(PoolStatus & { name: string })[]> => {
    const { settings, facts } = context;
    const isListed = ({ metadata }: MachinePool) =>
      settings.machinePools.namespaces.includes(metadata.namespace ?? '');
    const describePool = async (pool: MachinePool): Promise<PoolStatus> => {
      if (!isOptedIn(pool)) return { state: 'not opted in' };
      if (!isListed(pool)) {
        return { state: 'not watched', note: 'add its namespace to machinePools.namespaces' };
      }
      const reading = await tryRead(readPool(pool, await readStateOrBlank(context), settings, facts));
      if (reading instanceof Unreadable) return { state: 'unknown', note: reading.message };
      const [status, frozen] = [describe(reading), whyFrozen(pool)];
      return frozen
        ? { ...status, note: [status.note, frozen.reason].filter(Boolean).join('; '), fix: frozen.fix }
        : status;
    };
    const pools = (await facts.list({ resource: machinePools })).filter(
      (pool) => isListed(pool) || isOptedIn(pool),
    );
    return mapLimited(pools, async (pool) => ({
      name: namespacedName(pool.metadata),
      ...(await describePool(pool)),
    }));
  },
);

export const machinePoolsStatus: Section = {
  title: 'Machine pools',
  async read(context) {
    const pools = await describePools(context);
    return {
      rows: pools.map(({ name, state, note, fix }) => ({
        health: fix && state === 'current' ? 'note' : POOL_HEALTH[state],
        state,
        name,
        detail: note,
        fix,
      })),
      json: { machinePools: pools.map((pool) => ({ ...pool, seen: undefined })) },
    };
  },
};
