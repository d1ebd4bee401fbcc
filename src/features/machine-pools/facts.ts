/** Gathers what the roll plan needs for one pool. */
import type { Digester } from '../../core/digest.ts';
import { tryParse } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { MachinePool, Secret } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { RecordTable } from '../../runtime/record-table.ts';
import { capiClusters, secrets } from '../../runtime/resources.ts';
import type { State } from '../../runtime/state.ts';
import { AWS_PROVIDERS } from './aws.ts';
import { fingerprintOf } from './core/fingerprint.ts';
import { isPaused, referencesOf } from './core/pool.ts';
import { migratedRecord, PoolRecord, rollingPeer } from './core/pool-record.ts';
import type { PoolFacts } from './core/roll-plan.ts';
import type { PoolProvider, ProviderPool } from './provider.ts';

export const PROVIDERS: readonly PoolProvider[] = [...AWS_PROVIDERS];

/** By each pool's `namespace/name`. */
export const POOL_RECORDS = new RecordTable('machine-pools.json.gz', PoolRecord);

const fingerprints = memo((secret: Secret) =>
  memo((digest: Digester) => {
    const value = secret.data?.value;
    return value ? tryParse(() => fingerprintOf(Buffer.from(value, 'base64'), digest)) : undefined;
  }),
);

async function readInfra(pool: MachinePool, facts: Facts): Promise<ProviderPool> {
  const { kind, name } = referencesOf(pool);
  const provider = PROVIDERS.find(({ resource }) => resource.kind === kind);
  return provider && name
    ? provider.read({ namespace: pool.metadata.namespace, name }, facts)
    : { rolls: 'never' };
}

async function findObstacle(pool: MachinePool, infra: ProviderPool, state: State, facts: Facts) {
  const { namespace } = pool.metadata;
  const name = pool.spec?.clusterName;
  const cluster = name ? await facts.get(capiClusters, { namespace, name }) : undefined;
  if (cluster?.spec?.paused || isPaused(cluster)) return 'the cluster is paused';
  if (isPaused(pool) || isPaused(infra.object)) return 'the pool is paused';
  const peer = rollingPeer(POOL_RECORDS.in(state), namespacedName(pool.metadata));
  return peer ? `${peer}, of the same cluster, is rolling` : infra.findObstacle?.(cluster);
}

export interface PoolReading extends Omit<PoolFacts, 'heldMs'> {
  readonly infra: ProviderPool;
}

export async function readPool(
  pool: MachinePool,
  state: State,
  settings: Settings,
  facts: Facts,
): Promise<PoolReading> {
  const { namespace } = pool.metadata;
  const record = POOL_RECORDS.in(state).get(namespacedName(pool.metadata));
  // The infrastructure pool is read first, so that its resourceVersion guards against all that is read after it.
  const infra = await readInfra(pool, facts);
  const name = referencesOf(pool).secret;
  const secret = name ? await facts.get(secrets, { namespace, name }) : undefined;
  const hasChange = (record ?? migratedRecord(pool))?.pending !== undefined;
  return {
    pool,
    record,
    infra,
    fingerprint: secret && fingerprints(secret)(state.digest),
    obstacle: hasChange ? await findObstacle(pool, infra, state, facts) : undefined,
    settleMs: settings.machinePools.settleSeconds * 1000,
    now: Date.now(),
  };
}
