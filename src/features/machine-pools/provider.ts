/** What pullguard needs from an infrastructure provider. Cluster API has no contract for asking for a roll. */
import type { CapiCluster, MachinePool } from '../../core/objects.ts';
import type { Cluster } from '../../runtime/cluster.ts';
import type { Facts, Key } from '../../runtime/facts.ts';
import type { Resource } from '../../runtime/resources.ts';
import type { InfraPool } from './core/pool.ts';

export interface ProviderPool extends InfraPool {
  /** What holds a roll back, completing "not rolling while". Asked only when a change is pending. */
  findObstacle?(cluster: CapiCluster | undefined): Promise<string | undefined>;
  /** Stores the request on the object, on condition that it has not changed since it was read. */
  requestRoll?(cluster: Cluster, request: string): Promise<void>;
}

export interface PoolProvider {
  /** The kind that a MachinePool's `infrastructureRef` names. */
  readonly resource: Resource;
  readonly watch: boolean;
  read(ref: Key, pool: MachinePool, facts: Facts): Promise<ProviderPool>;
}
