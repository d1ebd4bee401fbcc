/** A machine of Cluster API, or a host with user data of its own, holds what that data had when it booted. */
import { Type } from '@sinclair/typebox';
import { fromBase64, parseAs } from '../../../core/encoding.ts';
import { orNothing, Unreadable } from '../../../core/fact.ts';
import { memo } from '../../../core/memo.ts';
import { namespacedName, refOf, type Ref } from '../../../core/names.ts';
import { conditionOf, createdAt, dataWrittenAt, timeOf, type Secret } from '../../../core/objects.ts';
import { someOf } from '../../../core/text.ts';
import type { Facts } from '../../../runtime/facts.ts';
import { secrets } from '../../../runtime/resources.ts';
import { hostState, infraEnvOf } from '../../bare-metal/core/agent-boot.ts';
import { referencesOf } from '../../machine-pools/core/pool.ts';
import { describePools } from '../../machine-pools/status.ts';
import {
  bootedAfter,
  current,
  FIRST_BOOT_MS,
  notConcerned,
  unknown,
  type Account,
  type JoinedMachine,
} from '../core/machine.ts';
import { holdingsFor, storedCredentials } from '../question.ts';
import type { MachineRule, Survey } from '../rule.ts';
import { isOwn } from './first-boot.ts';

const Remote = Type.Object({ source: Type.String({ pattern: '^(?!data:)' }) });
const Pointer = Type.Object({
  ignition: Type.Object({
    config: Type.Union([
      Type.Object({ merge: Type.Array(Remote, { minItems: 1 }) }),
      Type.Object({ replace: Remote }),
    ]),
  }),
});

const fetchesMore = memo(({ data = {} }: Secret) =>
  Object.values(data).some((value) => parseAs(Pointer, fromBase64(value ?? ''))),
);

/** One list is quicker than a read for each Machine. Whatever it lacks is still asked for by name. */
async function readData(ref: Ref, facts: Facts): Promise<Secret> {
  await orNothing(
    facts.list({ resource: secrets, namespace: ref.namespace, type: 'cluster.x-k8s.io/secret' }),
  );
  const secret = await facts.get(secrets, ref);
  if (!secret) throw new Unreadable('its bootstrap Secret does not exist');
  return secret;
}

/** A provider writes the Secret once, soon after the machine's object is made. */
function wasRewritten(secret: Secret, madeAt: number): boolean {
  const writtenAt = dataWrittenAt(secret) ?? Infinity;
  return writtenAt > madeAt && (writtenAt > (createdAt(secret) ?? 0) || writtenAt > madeAt + FIRST_BOOT_MS);
}

interface Boot {
  readonly data: Ref;
  /** Undefined if the data is known to be what it booted with. */
  readonly madeAt?: number;
  readonly fix: string;
}

async function accountForData(
  { data, madeAt, fix }: Boot,
  joined: JoinedMachine,
  survey: Survey,
): Promise<Account> {
  const { context, question } = survey;
  if ((question.retired ?? storedCredentials(question)).length === 0) {
    return notConcerned('there is no source');
  }
  const secret = await readData(data, context.facts);
  const { old, stored } = holdingsFor(question)(secret);
  if (old.length > 0) {
    const evidence = `its bootstrap data has an old credential for ${someOf(old, 3)}`;
    return { state: 'old', label: 'bootstrap', evidence, waitsFor: 'its replacement', fix, credentials: old };
  }
  if (question.retired && fetchesMore(secret) && !isOwn(joined, survey)) {
    return unknown(
      'it is a machine of another cluster, and fetched its configuration from there',
      'run trace in that cluster, and when its nodes are clear, pass --ignore Machine/NAMESPACE/NAME for each',
    );
  }
  if (!stored) {
    return notConcerned(
      `its bootstrap data has no ${question.retired ? 'retired credential' : "login of the source's users"}`,
    );
  }
  return madeAt !== undefined && wasRewritten(secret, madeAt)
    ? unknown(
        'its bootstrap data has the stored credential, but was written again after it may have booted',
        fix,
      )
    : current('its bootstrap data has the stored credential');
}

/** A managed pool names the empty Secret, and its provider starts its machines. */
const NO_DATA = notConcerned('it is given no bootstrap data');

const REPLACE =
  'put the new credential in what its bootstrap data is made from, and then replace the machine';

export const clusterApiMachine: MachineRule = (joined, survey) => {
  const { capiMachine: machine, instance } = joined;
  if (!machine || instance) return undefined;
  const name = machine.spec?.bootstrap?.dataSecretName;
  if (name === '' || (!name && !machine.spec?.providerID)) return NO_DATA;
  if (!name) return undefined;
  const data = { ...refOf(machine), name };
  // A worker's data is written only once its control plane is up.
  const ready = conditionOf(machine, 'BootstrapConfigReady') ?? conditionOf(machine, 'BootstrapReady');
  return accountForData(
    { data, madeAt: Math.max(createdAt(machine) ?? 0, timeOf(ready?.lastTransitionTime) ?? 0), fix: REPLACE },
    joined,
    survey,
  );
};

export const hostWithUserData: MachineRule = (joined, survey) => {
  const { host, capiMachine } = joined;
  if (!host || capiMachine || isOwn(joined, survey) || hostState(host) !== 'provisioned') return undefined;
  const { namespace = refOf(host).namespace, name } = host.spec?.userData ?? {};
  if (!name || infraEnvOf(host) !== undefined) return undefined;
  const fix = 'put the new credential in its user data, and provision it again';
  return accountForData(
    { data: { namespace, name }, madeAt: bootedAfter(joined, survey.now) ?? 0, fix },
    joined,
    survey,
  );
};

const statusByName = memo(
  (pools: Awaited<ReturnType<typeof describePools>>) => new Map(pools.map((pool) => [pool.name, pool])),
);

/** Those that the pool does not list may be any of them. */
const isOutdated = (id: string | undefined, outdated: readonly string[] | 'all') =>
  outdated === 'all' || (id ? outdated.includes(id) : outdated.length > 0);

export const poolInstance: MachineRule = async (joined, survey) => {
  if (!joined.instance) return undefined;
  const { pool, id } = joined.instance;
  const { context, question, now } = survey;
  const name = namespacedName(pool.metadata);
  const { state, note = '', seen } = statusByName(await describePools(context)).get(name) ?? {};
  if (state === 'unknown') return { ...unknown(note), pool: name };
  if (seen && isOutdated(id, seen.outdated)) {
    return {
      state: 'old',
      label: state,
      evidence: 'it booted with earlier bootstrap data',
      waitsFor: `the roll of ${name}`,
      pool: name,
    };
  }
  const secret = referencesOf(pool).secret;
  if (secret === '' || (!secret && !id)) return NO_DATA;
  if (!secret) return undefined;
  const madeAt = bootedAfter(joined, now) ?? createdAt(pool) ?? 0;
  // A record without a roll shows only that the data has not changed since. Before a revocation that is not enough.
  const isAccounted =
    seen !== undefined && (seen.wasRolled || !question.retired || madeAt > question.changedAt);
  const fix = `have pullguard roll ${name}: opt it in, and then change its bootstrap data`;
  return accountForData(
    { data: { ...refOf(pool), name: secret }, madeAt: isAccounted ? undefined : madeAt, fix },
    joined,
    survey,
  );
};
