/** New data reaches the launch template at once, so an instance may boot with a change that is then undone. */
import { someOf } from '../../../core/text.ts';
import { changedParts } from './fingerprint.ts';
import type { PoolRecord } from './pool-record.ts';
import type { PoolFacts, Step } from './step.ts';

/** For a pool whose data is what its record calls current. */
export function followUndone(record: PoolRecord, { pool, settleMs, heldMs }: PoolFacts): Step {
  const { current, pending, before } = record;
  if (!pending && !before && !record.strays) return { record, events: [] };
  const [known, earlier] = [new Set(before ?? pool.instances), new Set(record.strays)];
  const found = (pool.instances ?? [...earlier]).filter((id) => earlier.has(id) || !known.has(id));
  const strays = found.length > 0 ? found : undefined;
  if (!pending) {
    const isSettled = !before || heldMs >= settleMs;
    return {
      record: { ...record, strays, before: isSettled ? undefined : before },
      events: [],
      waitMs: isSettled ? undefined : settleMs - heldMs,
    };
  }
  const changed = changedParts(current, pending);
  const message = `The change to ${someOf(changed, 6)} was undone; nothing is rolled`;
  return {
    record: {
      ...record,
      strays,
      pending: undefined,
      claim: undefined,
      before: pool.replicas > 0 ? before : undefined,
    },
    events: [{ action: 'bootstrap-change-undone', message, changed }],
    waitMs: 0,
  };
}
