/** What the plan for a pool means to someone who asks how it is. */
import type { Health } from '../../../core/answer.ts';
import { factOr } from '../../../core/fact.ts';
import { someOf } from '../../../core/text.ts';
import { requestFor, type PoolRecord, type Roll } from './pool-record.ts';
import type { Lag } from './regeneration.ts';
import { countReplaced, describeProgress, hasStarted } from './roll.ts';
import { planRoll } from './roll-plan.ts';
import { describeRefusal, describeStall, retryCommand } from './stall.ts';
import type { PoolFacts } from './step.ts';

export const POOL_HEALTH = {
  current: 'ok',
  stale: 'failing',
  'asked for': 'failing',
  'under way': 'failing',
  stalled: 'failing',
  unknown: 'unknown',
  'not recorded': 'note',
  'not opted in': 'note',
  'not watched': 'note',
} as const satisfies Record<string, Health>;

export interface PoolStatus {
  readonly state: keyof typeof POOL_HEALTH;
  readonly note?: string;
  /** While it is not done. */
  readonly roll?: { readonly replaced: number; readonly of: number; readonly ready: number };
  readonly fix?: string;
  /** What pullguard has seen of the instances. Undefined if it keeps no record of them. */
  readonly seen?: {
    readonly outdated: readonly string[] | 'all';
    /** Without a roll, the first fingerprint stands for what the instances have, though nothing shows that. */
    readonly wasRolled: boolean;
  };
}

type Reading = Omit<PoolFacts, 'heldMs' | 'idleMs'>;

const ALL_OUTDATED = { outdated: 'all', wasRolled: false } as const;

export const joinNotes = (...notes: (string | undefined)[]): string | undefined =>
  notes.filter(Boolean).join('; ') || undefined;

function describeRoll(record: PoolRecord, roll: Roll, reading: Reading): PoolStatus {
  const { pool } = reading;
  const status = (state: PoolStatus['state'], note: string, fix?: string) => ({
    state,
    note,
    fix,
    roll: { replaced: countReplaced(roll, pool), of: roll.instances.length, ready: pool.ready },
    seen: { outdated: [...roll.instances, ...(record.strays ?? [])], wasRolled: true },
  });
  const progress = describeProgress(roll, pool);
  if (roll.by === 'nobody') {
    return status(
      'stale',
      `its data changed, and this kind of pool is not rolled: replace its instances (${progress})`,
    );
  }
  if (roll.stalled) {
    const { reason, fix } = describeStall(record, roll, reading);
    return status('stalled', `its roll makes no progress: ${reason}`, fix);
  }
  return hasStarted(roll, reading)
    ? status('under way', `its roll is under way: ${progress}`)
    : status('asked for', 'its roll was asked for, and the provider has not started it');
}

function describeAtRest(record: PoolRecord, { infra }: Reading): PoolStatus {
  const { strays, before, rollDone: wasRolled = false } = record;
  if (strays) {
    const retry = retryCommand(record, infra);
    return {
      state: 'stale',
      note: `${someOf(strays, 3)} may have been launched with a change that was then undone`,
      fix: `replace ${strays.length > 1 ? 'them' : 'it'}${retry ? `, or roll the whole pool: ${retry}` : ''}`,
      seen: { outdated: strays, wasRolled },
    };
  }
  if (before) {
    return {
      state: 'unknown',
      note: 'a change was just undone, and an instance that has it may not be listed yet',
    };
  }
  return {
    state: 'current',
    note: wasRolled ? 'its last roll is done' : undefined,
    seen: { outdated: [], wasRolled },
  };
}

export function describePlan(reading: Reading): PoolStatus {
  const { record, events } = planRoll({ ...reading, heldMs: 0 });
  const last = events.at(-1);
  if (record?.roll?.stalled && !record.pending) return describeRoll(record, record.roll, reading);
  if (!record || !factOr(reading.fingerprint, undefined)) return { state: 'unknown', note: last?.message };
  if (last?.action === 'roll-waiting') return { state: 'stale', note: last.message, seen: ALL_OUTDATED };
  if (record.pending) {
    const note = `its data changed, and it rolls once that has held for ${reading.settleMs / 1000} s`;
    if (!record.claim?.refusal) return { state: 'stale', note, seen: ALL_OUTDATED };
    const { reason, fix } = describeRefusal(record.claim.refusal, requestFor(record.pending), reading);
    return { state: 'stalled', note: reason, fix, seen: ALL_OUTDATED };
  }
  if (record.roll) return describeRoll(record, record.roll, reading);
  if (last?.action === 'bootstrap-recorded') {
    return { state: 'not recorded', note: 'its first fingerprint rolls nothing' };
  }
  return describeAtRest(record, reading);
}

/** However its instances match the data, a pool is not current while the data is behind what it is made from. */
export function withLag(status: PoolStatus, lag: Lag | undefined): PoolStatus {
  if (!lag) return status;
  const note = status.note?.includes(lag.reason) ? status.note : joinNotes(status.note, lag.reason);
  const noted = { ...status, note, fix: lag.fix ?? status.fix };
  if (POOL_HEALTH[status.state] === 'failing') return noted;
  return { ...noted, state: lag.state, seen: lag.state === 'stale' ? ALL_OUTDATED : status.seen };
}
