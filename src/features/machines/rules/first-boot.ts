/** A machine of this OpenShift cluster that has not joined holds what its pool served it, and pulls with that for ever. */
import { orThrow } from '../../../core/fact.ts';
import { MACHINE_API_NAMESPACE } from '../../../core/names.ts';
import { conditionOf, isBeingDeleted, type Host } from '../../../core/objects.ts';
import { hostState, infraEnvOf } from '../../bare-metal/core/agent-boot.ts';
import { currentConfigOf } from '../../machine-config-pools/pool.ts';
import {
  bootedAfter,
  current,
  hasJoined,
  NOT_INSTALLED,
  notConcerned,
  unknown,
  type JoinedMachine,
} from '../core/machine.ts';
import { poolNamedBy, poolsServing } from '../pools.ts';
import type { MachineRule, Survey } from '../rule.ts';
import { HOSTED, PLAIN_NODE, runsWindows } from './nodes.ts';

const CLUSTER_API_NAMESPACE = 'openshift-cluster-api';

/** A host that was given some other system's user data is no node of ours. */
function installsOurNode(host: Host): boolean {
  const { metadata, spec } = host;
  const hasOtherData = spec?.userData?.name !== undefined && poolNamedBy({ host }) === undefined;
  return (
    hostState(host) === 'provisioned' &&
    infraEnvOf(host) === undefined &&
    (spec?.customDeploy?.method === 'install_coreos' ||
      (metadata.namespace === MACHINE_API_NAMESPACE && !hasOtherData))
  );
}

/** It is, or is to be, a node of this OpenShift cluster. */
export function isOwn(
  { node, machine, capiMachine, host, requests }: JoinedMachine,
  { platform }: Survey,
): boolean {
  if (!platform) return false;
  if (node ?? machine ?? requests[0]) return true;
  return capiMachine
    ? capiMachine.metadata.namespace === CLUSTER_API_NAMESPACE
    : host !== undefined && installsOurNode(host);
}

/** Only what says so counts: a Machine's phase lags behind its instance. */
function whyNotBooted({ machine, host, requests }: JoinedMachine): string | undefined {
  if (requests.length > 0) return undefined;
  if (host) {
    const isInstalled = !NOT_INSTALLED.includes(hostState(host));
    return isInstalled ? undefined : 'its host has no system installed yet';
  }
  if (!machine) return undefined;
  const neverHadOne = machine.status?.phase === 'Failed' && !machine.spec?.providerID;
  return neverHadOne || conditionOf(machine, 'InstanceExists')?.status === 'False'
    ? 'it has no instance'
    : undefined;
}

function adviceFor({ machine, capiMachine, requests }: JoinedMachine): string {
  if (requests.some(({ status }) => !status?.conditions?.length)) {
    return 'if it is your machine, approve its request; if it is gone, deny that. To see the requests: oc get csr';
  }
  const made = machine ?? capiMachine;
  // Nothing would make a master's Machine again.
  const isReplaced = made?.metadata.ownerReferences?.some(({ kind }) => kind === 'MachineSet');
  const remedy = isReplaced
    ? 'delete its Machine, and its MachineSet makes another'
    : 'it has to be installed again';
  return `wait for it to join. If it never does, and is not already a node under another name, ${remedy}`;
}

export const firstBoot: MachineRule = (joined, survey) => {
  const { node, machine, capiMachine } = joined;
  const { platform, pools, now } = survey;
  if (!platform) return joined.requests.length > 0 ? PLAIN_NODE : undefined;
  if (!isOwn(joined, survey) || runsWindows(joined)) return undefined;
  if (node && hasJoined(joined) && currentConfigOf(node)) return undefined;
  if (pools.length === 0) return orThrow(platform.hosted) ? unknown(HOSTED) : undefined;
  const made = machine ?? capiMachine;
  if (!node && made && isBeingDeleted(made)) return notConcerned('it has not joined, and is being deleted');
  const notBooted = node ? undefined : whyNotBooted(joined);
  if (notBooted) return notConcerned(`${notBooted}, and will boot with what its pool then serves`);
  const bootedAt = bootedAfter(joined, now);
  if (node && bootedAt === undefined) return undefined;
  const serving = poolsServing(joined, pools);
  for (const pool of serving) orThrow(pool.faultIn(pool.forNewMachines));
  if (serving.every(({ servesSince }) => (bootedAt ?? 0) >= servesSince)) {
    return current('it has not joined yet, and was made after its pool had caught up');
  }
  const evidence = 'it has not joined, and may have fetched its configuration before its pool had caught up';
  return { state: 'old', label: 'booting', evidence, waitsFor: 'its Node', fix: adviceFor(joined) };
};
