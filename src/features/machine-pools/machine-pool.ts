/** Gathers what the roll plan needs for a MachinePool. */
import { orThrow, tryParse } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import { dataWrittenAt, type MachinePool, type Secret } from '../../core/objects.ts';
import type { Facts } from '../../runtime/facts.ts';
import { kubeadmConfigs, machinePools, secrets } from '../../runtime/resources.ts';
import { AWS_PROVIDERS } from './aws.ts';
import { differingFiles, secretsNamedIn } from './core/files.ts';
import { recordOf } from './core/first-sight.ts';
import { machinePoolAsPool, referencesOf } from './core/machine-pool.ts';
import { isPaused } from './core/pool.ts';
import { isRolling } from './core/pool-record.ts';
import { lagOf, wasWrittenAfter } from './core/regeneration.ts';
import {
  commonObstacle,
  fingerprintOfSecret,
  POOL_RECORDS,
  readCluster,
  readWantedFiles,
  timingsOf,
  type PoolKind,
  type PoolReading,
  type ReadContext,
} from './facts.ts';
import type { PoolProvider, ProviderPool } from './provider.ts';

export const PROVIDERS: readonly PoolProvider[] = [...AWS_PROVIDERS];

async function readInfra(pool: MachinePool, facts: Facts): Promise<ProviderPool> {
  const { kind, name } = referencesOf(pool);
  const provider = PROVIDERS.find(({ resource }) => resource.kind === kind);
  return provider && name
    ? provider.read({ namespace: pool.metadata.namespace, name }, pool, facts)
    : { rolls: 'never' };
}

export async function readData(pool: MachinePool, facts: Facts): Promise<Secret | undefined> {
  const name = referencesOf(pool).secret;
  return name ? facts.get(secrets, { namespace: pool.metadata.namespace, name }) : undefined;
}

/** Whether the data is behind what it is made from. Only kubeadm's configuration is understood. */
export async function readLag(
  pool: MachinePool,
  data: Secret | undefined,
  { state, facts }: ReadContext,
): Promise<Pick<PoolReading, 'lag' | 'sources' | 'config'>> {
  const { namespace } = pool.metadata;
  const { kind, name } = pool.spec?.template?.spec?.bootstrap?.configRef ?? {};
  const config =
    data && name && kind === kubeadmConfigs.kind && (await facts.get(kubeadmConfigs, { namespace, name }));
  if (!config) return { sources: [] };
  const { spec = {} } = config;
  const wanted = await readWantedFiles(spec, namespace, facts);
  const cluster = await readCluster(machinePoolAsPool(pool), facts);
  const digest = state.digest(JSON.stringify(spec));
  const recorded = POOL_RECORDS.in(state).get(namespacedName(pool.metadata))?.config;
  const lag = lagOf({
    pool,
    config,
    data,
    differing: tryParse(() => differingFiles(orThrow(wanted), data)),
    isSpecNew: recorded === undefined ? undefined : recorded !== digest,
    isPaused: [pool, config, cluster].some(isPaused),
  });
  return { lag, sources: secretsNamedIn(spec), config: wasWrittenAfter(config, data) ? undefined : digest };
}

async function read(object: MachinePool, context: ReadContext): Promise<PoolReading> {
  const { state, settings, facts } = context;
  const key = namespacedName(object.metadata);
  const pool = machinePoolAsPool(object);
  // The infrastructure pool is read first, so that its resourceVersion guards against all that is read after it.
  const infra = await readInfra(object, facts);
  const data = await readData(object, facts);
  const reading = {
    pool,
    infra,
    record: POOL_RECORDS.in(state).get(key),
    fingerprint: fingerprintOfSecret(data, state),
    writtenAt: data && dataWrittenAt(data),
    ...(await readLag(object, data, context)),
    ...timingsOf(settings),
  };
  const record = recordOf(reading);
  if (!record?.pending && !record?.before) return reading;

  const cluster = await readCluster(pool, facts);
  const { rollWouldBe, reason } = reading.lag ?? {};
  // A pool that is rolling takes whatever may mend it.
  const isTooSoon = rollWouldBe === 'fatal' || (rollWouldBe === 'repeated' && !isRolling(record));
  const obstacle =
    commonObstacle(key, [object, infra.object], cluster, state) ??
    (isTooSoon ? reason : await infra.findObstacle?.(cluster));
  return { ...reading, obstacle, isPaused: [object, infra.object, cluster].some(isPaused) };
}

export const MACHINE_POOL: PoolKind<MachinePool> = {
  resource: machinePools,
  listsLate: true,
  keyOf: namespacedName,
  referencesOf: (pool) => [referencesOf(pool).secret, referencesOf(pool).name, pool.spec?.clusterName],
  read,
};
