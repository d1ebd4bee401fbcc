/** What each MachineConfigPool, and each of its nodes, really holds. */
import type { Entries } from '../../core/credentials/auth-file.ts';
import { tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import type { KubeObject, MachineConfigPool } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { machineConfigPools, machineConfigs, nodes } from '../../runtime/resources.ts';
import { configForNewMachines, currentConfigOf, entriesRenderedIn, nodesByPool } from './pool.ts';

export interface MachineConfigPoolFacts {
  readonly pool: MachineConfigPool;
  /** What the pool is to have, what it last had on every node, and what a new machine is served. */
  readonly desired: Fact<Entries>;
  readonly current: Fact<Entries>;
  readonly forNewMachines: Fact<Entries>;
  readonly nodes: readonly { readonly name: string; readonly entries: Fact<Entries> }[];
}

const renderedEntries = memo(entriesRenderedIn);

/** By name: a cluster keeps every configuration that it ever rendered, at some 175 KB each. */
async function readRendered(name: string | undefined, facts: Facts): Promise<Entries> {
  if (!name) throw new Unreadable('it names no rendered MachineConfig yet');
  const config = await facts.get(machineConfigs, { name });
  if (!config) throw new Unreadable(`MachineConfig ${name} does not exist`);
  return renderedEntries(config);
}

export async function readMachineConfigPools(facts: Facts): Promise<MachineConfigPoolFacts[]> {
  const pools = await facts.list({ resource: machineConfigPools });
  if (pools.length === 0) return [];
  const members = nodesByPool(pools, await facts.list({ resource: nodes }));
  const read = (name: string | undefined) => tryRead(readRendered(name, facts));
  const readNode = async (node: KubeObject) => ({
    name: node.metadata.name,
    entries: await read(currentConfigOf(node)),
  });
  return mapLimited(pools, async (pool) => ({
    pool,
    desired: await read(pool.spec?.configuration?.name),
    current: await read(pool.status?.configuration?.name),
    forNewMachines: await read(configForNewMachines(pool)),
    nodes: await Promise.all((members.get(pool.metadata.name) ?? []).map(readNode)),
  }));
}
