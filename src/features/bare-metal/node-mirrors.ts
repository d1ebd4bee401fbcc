/** The mirrors of the node that the image service runs on, which it bakes into every boot image. */
import { coverageOf, pullAccess } from '../../core/coverage/coverage.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { sha256 } from '../../core/digest.ts';
import { orNothing, orThrow } from '../../core/fact.ts';
import { NO_MIRRORS } from '../../core/images.ts';
import type { Pod, Secret } from '../../core/objects.ts';
import { routesOf, type Platform } from '../../core/platform.ts';
import type { Cluster } from '../../runtime/cluster.ts';
import type { Facts, Scope } from '../../runtime/facts.ts';
import { machineConfigPools, machineConfigs, nodes } from '../../runtime/resources.ts';
import { readNode } from '../machine-config-pools/facts.ts';
import { hasOldMirrors, redirectsIn } from '../machine-config-pools/mirrors.ts';
import { currentConfigOf, poolOf, tookConfigAt } from '../machine-config-pools/pool.ts';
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
  const held = mirrorsRenderedIn(orThrow(config));
  const desired = await orNothing(readRendered(pool?.spec?.configuration?.name, facts));
  const isBehind = hasOldMirrors(orThrow(config), desired, orThrow(platform.mirrors));
  const routes = { ...routesOf(platform, Date.now()), mirrors: held ?? NO_MIRRORS };
  const redirects = [...redirectsIn(routes.mirrors).keys()].sort();
  const agent = orThrow(platform.agentImage);
  return {
    digest: redirects.length > 0 ? sha256(redirects.join('\n')).slice(0, 20) : '',
    tookAt: tookConfigAt(node, pool, currentConfigOf(node) === pool?.status?.configuration?.name),
    isBehind,
    coversAgent: !agent || coverageOf(entriesOf(source), agent, pullAccess(agent), routes).covered,
  };
}

/** Watches the service's node and the two rendered MachineConfigs that it is judged by, and no others. */
export function watchNodeMirrors(cluster: Cluster, onChange: () => void): () => Promise<void> {
  let watches = new Map<string, () => void>();
  return async () => {
    const facts = cluster.cached();
    const [running, pools] = await Promise.all([
      facts.list(IMAGE_SERVICE_PODS),
      facts.list({ resource: machineConfigPools }),
    ]);
    const scopes: Scope[] = [];
    for (const name of running.flatMap(({ spec }) => spec?.nodeName ?? [])) {
      const node = await facts.get(nodes, { name });
      const configs = node ? [currentConfigOf(node), poolOf(node, pools)?.spec?.configuration?.name] : [];
      scopes.push({ resource: nodes, name });
      scopes.push(...configs.flatMap((config) => (config ? { resource: machineConfigs, name: config } : [])));
    }
    const wanted = new Map(scopes.map((scope) => [`${scope.resource.kind} ${scope.name ?? ''}`, scope]));
    for (const [key, stop] of watches) if (!wanted.has(key)) stop();
    watches = new Map(
      [...wanted].map(([key, scope]) => [key, watches.get(key) ?? cluster.watch(scope, { onChange })]),
    );
  };
}
