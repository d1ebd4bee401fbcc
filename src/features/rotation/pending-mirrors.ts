/** A credential must stay while a pool still goes where it is needed, whatever the mirror sets now say. */
import type { Entries } from '../../core/credentials/auth-file.ts';
import { globMatches, showKey } from '../../core/credentials/keys.ts';
import { hostOfKey, lookUp, normaliseKey } from '../../core/credentials/lookup.ts';
import { factOr, orThrow } from '../../core/fact.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { hostOf, NO_MIRRORS, type Mirrors } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import { namesOf, type MachineConfig } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { readMirrors } from '../../runtime/platform-facts.ts';
import {
  configsOf,
  readMachineConfigPools,
  type MachineConfigPoolFacts,
} from '../machine-config-pools/facts.ts';
import { hasOldMirrors, redirectsIn, redirectsMissing } from '../machine-config-pools/mirrors.ts';
import { mirrorsRenderedIn } from '../machine-config-pools/rendered.ts';

/** The hosts that a configuration sends nodes to, and that the sets would keep them from. */
function hostsStillUsed(config: MachineConfig, desired: MachineConfig | undefined, sets: Mirrors): string[] {
  if (!hasOldMirrors(config, desired, sets)) return [];
  const held = mirrorsRenderedIn(config) ?? NO_MIRRORS;
  const wanted = new Set([...redirectsIn(sets).values()].map(({ mirror }) => hostOf(mirror)));
  return [
    ...redirectsMissing(sets, held).map(({ source }) => hostOf(source)),
    ...[...redirectsIn(held).values()]
      .map(({ mirror }) => hostOf(mirror))
      .filter((host) => !wanted.has(host)),
  ];
}

export async function pendingMirrors(
  { settings, facts }: CommandContext,
  before: Entries,
  after: Entries,
): Promise<Finding[]> {
  const removed = [...before.keys()].filter((key) => !after.has(key) && !lookUp(after, normaliseKey(key)));
  if (!settings.openshift || removed.length === 0) return [];
  const [pools, sets] = await Promise.all([readMachineConfigPools(facts), readMirrors(facts)]);
  const hostsOf = memo((pool: MachineConfigPoolFacts) =>
    configsOf(pool).flatMap((config) =>
      hostsStillUsed(orThrow(config), factOr(pool.desired, undefined), sets),
    ),
  );
  return removed.flatMap((key) => {
    const behind = pools.filter((pool) => hostsOf(pool).some((host) => globMatches(host, hostOfKey(key))));
    if (behind.length === 0) return [];
    const registry = showKey(key);
    const names = someOf(namesOf(behind.map(({ pool }) => pool)), 10);
    const message = `these pools do not have the current mirror sets yet, so they still pull from ${registry}: ${names}`;
    const fixes = ['run this again when "pullguard status" says that the cluster is safe'];
    return [finding('mirrors-pending', message, { registry, fixes })];
  });
}
