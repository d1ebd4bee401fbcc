/** The machines that hold an old credential or are unexplained, and the pools that would give it to new ones. */
import { factOr, orNothing } from '../../core/fact.ts';
import { parseRef } from '../../core/names.ts';
import { plural, showTime, someOf } from '../../core/text.ts';
import { hosts, machineConfigPools, machinePools } from '../../runtime/resources.ts';
import { joinNotes, POOL_HEALTH } from '../machine-pools/core/pool-status.ts';
import { describeGroups, titleOf } from '../machine-pools/group-status.ts';
import { describePools } from '../machine-pools/status.ts';
import type { Account } from '../machines/core/machine.ts';
import type { AccountedMachine } from '../machines/machines.ts';
import type { PoolAccount } from '../machines/pools.ts';
import { machineRows } from '../machines/rows.ts';
import { keysOf } from '../search/old-credentials.ts';
import { machinesOf, notSeen, type Holder, type TraceSection } from './holder.ts';

const isOld = ({ state }: Account) => state === 'old';

function poolHolder({ name: pool, members, faults, delay, faultIn: judge }: PoolAccount): Holder {
  const nodes = members
    .filter(({ config }) => factOr(judge(config), undefined))
    .map(({ node }) => node.metadata.name);
  const files = [...new Set(faults.flatMap((fault) => fault.files))];
  const detail = [
    `it is on ${nodes.length} of ${plural(members.length, 'node')}${nodes.length > 0 ? ` (${someOf(nodes, 5)})` : ''}`,
    files.length > 0 && `in ${someOf(files, 3)}`,
    delay.cause,
  ];
  return {
    health: 'failing',
    kind: 'MachineConfigPool',
    name: `pool ${pool}`,
    state: delay.state,
    detail: detail.filter(Boolean).join('; '),
    fix: delay.fix ?? 'wait for the Machine Config Operator',
    credentials: [...new Set(faults.flatMap(({ credentials }) => credentials))],
    nodes,
  };
}

function cacheHolder(
  pool: string,
  cached: readonly AccountedMachine[],
  now: number,
): Omit<Holder, 'credentials'> {
  const until = Math.max(...cached.map((machine) => machine.until ?? 0));
  const detail = `they may use it until ${showTime(until)}`;
  const secondsLeft = Math.ceil((until - now) / 1000);
  const name = `the kubelets of pool ${pool}`;
  return {
    health: 'failing',
    kind: 'KubeletCache',
    name,
    state: 'cached',
    detail,
    fix: `wait ${secondsLeft} s`,
    secondsLeft,
  };
}

export const nodesTrace: TraceSection = {
  title: 'Nodes',
  async read(context) {
    const { retired } = context;
    // The next section says why, if it cannot be read.
    const { pools = [], machines = [], now = 0 } = (await orNothing(machinesOf(context))) ?? {};
    const rows = pools.flatMap((account): Holder | [] => {
      if (account.faults.length > 0) {
        return context.ignores.accepts(machineConfigPools, account) ? [] : poolHolder(account);
      }
      const members = machines.filter(({ pool }) => pool === account.name);
      const cached = members.filter(isOld);
      if (cached.length > 0) {
        return { ...cacheHolder(account.name, cached, now), credentials: keysOf(retired) };
      }
      const doubt = account.unreadable?.message ?? members.find(({ state }) => state === 'unknown')?.evidence;
      return doubt ? notSeen('MachineConfigPool', `pool ${account.name}`, doubt) : [];
    });
    return { rows };
  },
};

export const machinesTrace: TraceSection = {
  title: 'Machines',
  async read(context) {
    const { retired } = context;
    const report = await machinesOf(context);
    const holders = machineRows(report)
      .filter(({ health }) => health !== 'ok')
      .map(({ machines, ...row }): Holder => {
        const [{ credentials = keysOf(retired), waitsFor, objects }] = machines;
        return {
          ...row,
          kind: objects.some((object) => object.startsWith(hosts.kind)) ? hosts.kind : 'Machine',
          fix: row.fix ?? (waitsFor && `wait for ${waitsFor}`),
          credentials: row.health === 'failing' ? credentials : [],
          machines: machines.map(({ name }) => name),
        };
      });
    return { rows: [...holders, ...report.unseen] };
  },
};

/** Whatever their earlier data held, its instances still have it, and until the roll starts a new one may get it. */
export const machinePoolsTrace: TraceSection = {
  title: 'Machine pools',
  async read(context) {
    const { machines = [] } = (await orNothing(machinesOf(context))) ?? {};
    const rows = (await describePools(context)).flatMap(({ name, state, note, fix }): Holder | [] => {
      const health = POOL_HEALTH[state];
      if (
        (health !== 'failing' && health !== 'unknown') ||
        context.ignores.accepts(machinePools, parseRef(name))
      ) {
        return [];
      }
      const old = machines
        .filter((machine) => machine.pool === name && isOld(machine))
        .map((machine) => machine.name);
      const detail = [old.length > 0 && `${someOf(old, 5)} booted with earlier data`, note]
        .filter(Boolean)
        .join('; ');
      const credentials = keysOf(context.retired);
      return {
        health,
        kind: machinePools.kind,
        name: `pool ${name}`,
        state,
        detail,
        fix,
        credentials,
        nodes: old,
      };
    });
    return { rows };
  },
};

/** Each of their Machines has data of its own, which shows whether it has the credential. */
export const machineGroupsTrace: TraceSection = {
  title: 'Machine pools',
  async read(context) {
    const { machines = [] } = (await orNothing(machinesOf(context))) ?? {};
    const rows = ((await orNothing(describeGroups(context))) ?? []).flatMap((group): Holder | [] => {
      const { resource, name, state, note, fix = 'wait for its roll' } = group;
      const old = machines.filter((machine) => machine.pool === titleOf(group) && isOld(machine));
      if (old.length === 0 || context.ignores.accepts(resource, parseRef(name))) return [];
      const names = old.map((machine) => machine.name);
      return {
        health: 'failing',
        kind: resource.kind,
        name: titleOf(group),
        state,
        detail: joinNotes(`it is on ${someOf(names, 5)}`, note),
        fix,
        credentials: [...new Set(old.flatMap(({ credentials = [] }) => credentials))],
        machines: names,
      };
    });
    return { rows };
  },
};
