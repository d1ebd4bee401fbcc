/** Paces restarts, so that the registry is not met by every pod at once. The replicas share one table of turns. */
import { Type, type Static } from '@sinclair/typebox';

export const AT_ONCE = 20;
/** A turn that was not used by then is given up, so that no outage ends in a storm. */
const VALID_MS = 5000;

export const Turn = Type.Object({
  /** When the restart may go. */
  at: Type.Number(),
  /** When it would, if none went at once. The next turn follows from the latest of these. */
  slot: Type.Number(),
  /** The workload's previous restart, so that a turn serves only once. */
  after: Type.Number(),
});
export type Turn = Static<typeof Turn>;

/** Undefined if it has no turn. */
export const waitFor = (turn: Turn | undefined, after: number, now: number): number | undefined =>
  turn?.after === after && now < turn.at + VALID_MS ? Math.max(0, turn.at - now) : undefined;

/** Gives the workload the next turn, unless it has one, and drops those that no longer count. */
export function takeTurn(
  turns: Map<string, Turn>,
  key: string,
  after: number,
  perMinute: number,
  now: number,
): void {
  if (waitFor(turns.get(key), after, now) !== undefined) return;
  const intervalMs = 60_000 / perMinute;
  let slot = now;
  for (const [other, turn] of turns) {
    slot = Math.max(slot, Math.round(turn.slot + intervalMs));
    if (turn.slot + intervalMs < now && turn.at + VALID_MS < now) turns.delete(other);
  }
  turns.set(key, { at: Math.max(now, Math.round(slot - (AT_ONCE - 1) * intervalMs)), slot, after });
}
