/** The mirrors of the node that the image service runs on, which it bakes into every boot image. */
import { coverageOf, pullAccess } from '../../core/coverage/coverage.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { sha256 } from '../../core/digest.ts';
import { orNothing, orThrow } from '../../core/fact.ts';
import { NO_MIRRORS, type Mirrors } from '../../core/images.ts';
import type { MachineConfig, Pod, Secret } from '../../core/objects.ts';
import { routesOf, type Platform } from '../../core/platform.ts';
import type { Cluster } from '../../runtime/cluster.ts';
import type { Facts, Scope } from '../../runtime/facts.ts';
import { machineConfigPools, machineConfigs, nodes } from '../../runtime/resources.ts';
import { WatchSet } from '../../runtime/watch-set.ts';
import { readNode } from '../machine-config-pools/facts.ts';
import { hasOldMirrors } from '../machine-config-pools/mirrors.ts';
import { configForNewMachines, currentConfigOf, poolOf, tookConfigAt } from '../machine-config-pools/pool.ts';
import { mirrorsRenderedIn, readRendered } from '../machine-config-pools/rendered.ts';
import type { NodeMirrors } from './core/mirror-history.ts';
import { IMAGE_SERVICE_PODS } from './pods.ts';

/** Undefined if nothing shows them. Throws Unreadable. */
export async function readNodeMirrors(
  pod: Pod,
  source: Secret,
  platform: Platform,
  facts: Facts,
): Promise<NodeMirrors | undefined> {
  const name = pod.spec?.nodeName;
  const node = name ? await facts.get(nodes, { name }) : undefined;
  if (!node) return undefined;
  const { pool, config } = await readNode(node, facts);
  const sets = orThrow(platform.mirrors);
  const [desired, completed] = await Promise.all(
    [pool?.spec, pool?.status].map((side) => orNothing(readRendered(side?.configuration?.name, facts))),
  );
  const agent = orThrow(platform.agentImage);
  const coversAgent = (mirrors: Mirrors) =>
    !agent ||
    coverageOf(entriesOf(source), agent, pullAccess(agent), { ...routesOf(platform, Date.now()), mirrors })
      .covered;
  const strandsAgent = (rendered: MachineConfig | undefined) =>
    rendered !== undefined &&
    hasOldMirrors(rendered, desired, sets) &&
    coversAgent(sets) &&
    !coversAgent(mirrorsRenderedIn(rendered) ?? NO_MIRRORS);
  const held = [...(mirrorsRenderedIn(orThrow(config)) ?? [])].sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    digest: held.length > 0 ? sha256(JSON.stringify(held)).slice(0, 20) : '',
    tookAt: tookConfigAt(node, pool, currentConfigOf(node) === pool?.status?.configuration?.name),
    isBehind: hasOldMirrors(orThrow(config), desired, sets),
    strandsAgent: strandsAgent(orThrow(config)),
    poolStrandsAgent: strandsAgent(completed),
  };
}

/** Watches the service's node, the rendered MachineConfigs that it is judged by, and the one that new workers get. */
export function watchNodeMirrors(cluster: Cluster, onChange: () => void): () => Promise<void> {
  const watches = new WatchSet(cluster);
  return async () => {
    const facts = cluster.cached();
    const [running, pools] = await Promise.all([
      facts.list(IMAGE_SERVICE_PODS),
      facts.list({ resource: machineConfigPools }),
    ]);
    const scopes: Scope[] = [];
    const configs = pools
      .filter(({ metadata }) => running.length > 0 && metadata.name === 'worker')
      .map(configForNewMachines);
    for (const name of running.flatMap(({ spec }) => spec?.nodeName ?? [])) {
      const node = await facts.get(nodes, { name });
      const pool = node && poolOf(node, pools);
      scopes.push({ resource: nodes, name });
      configs.push(
        node && currentConfigOf(node),
        pool?.spec?.configuration?.name,
        pool?.status?.configuration?.name,
      );
    }
    scopes.push(...configs.flatMap((name) => (name ? { resource: machineConfigs, name } : [])));
    watches.update(scopes.map((scope) => ({ scope, onChange })));
  };
}
