/** What the planner is given, and what it returns. */
import type { Fact } from '../../../core/fact.ts';
import { someOf } from '../../../core/text.ts';
import { changedParts, type DataFingerprint, type Fingerprint } from './fingerprint.ts';
import type { InfraPool, Pool } from './pool.ts';
import type { PoolRecord } from './pool-record.ts';

export interface PoolFacts {
  readonly pool: Pool;
  readonly record?: PoolRecord;
  readonly infra: InfraPool;
  /** Undefined while there is no bootstrap data. */
  readonly fingerprint?: Fact<DataFingerprint>;
  /** When that data was last written, by the API server's clock. */
  readonly writtenAt?: number;
  /** Where each instance has data of its own, those whose data is not known to be current. */
  readonly outdated?: readonly string[];
  /** Cluster API is replacing all of those by itself. */
  readonly areSuperseded?: boolean;
  /** A digest of the bootstrap configuration, unless the data may be older than it. */
  readonly config?: string;
  /** What holds a roll back. It completes "not rolling while". */
  readonly obstacle?: string;
  readonly settleMs: number;
  readonly stallMs: number;
  /** For how long this replica has known of the pending change, or that it was undone. */
  readonly heldMs: number;
  /** For how long it has seen the roll get no further. A command cannot know, and leaves it out. */
  readonly idleMs?: number;
  readonly now: number;
}

export interface PoolEvent {
  readonly action:
    | 'bootstrap-recorded'
    | 'bootstrap-changed'
    | 'bootstrap-change-undone'
    | 'bootstrap-not-understood'
    | 'roll-waiting'
    | 'roll-unsupported'
    | 'roll-by-provider'
    | 'roll-not-needed'
    | 'pool-rolled'
    | 'roll-stalled'
    | 'roll-done';
  readonly message: string;
  readonly changed?: readonly string[];
  /** For an event that any replica may report, and again. The others are reported by whoever stores the record. */
  readonly dedupKey?: string;
}

export interface Step {
  /** To be stored first. */
  readonly record?: PoolRecord;
  readonly events: readonly PoolEvent[];
  /** A roll that is due: what to ask the provider for, after what delay, and the step that follows. */
  readonly ask?: { readonly request: string; readonly delayMs: number; readonly after: Step };
  readonly waitMs?: number;
}

export function changeEvent(
  action: PoolEvent['action'],
  from: Fingerprint,
  to: Fingerprint,
  outcome: string,
): PoolEvent {
  const changed = changedParts(from, to);
  return { action, changed, message: `Bootstrap data changed (${someOf(changed, 6)}); ${outcome}` };
}
