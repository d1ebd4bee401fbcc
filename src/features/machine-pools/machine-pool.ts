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
import { isRolling } from './core/pool-record.ts';
import { lagOf } from './core/regeneration.ts';
import {
  findObstacle,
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
  facts: Facts,
): Promise<Pick<PoolReading, 'lag' | 'sources'>> {
  const { namespace } = pool.metadata;
  const { kind, name } = pool.spec?.template?.spec?.bootstrap?.configRef ?? {};
  const config =
    data && name && kind === kubeadmConfigs.kind && (await facts.get(kubeadmConfigs, { namespace, name }));
  if (!config) return { sources: [] };
  const wanted = await readWantedFiles(config.spec ?? {}, namespace, facts);
  const differing = tryParse(() => differingFiles(orThrow(wanted), data));
  return { lag: lagOf(pool, config, data, differing), sources: secretsNamedIn(config.spec ?? {}) };
}

async function read(object: MachinePool, { state, settings, facts }: ReadContext): Promise<PoolReading> {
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
    ...(await readLag(object, data, facts)),
    ...timingsOf(settings),
  };
  const record = recordOf(reading);
  if (!record?.pending) return reading;

  const cluster = await readCluster(pool, facts);
  const { rollWouldBe, reason } = reading.lag ?? {};
  // A pool that is rolling takes whatever may mend it.
  const isTooSoon = rollWouldBe === 'fatal' || (rollWouldBe === 'repeated' && !isRolling(record));
  const obstacle =
    findObstacle(key, [object, infra.object], cluster, state) ??
    (isTooSoon ? reason : await infra.findObstacle?.(cluster));
  return { ...reading, obstacle };
}

export const MACHINE_POOL: PoolKind<MachinePool> = {
  resource: machinePools,
  listsLate: true,
  keyOf: namespacedName,
  referencesOf: (pool) => [referencesOf(pool).secret, referencesOf(pool).name, pool.spec?.clusterName],
  read,
};
