/** Starts from all the machines that exist, and accounts for each. What no rule explains is unknown. */
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { NO_MIRRORS } from '../../core/images.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { unknownRow, type Row } from '../../runtime/report.ts';
import {
  agents,
  capiMachines,
  hosts,
  machineApiMachines,
  machinePools,
  nodes,
  qualifiedName,
  signingRequests,
  type Resource,
} from '../../runtime/resources.ts';
import { readMachineConfigPools } from '../machine-config-pools/facts.ts';
import { joinMachines } from './core/join.ts';
import { notConcerned, unknown, worstOf, type Account, type JoinedMachine } from './core/machine.ts';
import { accountForPool, type PoolAccount } from './pools.ts';
import type { Question } from './question.ts';
import type { MachineRule, Survey } from './rule.ts';
import { clusterApiMachine, hostWithUserData, poolInstance } from './rules/bootstrap-data.ts';
import { firstBoot } from './rules/first-boot.ts';
import { agentHost, discoveryHost, foreignHost } from './rules/hosts.ts';
import { HOSTED, linuxNode, windowsMachine } from './rules/nodes.ts';

/** Every rule is asked of every machine, and the worst answer stands. */
const RULES: readonly MachineRule[] = [
  linuxNode,
  windowsMachine,
  firstBoot,
  agentHost,
  discoveryHost,
  foreignHost,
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

function objectsOf({ node, machine, capiMachine, instance, host, agent, requests }: JoinedMachine) {
  const parts: [Resource, KubeObject | undefined][] = [
    [nodes, node],
    [machineApiMachines, machine],
    [capiMachines, capiMachine],
    [machinePools, instance?.pool],
    [hosts, host],
    [agents, agent],
    ...requests.map((request): [Resource, KubeObject] => [signingRequests, request]),
  ];
  return parts.flatMap(([resource, object]) => (object ? { resource, key: object.metadata } : []));
}

async function accountFor(machine: JoinedMachine, survey: Survey): Promise<AccountedMachine> {
  const accounts: Account[] = [];
  for (const rule of RULES) {
    const account = await tryRead(Promise.resolve().then(() => rule(machine, survey)));
    if (account) accounts.push(account instanceof Unreadable ? unknown(account.message) : account);
  }
  const account = worstOf(accounts) ?? UNEXPLAINED;
  const objects = objectsOf(machine);
  const standsInTheWay = account.state === 'unknown' || account.state === 'old';
  const isAccepted =
    standsInTheWay && objects.some(({ resource, key }) => survey.question.accepts?.(resource, key));
  return {
    name: machine.name,
    objects: objects.map(({ resource, key }) => `${resource.kind} ${namespacedName(key)}`),
    ...(isAccepted ? notConcerned(`--ignore accepts it, though ${account.evidence}`) : account),
  };
}

/** Throws Unreadable without the nodes or their pools, since every other machine is judged by them. */
export async function readMachines(context: CommandContext, question: Question): Promise<MachineReport> {
  const { settings, facts, api } = context;
  const unseen: Row[] = [];
  const list = async <T extends KubeObject>(resource: Resource<T>, isRelevant = true) => {
    const found = isRelevant ? await tryRead(facts.list({ resource })) : [];
    if (found instanceof Unreadable && !question.accepts?.(resource)) {
      unseen.push(unknownRow(qualifiedName(resource), found.message));
    }
    return factOr(found, []);
  };
  const listing = {
    nodes: facts.list({ resource: nodes }),
    machines: list(machineApiMachines, settings.openshift),
    capiMachines: list(capiMachines),
    pools: list(machinePools),
    hosts: list(hosts),
    agents: list(agents),
    requests: list(signingRequests),
  };
  const [now, platform, poolFacts, listedNodes] = await Promise.all([
    api.serverTime(),
    settings.openshift ? readPlatform(settings, facts) : undefined,
    settings.openshift ? readMachineConfigPools(facts) : [],
    listing.nodes,
  ]);
  const sets = factOr(platform?.mirrors, undefined) ?? NO_MIRRORS;
  const pools = poolFacts.map((pool) => accountForPool(pool, question, sets, now));
  const survey = { context, question, now, platform, pools };
  const joined = joinMachines({
    nodes: listedNodes,
    machines: await listing.machines,
    capiMachines: await listing.capiMachines,
    pools: await listing.pools,
    hosts: await listing.hosts,
    agents: await listing.agents,
    requests: await listing.requests,
  });
  // Even with no node in sight, the next one gets what the management cluster gives it.
  const hosted = pools.length === 0 && platform?.hosted;
  if (hosted && listedNodes.length === 0 && !question.accepts?.(nodes)) {
    unseen.push(unknownRow('the nodes', hosted === true ? HOSTED : hosted.message));
  }
  return { machines: await mapLimited(joined, (machine) => accountFor(machine, survey)), pools, unseen, now };
}
