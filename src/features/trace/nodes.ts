/** The pools and their nodes, the kubelets' caches, and the merge that nodes pull layered images with. */
import type { Entries } from '../../core/credentials/auth-file.ts';
import { firstUnreadable, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { PULLER_ACCOUNT } from '../../core/names.ts';
import { plural, someOf } from '../../core/text.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { controllerConfigs } from '../../runtime/resources.ts';
import { readMachineConfigPools, type MachineConfigPoolFacts } from '../machine-config-pools/facts.ts';
import { conditionOf, whyBehind } from '../machine-config-pools/pool.ts';
import { heldIn, type OldCredential } from './core/old-credentials.ts';
import { credentialsIn } from './core/search.ts';
import { keysOf, notSeen, type Holder, type TraceSection } from './holder.ts';

/** A kubelet goes on using what it last read from its auth file for this long. */
const KUBELET_CACHE_MS = 5 * 60 * 1000;

const CONTROLLER = { name: 'machine-config-controller' };

function poolHolder(
  { pool, desired, current, nodes }: MachineConfigPoolFacts,
  retired: readonly OldCredential[],
): Holder | undefined {
  const [kind, name] = ['MachineConfigPool', `pool ${pool.metadata.name}`];
  const held = memo((entries: Fact<Entries>) =>
    entries instanceof Unreadable ? [] : heldIn(entries, retired),
  );
  const all = [desired, current, ...nodes.map(({ entries }) => entries)];
  const credentials = keysOf(all.flatMap(held));
  if (credentials.length === 0) {
    const unreadable = firstUnreadable(...all);
    return unreadable && notSeen(kind, name, unreadable.message);
  }
  const behind = nodes.filter(({ entries }) => held(entries).length > 0).map((node) => node.name);
  const { state, fix = 'wait for the Machine Config Operator' } = whyBehind(pool, held(desired).length > 0);
  const detail = `on ${behind.length} of ${plural(nodes.length, 'node')}${behind.length > 0 ? ` (${someOf(behind, 5)})` : ''}`;
  return { health: 'failing', kind, name, state, fix, detail, credentials, nodes: behind };
}

/** The last node had the new file when `Updated` last changed, at the latest. That holds even if it is updating again. */
function cacheHolder(
  { pool, nodes }: MachineConfigPoolFacts,
  retired: readonly OldCredential[],
  now: number,
): Holder | undefined {
  const [kind, name] = ['KubeletCache', `the kubelets of pool ${pool.metadata.name}`];
  const until = Date.parse(conditionOf(pool, 'Updated')?.lastTransitionTime ?? '') + KUBELET_CACHE_MS;
  if (nodes.length === 0 || until <= now) return undefined;
  if (Number.isNaN(until)) return notSeen(kind, name, 'the pool does not say when it was updated');
  const detail = `they may use it until ${new Date(until).toISOString().replace('.000', '')}`;
  const secondsLeft = Math.ceil((until - now) / 1000);
  const [fix, credentials] = [`wait ${secondsLeft} s`, keysOf(retired)];
  return { health: 'failing', kind, name, state: 'cached', detail, fix, secondsLeft, credentials };
}

export const nodesTrace: TraceSection = {
  title: 'Nodes',
  async read({ settings, facts, retired, api }) {
    if (!settings.openshift) return { rows: [] };
    const [pools, { hosted }] = await Promise.all([
      readMachineConfigPools(facts),
      readPlatform(settings, facts),
    ]);
    if (pools.length === 0 && hosted !== false) {
      const why = "a hosted cluster's nodes get their credentials from the management cluster";
      return { rows: [notSeen('Node', 'the nodes', hosted === true ? why : hosted.message)] };
    }
    const now = pools.length > 0 ? await api.serverTime() : 0;
    return {
      rows: pools.flatMap((pool) => poolHolder(pool, retired) ?? cacheHolder(pool, retired, now) ?? []),
    };
  },
};

export const layeredMergeTrace: TraceSection = {
  title: 'Layered images',
  async read({ settings, facts, retired }) {
    const config = settings.openshift ? await facts.get(controllerConfigs, CONTROLLER) : undefined;
    const merge = config?.spec?.internalRegistryPullSecret ?? '';
    const credentials = keysOf(credentialsIn({ data: { merge } }, retired));
    if (credentials.length === 0) return { rows: [] };
    const [kind, name] = [controllerConfigs.kind, `${controllerConfigs.kind} ${CONTROLLER.name}`];
    const fix = `wait for the Machine Config Operator, which merges the source with the secrets of ServiceAccount ${PULLER_ACCOUNT}`;
    return { rows: [{ health: 'failing', state: 'merged', kind, name, credentials, fix }] };
  },
};
