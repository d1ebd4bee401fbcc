/** How far a roll has got. */
import { plural } from '../../../core/text.ts';
import type { Pool } from './pool.ts';
import type { Roll } from './pool-record.ts';
import type { PoolFacts } from './step.ts';

export type Sight = Pick<PoolFacts, 'pool' | 'infra'>;

export function countReplaced(roll: Roll, { instances }: Pool): number {
  const left = new Set(instances ?? roll.instances);
  return roll.instances.filter((id) => !left.has(id)).length;
}

export const hasStarted = (roll: Roll, { pool, infra }: Sight): boolean =>
  roll.by !== 'pullguard' || infra.accepted === roll.request || countReplaced(roll, pool) > 0;

export const describeProgress = (roll: Roll, pool: Pool): string =>
  `${countReplaced(roll, pool)} of ${roll.instances.length} replaced, and ${pool.ready} of ${plural(pool.replicas, 'node')} Ready`;
