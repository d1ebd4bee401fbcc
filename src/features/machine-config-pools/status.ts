/** Whether each pool's machines hold the stored credentials. A pool's own `Updated` condition lags, so it is not believed. */
import { entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { haveSameLogins } from '../../core/credentials/changes.ts';
import { firstUnreadable, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import { plural } from '../../core/text.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import { readMachineConfigPools, type MachineConfigPoolFacts } from './facts.ts';
import { whyBehind } from './pool.ts';

type Holds = 'stored' | 'old' | 'unknown';

const NEW_MACHINES = {
  stored: 'a new machine gets them',
  old: 'a new machine gets old ones',
  unknown: 'what a new machine gets is not known',
};

function describePool(facts: MachineConfigPoolFacts, holds: (entries: Fact<Entries>) => Holds) {
  const { pool, desired, current, forNewMachines, nodes } = facts;
  const all = [desired, current, ...nodes.map(({ entries }) => entries)];
  const unreadable = firstUnreadable(...all);
  const nodesCurrent = nodes.filter(({ entries }) => holds(entries) === 'stored').length;
  const newMachines = holds(forNewMachines);
  const outcome: Pick<Row, 'health' | 'state' | 'fix'> = all.some((entries) => holds(entries) === 'old')
    ? { health: 'failing', ...whyBehind(pool, holds(desired) === 'old') }
    : unreadable
      ? { health: 'unknown', state: 'unknown' }
      : { health: 'ok', state: 'current' };
  const detail = [
    `${nodesCurrent} of ${plural(nodes.length, 'node')} ${nodes.length === 1 ? 'holds' : 'hold'} the stored credentials`,
    NEW_MACHINES[newMachines],
    ...(unreadable ? [unreadable.message] : []),
  ].join('; ');
  const { name } = pool.metadata;
  const paused = pool.spec?.paused ?? false;
  return {
    row: { ...outcome, name: `pool ${name}`, detail },
    json: { name, state: outcome.state, paused, nodes: nodes.length, nodesCurrent, newMachines },
  };
}

export const machineConfigPoolsStatus: Section = {
  title: 'Nodes',
  async read({ settings, facts }) {
    const pools = settings.openshift ? await readMachineConfigPools(facts) : [];
    const stored = entriesOf(pools.length > 0 ? await facts.get(secrets, GLOBAL_SECRET) : undefined);
    const holds = memo((entries: Fact<Entries>): Holds => {
      if (entries instanceof Unreadable) return 'unknown';
      return haveSameLogins(entries, stored) ? 'stored' : 'old';
    });
    const described = pools.map((pool) => describePool(pool, holds));
    return {
      rows: described.map(({ row }) => row),
      json: { machineConfigPools: described.map(({ json }) => json) },
    };
  },
};
