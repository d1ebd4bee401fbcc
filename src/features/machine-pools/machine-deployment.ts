/** Gathers what the roll plan needs for a MachineDeployment. Cluster API itself rolls one, on any provider. */
import { factOr, mapFact } from '../../core/fact.ts';
import { BOOTSTRAP_TAG, namespacedName, refOf } from '../../core/names.ts';
import { annotation, type CapiCluster, type Machine, type MachineGroup } from '../../core/objects.ts';
import type { Key } from '../../runtime/facts.ts';
import { machineDeployments, secrets } from '../../runtime/resources.ts';
import { fingerprintOfFiles } from './core/files.ts';
import { recordOf } from './core/first-sight.ts';
import {
  groupAsPool,
  replacesOnDelete,
  rolloutAfterOf,
  rolloutCommand,
  rolloutPatch,
  rolloutTime,
  supersededOf,
  topologyPatch,
} from './core/machine-group.ts';
import { complaintIn, isObserved, mergePatch } from './core/pool.ts';
import { isRolling, type PoolRecord } from './core/pool-record.ts';
import {
  commonObstacle,
  fingerprintOfSecret,
  POOL_RECORDS,
  readCluster,
  timingsOf,
  type PoolKind,
  type PoolReading,
  type ReadContext,
} from './facts.ts';
import { findOutdated, readContent, readMembers } from './machine-group.ts';
import type { ProviderPool } from './provider.ts';

const keyOf = (ref: Key) => `${machineDeployments.kind} ${namespacedName(ref)}`;

/** The most telling first. */
const COMPLAINTS = ['MachinesReady', 'MachineSetReady', 'Available'];

function infraOf(object: MachineGroup, machines?: readonly Machine[]): ProviderPool {
  const request = annotation(object, BOOTSTRAP_TAG);
  // The time alone would not say which change it is for.
  const patchFor = (next: string) => ({
    metadata: { annotations: { [BOOTSTRAP_TAG]: next } },
    ...rolloutPatch(object, rolloutTime(Date.now(), machines)),
  });
  return {
    rolls: replacesOnDelete(object) ? 'never' : 'when asked',
    object,
    request,
    accepted: isObserved(object) ? request : undefined,
    complaint: complaintIn(object, COMPLAINTS),
    // Asking again would only replace the new Machines of a rollout that has begun.
    commandFor:
      supersededOf(object, machines ?? []).size > 0
        ? undefined
        : (next) => mergePatch(object, patchFor(next)),
    requestRoll: (cluster, next) => cluster.patch(machineDeployments, object, patchFor(next)),
  };
}

function ownObstacle(
  object: MachineGroup,
  record: PoolRecord,
  cluster: CapiCluster | undefined,
): string | undefined {
  const scheduled = rolloutAfterOf(object) ?? 0;
  if (!isRolling(record) && scheduled > Date.now()) {
    return `its own rollout is scheduled for ${rolloutTime(scheduled)}`;
  }
  const after = rolloutTime((record.pending?.since ?? 0) + 1000);
  return topologyPatch(object, cluster, after)
    ? `its Cluster's topology sets rollout.after, and would overwrite ours. To roll it: ${rolloutCommand(object, cluster, after)}`
    : undefined;
}

async function read(object: MachineGroup, { state, settings, facts }: ReadContext): Promise<PoolReading> {
  const key = keyOf(object.metadata);
  const { files, sources } = await readContent(object, facts);
  const name = object.spec?.template?.spec?.bootstrap?.dataSecretName;
  const fingerprint = name
    ? fingerprintOfSecret(await facts.get(secrets, { ...refOf(object), name }), state)
    : mapFact(files, (wanted) => fingerprintOfFiles(wanted, state.digest));
  const atRest = {
    pool: groupAsPool(object, undefined),
    infra: infraOf(object),
    record: POOL_RECORDS.in(state).get(key),
    fingerprint,
    sources: name ? [name] : sources,
    ...timingsOf(settings),
  };
  // Machines are many, and are read only when there is something to do.
  const record = recordOf(atRest);
  const isChanged = record?.current.value !== factOr(fingerprint, undefined)?.value;
  if (!record || !(isChanged || record.pending || record.roll || record.before || record.strays)) {
    return atRest;
  }
  const machines = await readMembers(object, facts);
  const reading = { ...atRest, pool: groupAsPool(object, machines), infra: infraOf(object, machines) };
  if (!record.pending) return reading;

  const cluster = await readCluster(reading.pool, facts);
  const outdated = name
    ? machines
    : (await findOutdated(machines, factOr(files, []), facts)).map(({ machine }) => machine);
  const superseded = supersededOf(object, machines);
  return {
    ...reading,
    outdated: outdated.map(({ metadata }) => metadata.name),
    areSuperseded: outdated.every((machine) => superseded.has(machine)),
    obstacle: commonObstacle(key, [object], cluster, state) ?? ownObstacle(object, record, cluster),
  };
}

export const MACHINE_DEPLOYMENT: PoolKind<MachineGroup> = {
  resource: machineDeployments,
  listsLate: false,
  keyOf,
  referencesOf: ({ spec }) => [spec?.template?.spec?.bootstrap?.configRef?.name, spec?.clusterName],
  read,
};
