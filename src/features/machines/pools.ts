/** What each MachineConfigPool has, and serves to a new machine. Its own `Updated` condition lags, so it is not believed. */
import { factOr, firstUnreadable, Unreadable, type Fact } from '../../core/fact.ts';
import type { Mirrors } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import { conditionOf, createdAt, timeOf, type MachineConfig, type Node } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import { whyBehind, type Delay } from '../machine-config-pools/delay.ts';
import { configsOf, type MachineConfigPoolFacts } from '../machine-config-pools/facts.ts';
import { tookConfigAt } from '../machine-config-pools/pool.ts';
import type { JoinedMachine } from './core/machine.ts';
import { faultIn, type Fault, type Question } from './question.ts';

export interface PoolAccount extends MachineConfigPoolFacts {
  readonly name: string;
  /** Judges any configuration as one of this pool's. */
  readonly faultIn: (config: Fact<MachineConfig>) => Fact<Fault | undefined>;
  /** Of every configuration that the pool or a node of it has. */
  readonly faults: readonly Fault[];
  readonly unreadable?: Unreadable;
  /** Matters only while there are faults. */
  readonly delay: Omit<Delay, 'state'> & { readonly state: string };
  /** Since when, at the latest, a new machine gets nothing old. Infinity if it does, or if nothing shows. */
  readonly servesSince: number;
}

/** The latest time at which a node can have taken a configuration without the fault. */
export const caughtUpAt = (node: Node, account: Omit<PoolAccount, 'servesSince'>): number | undefined =>
  tookConfigAt(node, account.pool, account.faultIn(account.current) === undefined);

function servesSince(account: Omit<PoolAccount, 'servesSince'>, { changedAt }: Question): number {
  const { pool, forNewMachines, members } = account;
  if (forNewMachines instanceof Unreadable || account.faultIn(forNewMachines)) return Infinity;
  // A pool without nodes takes each configuration at once. Its conditions last changed when its last node went.
  if (members.length === 0) {
    const emptiedAt = timeOf(conditionOf(pool, 'Updated')?.lastTransitionTime);
    return Math.max(
      createdAt(forNewMachines) ?? 0,
      emptiedAt ?? 0,
      Number.isFinite(changedAt) ? changedAt : 0,
    );
  }
  // It is served from when the first node has it. `Updated` changes again with every node that joins or reboots.
  const nodes = members
    .filter(({ config }) => config === forNewMachines)
    .map(({ node }) => caughtUpAt(node, account));
  const updated = account.faultIn(account.current) ? undefined : conditionOf(pool, 'Updated');
  return Math.min(...[...nodes, timeOf(updated?.lastTransitionTime)].map((time) => time ?? Infinity));
}

export function accountForPool(
  facts: MachineConfigPoolFacts,
  question: Question,
  sets: Mirrors,
  now: number,
): PoolAccount {
  const { pool, desired, members } = facts;
  const judge = memo((config: Fact<MachineConfig>) => faultIn(config, desired, question, sets));
  const judged = configsOf(facts).map(judge);
  const { files = [] } = factOr(judge(desired), undefined) ?? {};
  const delay =
    files.length > 0
      ? {
          state: 'configured',
          fix: `put the new credential in the MachineConfig that writes ${someOf(files, 3)}`,
        }
      : whyBehind(
          pool,
          members.map(({ node }) => node),
          judge(desired) === undefined,
          now,
        );
  const account = {
    ...facts,
    name: pool.metadata.name,
    faultIn: judge,
    faults: judged.flatMap((fault) => factOr(fault, undefined) ?? []),
    unreadable: firstUnreadable(...judged),
    delay,
  };
  return { ...account, servesSince: servesSince(account, question) };
}

/** A pool's pointer Ignition is in the Secret `POOL-user-data`, or `POOL-user-data-managed`. */
export function poolNamedBy({
  machine,
  capiMachine,
  host,
}: Omit<JoinedMachine, 'name' | 'requests'>): string | undefined {
  const { userDataSecret, userData } = machine?.spec?.providerSpec?.value ?? {};
  const secret =
    (userDataSecret ?? userData ?? host?.spec?.userData)?.name ??
    capiMachine?.spec?.bootstrap?.dataSecretName;
  return /^(.+)-user-data(-managed)?$/.exec(secret ?? '')?.[1];
}

/** The pools from which a machine may have fetched its configuration. */
export function poolsServing(joined: JoinedMachine, pools: readonly PoolAccount[]): readonly PoolAccount[] {
  const role = joined.machine?.metadata.labels?.['machine.openshift.io/cluster-api-machine-role'];
  const named = pools.filter(
    ({ name }) => name === (poolNamedBy(joined) ?? (role === 'master' ? role : undefined)),
  );
  return named.length > 0 ? named : pools;
}
