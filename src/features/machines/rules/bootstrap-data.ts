/** A machine of Cluster API, or a host with user data of its own, holds what that data had when it booted. */
import { Type } from '@sinclair/typebox';
import { fromBase64, parseAs } from '../../../core/encoding.ts';
import { orNothing } from '../../../core/fact.ts';
import { memo } from '../../../core/memo.ts';
import { namespacedName, parseRef, refOf, type Ref } from '../../../core/names.ts';
import { conditionOf, createdAt, dataWrittenAt, timeOf, type Secret } from '../../../core/objects.ts';
import { someOf } from '../../../core/text.ts';
import type { CommandContext } from '../../../runtime/command.ts';
import { hostState, infraEnvOf } from '../../bare-metal/core/agent-boot.ts';
import { referencesOf } from '../../machine-pools/core/machine-pool.ts';
import { readBootstrapData } from '../../machine-pools/facts.ts';
import { describeGroups, titleOf } from '../../machine-pools/group-status.ts';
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
  const secret = await readBootstrapData(data, context.facts);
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

/** By each outdated Machine's `namespace/name`. The groups' own rows say why, if they cannot be read. */
const groupsByOutdated = memo(async (context: CommandContext) => {
  const groups = (await orNothing(describeGroups(context))) ?? [];
  return new Map(
    groups.flatMap((group) =>
      [group.seen?.outdated ?? []]
        .flat()
        .map((name) => [namespacedName({ ...parseRef(group.name), name }), group] as const),
    ),
  );
});

export const clusterApiMachine: MachineRule = async (joined, survey) => {
  const { capiMachine: machine, instance } = joined;
  if (!machine || instance) return undefined;
  const name = machine.spec?.bootstrap?.dataSecretName;
  if (name === '' || (!name && !machine.spec?.providerID)) return NO_DATA;
  if (!name) return undefined;
  const data = { ...refOf(machine), name };
  // A worker's data is written only once its control plane is up.
  const ready = conditionOf(machine, 'BootstrapConfigReady') ?? conditionOf(machine, 'BootstrapReady');
  const madeAt = Math.max(createdAt(machine) ?? 0, timeOf(ready?.lastTransitionTime) ?? 0);
  const account = await accountForData({ data, madeAt, fix: REPLACE }, joined, survey);
  const group = (await groupsByOutdated(survey.context)).get(namespacedName(machine.metadata));
  // Before a revocation, older content matters only if it has the credential.
  if (!group || (survey.question.retired && account.state !== 'old')) return account;
  const evidence = account.state === 'old' ? account.evidence : 'it booted with older content of a Secret';
  const pool = titleOf(group);
  return {
    ...account,
    state: 'old',
    label: group.state,
    evidence,
    waitsFor: `the roll of ${pool}`,
    fix: group.fix,
    pool,
  };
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
