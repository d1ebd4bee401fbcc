/** What the kinds of pool read in the same way. */
import type { Digester } from '../../core/digest.ts';
import { orNothing, tryParse, Unreadable, type Fact } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import type { Ref } from '../../core/names.ts';
import type {
  CapiCluster,
  KubeadmSpec,
  KubeObject,
  MachineGroup,
  MachinePool,
  Secret,
} from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Facts, Key } from '../../runtime/facts.ts';
import { RecordTable } from '../../runtime/record-table.ts';
import { capiClusters, secrets, type Resource } from '../../runtime/resources.ts';
import type { State } from '../../runtime/state.ts';
import { filesWanted, secretsNamedIn, type WantedFile } from './core/files.ts';
import { fingerprintOf, type DataFingerprint } from './core/fingerprint.ts';
import { isPaused, type Pool } from './core/pool.ts';
import { isStalled, PoolRecord, rollingPeer } from './core/pool-record.ts';
import type { Lag } from './core/regeneration.ts';
import type { PoolFacts } from './core/step.ts';
import type { ProviderPool } from './provider.ts';

/** By what `keyOf` gives for each pool. */
export const POOL_RECORDS = new RecordTable('machine-pools.json.gz', PoolRecord);

export const BOOTSTRAP_SECRET_TYPE = 'cluster.x-k8s.io/secret';

export interface ReadContext {
  readonly state: State;
  readonly settings: Settings;
  readonly facts: Facts;
}

export interface PoolReading extends Omit<PoolFacts, 'heldMs' | 'idleMs'> {
  readonly infra: ProviderPool;
  readonly lag?: Lag;
  /** Known only while it has a change, or has just had one. */
  readonly isPaused?: boolean;
  /** The names of the Secrets that its files come from. */
  readonly sources: readonly string[];
}

export type PoolObject = MachinePool | MachineGroup;

export interface PoolKind<T extends PoolObject = PoolObject> {
  readonly resource: Resource<T>;
  /** Its provider lists its instances only when something wakes it, or after ten minutes. */
  readonly listsLate: boolean;
  keyOf(ref: Key): string;
  /** The names of the objects that it refers to. */
  referencesOf(object: T): readonly (string | undefined)[];
  read(object: T, context: ReadContext): Promise<PoolReading>;
}

export const timingsOf = ({ machinePools }: Settings): Pick<PoolFacts, 'settleMs' | 'stallMs' | 'now'> => ({
  settleMs: machinePools.settleSeconds * 1000,
  stallMs: machinePools.stallSeconds * 1000,
  now: Date.now(),
});

const fingerprints = memo((secret: Secret) =>
  memo((digest: Digester) => {
    const value = secret.data?.value;
    return value ? tryParse(() => fingerprintOf(Buffer.from(value, 'base64'), digest)) : undefined;
  }),
);

export const fingerprintOfSecret = (
  secret: Secret | undefined,
  { digest }: State,
): Fact<DataFingerprint> | undefined => secret && fingerprints(secret)(digest);

/** One list is quicker than a read for each Machine. Whatever it lacks is still asked for by name. */
export async function readBootstrapData(ref: Ref, facts: Facts): Promise<Secret> {
  await orNothing(facts.list({ resource: secrets, namespace: ref.namespace, type: BOOTSTRAP_SECRET_TYPE }));
  const secret = await facts.get(secrets, ref);
  if (!secret) throw new Unreadable('its bootstrap Secret does not exist');
  return secret;
}

export async function readWantedFiles(
  spec: KubeadmSpec,
  namespace: string | undefined,
  facts: Facts,
): Promise<Fact<WantedFile[]>> {
  const found = await Promise.all(
    secretsNamedIn(spec).map((name) => facts.get(secrets, { namespace, name })),
  );
  return tryParse(() =>
    filesWanted(
      spec,
      found.filter((secret) => secret !== undefined),
    ),
  );
}

export const readCluster = async (
  { object, clusterName: name }: Pick<Pool, 'object' | 'clusterName'>,
  facts: Facts,
): Promise<CapiCluster | undefined> =>
  name ? facts.get(capiClusters, { namespace: object.metadata.namespace, name }) : undefined;

/** What holds back the roll of any kind of pool. */
export function commonObstacle(
  key: string,
  objects: readonly (KubeObject | undefined)[],
  cluster: CapiCluster | undefined,
  state: State,
): string | undefined {
  if (isPaused(cluster)) return 'the cluster is paused';
  if (objects.some(isPaused)) return 'the pool is paused';
  const records = POOL_RECORDS.in(state);
  const peer = rollingPeer(records, key);
  return (
    peer && `${peer}, of the same cluster, ${isStalled(records.get(peer)) ? 'has stalled' : 'is rolling'}`
  );
}
