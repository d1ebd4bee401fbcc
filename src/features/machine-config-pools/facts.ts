/** The rendered MachineConfigs that each pool, and each node, really has. */
import { tryRead, type Fact } from '../../core/fact.ts';
import { groupBy } from '../../core/group-by.ts';
import type { MachineConfig, MachineConfigPool, Node } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { machineConfigPools, nodes } from '../../runtime/resources.ts';
import { configForNewMachines, currentConfigOf, poolOf } from './pool.ts';
import { readRendered } from './rendered.ts';

interface NodeFacts {
  readonly node: Node;
  readonly pool?: MachineConfigPool;
  readonly config: Fact<MachineConfig>;
}

export interface MachineConfigPoolFacts {
  readonly pool: MachineConfigPool;
  /** What the pool is to have, what it last had on every node, and what a new machine is served. */
  readonly desired: Fact<MachineConfig>;
  readonly current: Fact<MachineConfig>;
  readonly forNewMachines: Fact<MachineConfig>;
  readonly members: readonly NodeFacts[];
}

export async function readNode(node: Node, facts: Facts): Promise<NodeFacts> {
  const pool = poolOf(node, await facts.list({ resource: machineConfigPools }));
  return { node, pool, config: await tryRead(readRendered(currentConfigOf(node), facts)) };
}

export async function readMachineConfigPools(facts: Facts): Promise<MachineConfigPoolFacts[]> {
  const pools = await facts.list({ resource: machineConfigPools });
  const all = pools.length > 0 ? await facts.list({ resource: nodes }) : [];
  const members = groupBy(
    await Promise.all(all.map((node) => readNode(node, facts))),
    ({ pool }) => pool?.metadata.name ?? '',
  );
  const read = (name: string | undefined) => tryRead(readRendered(name, facts));
  return mapLimited(pools, async (pool) => ({
    pool,
    desired: await read(pool.spec?.configuration?.name),
    current: await read(pool.status?.configuration?.name),
    forNewMachines: await read(configForNewMachines(pool)),
    members: members.get(pool.metadata.name) ?? [],
  }));
}

/** Without those of nodes that have not reported one yet. */
export const configsOf = ({ desired, current, members }: MachineConfigPoolFacts): Fact<MachineConfig>[] => [
  ...new Set([
    desired,
    current,
    ...members.filter(({ node }) => currentConfigOf(node)).map(({ config }) => config),
  ]),
];
