/** Whether every machine holds the stored credentials, and every pool serves them. */
import { orNothing, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import type { MachineConfig } from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import { sourceOf } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { secrets } from '../../runtime/resources.ts';
import { readFormerPasswords } from '../history/passwords.ts';
import { readMachines, type AccountedMachine, type MachineReport } from './machines.ts';
import type { PoolAccount } from './pools.ts';
import { questionAbout } from './question.ts';
import { machineRows, machinesJson } from './rows.ts';

export const readMachinesForStatus = memo(async (context: CommandContext): Promise<MachineReport> => {
  const ref = sourceOf(context.settings);
  const source = ref && (await context.facts.get(secrets, ref));
  const former = source && (await tryRead(readFormerPasswords(context, source)));
  return readMachines(context, { ...questionAbout(source), former });
});

const NEW_MACHINES = {
  stored: 'a new machine gets them',
  old: 'a new machine gets old ones',
  unknown: 'what a new machine gets is not known',
};

function describePool(account: PoolAccount, machines: readonly AccountedMachine[]) {
  const { name, pool, members, faults, delay, forNewMachines } = account;
  const holds = (config: Fact<MachineConfig>): keyof typeof NEW_MACHINES => {
    const fault = account.faultIn(config);
    if (fault instanceof Unreadable) return 'unknown';
    return fault?.of === 'credentials' ? 'old' : 'stored';
  };
  const nodesCurrent = members.filter(({ config }) => holds(config) === 'stored').length;
  const newMachines = holds(forNewMachines);
  const doubt = account.unreadable?.message ?? machines.find(({ state }) => state === 'unknown')?.evidence;
  const outcome: Pick<Row, 'health' | 'state' | 'fix'> =
    faults.length > 0
      ? { health: 'failing', state: delay.state, fix: delay.fix }
      : { health: doubt ? 'unknown' : 'ok', state: doubt ? 'unknown' : 'current' };
  const lacksMirrors = faults.some(({ of }) => of === 'mirrors');
  const detail = [
    `${nodesCurrent} of ${plural(members.length, 'node')} ${members.length === 1 ? 'holds' : 'hold'} the stored credentials`,
    NEW_MACHINES[newMachines],
    lacksMirrors && 'the pool lacks the current mirror sets',
    faults.length > 0 && delay.cause,
    doubt,
  ];
  const paused = pool.spec?.paused ?? false;
  return {
    row: { ...outcome, name: `pool ${name}`, detail: detail.filter(Boolean).join('; ') },
    json: {
      name,
      state: outcome.state,
      paused,
      nodes: members.length,
      nodesCurrent,
      newMachines,
      lacksMirrors,
    },
  };
}

export const machineConfigPoolsStatus: Section = {
  title: 'Nodes',
  async read(context) {
    // The next section says why, if it cannot be read.
    const { pools = [], machines = [] } = (await orNothing(readMachinesForStatus(context))) ?? {};
    const described = pools.map((account) =>
      describePool(
        account,
        machines.filter(({ pool }) => pool === account.name),
      ),
    );
    return {
      rows: described.map(({ row }) => row),
      json: { machineConfigPools: described.map(({ json }) => json) },
    };
  },
};

export const machinesStatus: Section = {
  title: 'Machines',
  async read(context) {
    const report = await readMachinesForStatus(context);
    return { rows: [...machineRows(report), ...report.unseen], json: { machines: machinesJson(report) } };
  },
};
