/** The machines as `status` and `trace` show them. */
import type { Conclusion } from '../../core/answer.ts';
import { groupBy } from '../../core/group-by.ts';
import { plural, someOf } from '../../core/text.ts';
import type { Row } from '../../runtime/report.ts';
import type { Account } from './core/machine.ts';
import type { AccountedMachine, MachineReport } from './machines.ts';

/** Each word fits the column of states. */
const SHOWN: Record<Account['state'], Pick<Row, 'health' | 'state'>> = {
  current: { health: 'ok', state: 'current' },
  'not concerned': { health: 'ok', state: 'unaffected' },
  old: { health: 'failing', state: 'old' },
  unknown: { health: 'unknown', state: 'unknown' },
};

interface MachineRow extends Row {
  readonly machines: readonly [AccountedMachine, ...AccountedMachine[]];
}

/** Machines in the same state share a row. Those that a row about their pool speaks for are left out. */
export function machineRows({ machines }: MachineReport): MachineRow[] {
  const groups = groupBy(
    machines.filter(({ pool }) => pool === undefined),
    ({ state, label, evidence, fix }) => [state, label, evidence, fix].join('\n'),
  );
  return [...groups.values()].map((group) => {
    const [{ state, label = SHOWN[state].state, evidence, fix }] = group;
    const name = someOf(
      group.map((machine) => machine.name),
      5,
    );
    return { health: SHOWN[state].health, state: label, name, detail: evidence, fix, machines: group };
  });
}

/** For `-o json`. */
export const machinesJson = ({ machines }: MachineReport): object[] =>
  machines.map(({ name, state, evidence, waitsFor, fix, pool, objects }) => ({
    name,
    state,
    evidence,
    waitsFor,
    fix,
    pool,
    objects,
  }));

/** Ends a command's last line. */
export function withMachineCount(conclusion: Conclusion, report: MachineReport | undefined): Conclusion {
  if (!report) return conclusion;
  const { machines, unseen } = report;
  const known = machines.filter(({ state }) => state !== 'unknown').length;
  const old = machines.filter(({ state }) => state === 'old').length;
  const more = (old > 0 ? `, ${old} of them old` : '') + (unseen.length > 0 ? ', and there may be more' : '');
  return {
    ...conclusion,
    reason: `${conclusion.reason} Accounted for ${known} of ${plural(machines.length, 'machine')}${more}.`,
  };
}
