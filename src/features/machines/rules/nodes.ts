/** A machine that has joined. On OpenShift it holds its rendered MachineConfig, and its kubelet caches that. */
import { hostOfKey } from '../../../core/credentials/lookup.ts';
import { factOr, orThrow, tryRead, Unreadable } from '../../../core/fact.ts';
import { hostOf, NO_MIRRORS } from '../../../core/images.ts';
import { createdAt, type Node } from '../../../core/objects.ts';
import { releaseIn } from '../../../core/platform.ts';
import { someOf } from '../../../core/text.ts';
import { redirectsIn } from '../../machine-config-pools/mirrors.ts';
import { currentConfigOf, isWindows, poolOf, tookConfigAt } from '../../machine-config-pools/pool.ts';
import { readRendered } from '../../machine-config-pools/rendered.ts';
import { NO_KEY, keysOf } from '../../search/old-credentials.ts';
import {
  bootedAfter,
  current,
  FIRST_BOOT_MS,
  notConcerned,
  unknown,
  type Account,
  type JoinedMachine,
} from '../core/machine.ts';
import { caughtUpAt, poolsServing, type PoolAccount } from '../pools.ts';
import { describeFault, faultIn, storedCredentials, type Fault } from '../question.ts';
import type { MachineRule, Survey } from '../rule.ts';

/** A kubelet goes on using what it last read from its auth file for this long. */
const KUBELET_CACHE_MS = 5 * 60_000;
export const PLAIN_NODE = notConcerned('a plain Kubernetes node is never given the source');
export const HOSTED = "a hosted cluster's nodes get their credentials from the management cluster";

/** Until when its kubelet may use a credential that is no longer in its file. Undefined if nothing shows. */
function cachedUntil(
  joined: JoinedMachine,
  pool: PoolAccount | undefined,
  survey: Survey,
): number | undefined {
  const { node } = joined;
  const tookAt = node && (pool ? caughtUpAt(node, pool) : (tookConfigAt(node, undefined, false) ?? 0));
  const servedSince = Math.max(
    0,
    ...poolsServing(joined, survey.pools).map(({ servesSince }) => servesSince),
  );
  // One that booted with the new credential never had the old.
  const isNew = survey.pools.length > 0 && (bootedAfter(joined, survey.now) ?? 0) > servedSince;
  const since = isNew ? Math.min(servedSince, tookAt ?? Infinity) : tookAt;
  return since === undefined ? undefined : since + KUBELET_CACHE_MS;
}

function accountForFault(fault: Fault, config: string, pool: PoolAccount | undefined): Account {
  const old = {
    state: 'old',
    evidence: `${config} has ${describeFault(fault)}`,
    credentials: fault.credentials,
  } as const;
  if (pool) return { ...old, label: pool.delay.state, waitsFor: `pool ${pool.name}`, fix: pool.delay.fix };
  return {
    ...old,
    label: 'no pool',
    evidence: `${old.evidence}, and a node that is in no pool is never updated`,
    waitsFor: 'a pool',
    fix: 'give it a pool, which may drain and reboot it: label it node-role.kubernetes.io/worker, or make a MachineConfigPool that selects it',
  };
}

async function accountForConfig(
  joined: JoinedMachine,
  node: Node,
  pool: PoolAccount | undefined,
  survey: Survey,
) {
  const { context, question, platform, now } = survey;
  const config = await readRendered(currentConfigOf(node), context.facts);
  const sets = factOr(platform?.mirrors, undefined) ?? NO_MIRRORS;
  const fault = orThrow(pool ? pool.faultIn(config) : faultIn(config, undefined, question, sets));
  const { name } = config.metadata;
  if (fault) return accountForFault(fault, name, pool);
  if (!question.retired) return current(`${name} has the stored credentials`);
  const until = cachedUntil(joined, pool, survey);
  if (until === undefined) return unknown('nothing shows when the kubelet got the new credential');
  if (until <= now) return current(`${name} has no retired credential`);
  const evidence = 'the kubelet may still use the old credential, from its cache';
  return { state: 'old', label: 'cached', evidence, waitsFor: 'five minutes to pass', until } as const;
}

const poolOfNode = (node: Node, { pools }: Survey): PoolAccount | undefined => {
  const found = poolOf(
    node,
    pools.map(({ pool }) => pool),
  );
  return pools.find(({ pool }) => pool === found);
};

export const linuxNode: MachineRule = async (joined, survey) => {
  const { node } = joined;
  const { platform, pools } = survey;
  if (!node) return undefined;
  if (!platform) return PLAIN_NODE;
  if (pools.length === 0 && orThrow(platform.hosted)) return unknown(HOSTED);
  if (isWindows(node)) return undefined;
  const pool = poolOfNode(node, survey);
  if (currentConfigOf(node)) {
    const account = await tryRead(accountForConfig(joined, node, pool, survey));
    return { ...(account instanceof Unreadable ? unknown(account.message) : account), pool: pool?.name };
  }
  if (node.metadata.labels?.type === 'virtual-kubelet') {
    return notConcerned('a virtual kubelet is never given the source');
  }
  // One that has just joined is still judged by its first boot.
  if (pool && bootedAfter(joined, survey.now) !== undefined) return undefined;
  return unknown('it reports no rendered MachineConfig, so nothing shows what it holds');
};

export const runsWindows = ({ node, machine }: JoinedMachine): boolean =>
  node ? isWindows(node) : machine?.metadata.labels?.['machine.openshift.io/os-id'] === 'Windows';

/** Its operator writes each mirror's credential to it, and leaves no record of that. */
export const windowsMachine: MachineRule = (joined, { platform, question, now }) => {
  if (!platform || !runsWindows(joined)) return undefined;
  if (!releaseIn(platform).givesWindowsMirrors) {
    return notConcerned('before 4.16 a Windows node is given no credential');
  }
  const mirrors = new Set(
    [...redirectsIn(orThrow(platform.mirrors)).values()].map(({ mirror }) => hostOf(mirror)),
  );
  const credentials = keysOf(question.retired ?? storedCredentials(question)).filter((key) =>
    key === NO_KEY ? mirrors.size > 0 : mirrors.has(hostOfKey(key)),
  );
  if (credentials.length === 0) return notConcerned("a Windows node is given only the mirrors' credentials");
  const joinedAt = (joined.node && createdAt(joined.node)) ?? 0;
  if ((bootedAfter(joined, now) ?? joinedAt - FIRST_BOOT_MS) > question.changedAt) {
    return current('it is a Windows node that was made after the last change to the source');
  }
  return unknown(
    `nothing shows which credential for ${someOf(credentials, 3)} a Windows node holds`,
    'replace the node. For trace, you can also check C:\\k\\containerd\\registries on it, and then pass --ignore Node/NAME',
  );
};
