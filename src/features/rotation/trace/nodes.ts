/** The pools and their nodes, the kubelets' caches, and the merge that nodes pull layered images with. */
import type { Entries } from '../../../core/credentials/auth-file.ts';
import { Unreadable, type Fact } from '../../../core/fact.ts';
import { memo } from '../../../core/memo.ts';
import { PULLER_ACCOUNT } from '../../../core/names.ts';
import { plural, someOf } from '../../../core/text.ts';
import { readPlatform } from '../../../runtime/platform-facts.ts';
import { controllerConfigs } from '../../../runtime/resources.ts';
import { conditionOf, whyBehind } from '../../machine-config-pools/core/pool.ts';
import { readMachineConfigPools, type MachineConfigPoolFacts } from '../../machine-config-pools/facts.ts';
import { heldIn, type OldCredential } from '../core/old-credentials.ts';
import { credentialsIn } from '../core/search.ts';
import { keysOf, notSeen, type HidingPlace, type Holder } from './holder.ts';

/** A kubelet goes on using what it last read from its auth file for this long. */
const KUBELET_CACHE_MS = 5 * 60 * 1000;

function poolHolders(
  { pool, desired, current, nodes: members }: MachineConfigPoolFacts,
  retired: readonly OldCredential[],
): Holder[] {
  const { name } = pool.metadata;
  const held = memo((entries: Fact<Entries>) =>
    entries instanceof Unreadable ? [] : heldIn(entries, retired),
  );
  const all = [desired, current, ...members.map(({ entries }) => entries)];
  const credentials = keysOf(all.flatMap(held));
  if (credentials.length === 0) {
    const unreadable = all.find((entries) => entries instanceof Unreadable);
    return unreadable ? [notSeen('MachineConfigPool', `pool ${name}`, unreadable.message)] : [];
  }
  const behind = members.filter(({ entries }) => held(entries).length > 0).map((node) => node.name);
  const { state, fix = 'wait for the Machine Config Operator' } = whyBehind(pool, held(desired).length > 0);
  const detail = `on ${behind.length} of ${plural(members.length, 'node')}${behind.length > 0 ? ` (${someOf(behind, 5)})` : ''}`;
  return [
    {
      health: 'failing',
      kind: 'MachineConfigPool',
      name: `pool ${name}`,
      state,
      fix,
      detail,
      credentials,
      nodes: behind,
    },
  ];
}

/** The last node had the new file when `Updated` last changed, at the latest. That holds even if it is updating again. */
function cacheHolders(
  { pool, nodes: members }: MachineConfigPoolFacts,
  retired: readonly OldCredential[],
  now: number,
): Holder[] {
  if (members.length === 0) return [];
  const name = `the kubelets of pool ${pool.metadata.name}`;
  const until = Date.parse(conditionOf(pool, 'Updated')?.lastTransitionTime ?? '') + KUBELET_CACHE_MS;
  if (Number.isNaN(until)) {
    return [notSeen('KubeletCache', name, 'the pool does not say when it was updated')];
  }
  if (until <= now) return [];
  const detail = `they may use it until ${new Date(until).toISOString().replace('.000', '')}`;
  const secondsLeft = Math.ceil((until - now) / 1000);
  return [
    {
      health: 'failing',
      kind: 'KubeletCache',
      name,
      state: 'cached',
      detail,
      fix: `wait ${secondsLeft} s`,
      secondsLeft,
      credentials: keysOf(retired),
    },
  ];
}

export const nodesPlace: HidingPlace = {
  title: 'Nodes',
  async search({ settings, facts, retired, now }) {
    if (!settings.openshift) return [];
    const [pools, { hosted }] = await Promise.all([
      readMachineConfigPools(facts),
      readPlatform(settings, facts),
    ]);
    if (pools.length === 0 && hosted !== false) {
      const why =
        hosted === true
          ? "a hosted cluster's nodes get their credentials from the management cluster"
          : hosted.message;
      return [notSeen('Node', 'the nodes', why)];
    }
    const time = pools.length > 0 ? await now() : 0;
    return pools.flatMap((pool) => {
      const holders = poolHolders(pool, retired);
      return holders.length > 0 ? holders : cacheHolders(pool, retired, time);
    });
  },
};

export const layeredMergePlace: HidingPlace = {
  title: 'Layered images',
  async search({ settings, facts, retired }) {
    const config = settings.openshift
      ? await facts.get(controllerConfigs, { name: 'machine-config-controller' })
      : undefined;
    const held = credentialsIn({ data: { merge: config?.spec?.internalRegistryPullSecret ?? '' } }, retired);
    if (!config || held.length === 0) return [];
    return [
      {
        health: 'failing',
        state: 'merged',
        kind: 'ControllerConfig',
        name: `ControllerConfig ${config.metadata.name}`,
        credentials: keysOf(held),
        fix: `wait for the Machine Config Operator, which merges the source with the secrets of ServiceAccount ${PULLER_ACCOUNT}`,
      },
    ];
  },
};
