/** Starts from all the machines that exist, and accounts for each. What no rule explains is unknown. */
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { NO_MIRRORS } from '../../core/images.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { unknownRow, type Row } from '../../runtime/report.ts';
import {
  capiMachines,
  hosts,
  machineApiMachines,
  machinePools,
  nodes,
  signingRequests,
  type Resource,
} from '../../runtime/resources.ts';
import { readMachineConfigPools } from '../machine-config-pools/facts.ts';
import { joinMachines } from './core/join.ts';
import { objectsOf, unknown, worstOf, type Account, type JoinedMachine } from './core/machine.ts';
import { accountForPool, type PoolAccount } from './pools.ts';
import type { Question } from './question.ts';
import type { MachineRule, Survey } from './rule.ts';
import { clusterApiMachine, hostWithUserData, poolInstance } from './rules/bootstrap-data.ts';
import { firstBoot } from './rules/first-boot.ts';
import { agentHost, discoveryHost } from './rules/hosts.ts';
import { HOSTED, linuxNode, windowsMachine } from './rules/nodes.ts';

/** Every rule is asked of every machine, and the worst answer stands. */
const RULES: readonly MachineRule[] = [
  linuxNode,
  windowsMachine,
  firstBoot,
  agentHost,
  discoveryHost,
  clusterApiMachine,
  hostWithUserData,
  poolInstance,
];

const UNEXPLAINED = unknown(
  'nothing shows what it was given',
  'if it is gone, delete its object. If it is a node, link the two, as by a consumerRef or a providerID',
);

export interface AccountedMachine extends Account {
  readonly name: string;
  readonly objects: readonly string[];
}

export interface MachineReport {
  readonly machines: readonly AccountedMachine[];
  readonly pools: readonly PoolAccount[];
  /** Machines that may exist, and could not be listed. */
  readonly unseen: readonly Row[];
  readonly now: number;
}

async function accountFor(machine: JoinedMachine, survey: Survey): Promise<AccountedMachine> {
  const accounts: Account[] = [];
  for (const rule of RULES) {
    const account = await tryRead(Promise.resolve().then(() => rule(machine, survey)));
    if (account) accounts.push(account instanceof Unreadable ? unknown(account.message) : account);
  }
  return { name: machine.name, objects: objectsOf(machine), ...(worstOf(accounts) ?? UNEXPLAINED) };
}

/** Throws Unreadable without the nodes or their pools, since every other machine is judged by them. */
export async function readMachines(context: CommandContext, question: Question): Promise<MachineReport> {
  const { settings, facts, api } = context;
  const unseen: Row[] = [];
  const list = async <T extends KubeObject>(resource: Resource<T>, isRelevant = true) => {
    const found = isRelevant ? await tryRead(facts.list({ resource })) : [];
    if (found instanceof Unreadable) {
      unseen.push(unknownRow(`${resource.plural}.${resource.group}`, found.message));
    }
    return factOr(found, []);
  };
  const [now, platform, poolFacts, ...lists] = await Promise.all([
    api.serverTime(),
    settings.openshift ? readPlatform(settings, facts) : undefined,
    settings.openshift ? readMachineConfigPools(facts) : [],
    facts.list({ resource: nodes }),
    list(machineApiMachines, settings.openshift),
    list(capiMachines),
    list(machinePools),
    list(hosts),
    list(signingRequests),
  ]);
  const sets = factOr(platform?.mirrors, undefined) ?? NO_MIRRORS;
  const pools = poolFacts.map((pool) => accountForPool(pool, question, sets, now));
  const survey = { context, question, now, platform, pools };
  const joined = joinMachines({
    nodes: lists[0],
    machines: lists[1],
    capiMachines: lists[2],
    pools: lists[3],
    hosts: lists[4],
    requests: lists[5],
  });
  // Even with no node in sight, the next one gets what the management cluster gives it.
  const hosted = pools.length === 0 && platform?.hosted;
  if (hosted && lists[0].length === 0) {
    unseen.push(unknownRow('the nodes', hosted === true ? HOSTED : hosted.message));
  }
  return { machines: await mapLimited(joined, (machine) => accountFor(machine, survey)), pools, unseen, now };
}
