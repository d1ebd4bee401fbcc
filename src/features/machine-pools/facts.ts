/** Gathers what the roll plan needs for one pool. */
import { fingerprintOf } from './core/fingerprint.ts';
import { planRoll, referencesOf, type Step } from './core/roll-plan.ts';
import { memo } from '../../core/memo.ts';
import type { AWSMachinePool, MachinePool, Secret } from '../../core/objects.ts';
import type { Settings } from '../../core/settings.ts';
import type { State } from '../../runtime/state.ts';
import type { Facts } from '../../runtime/facts.ts';
import { awsMachinePools, capiClusters, secrets } from '../../runtime/resources.ts';

export interface PoolPlan extends Step {
  readonly awsPool?: AWSMachinePool;
  readonly secret?: Secret;
}

const fingerprints = memo((secret: Secret) =>
  memo(({ digest }: State) =>
    secret.data?.value ? fingerprintOf(Buffer.from(secret.data.value, 'base64'), digest) : undefined,
  ),
);

export async function planPool(
  pool: MachinePool,
  state: State,
  settings: Settings,
  facts: Facts,
): Promise<PoolPlan> {
  const { namespace } = pool.metadata;
  const references = referencesOf(pool);
  const clusterName = pool.spec?.clusterName;
  const awsPool =
    references.kind === awsMachinePools.kind && references.name
      ? await facts.get(awsMachinePools, { namespace, name: references.name })
      : undefined;
  // After the AWSMachinePool, whose resourceVersion then guards the tag against all that is read here.
  const [secret, cluster] = await Promise.all([
    references.secret ? facts.get(secrets, { namespace, name: references.secret }) : undefined,
    clusterName ? facts.get(capiClusters, { namespace, name: clusterName }) : undefined,
  ]);
  const fingerprint = secret && fingerprints(secret)(state);
  const settleMs = settings.machinePools.settleSeconds * 1000;
  return { ...planRoll({ pool, awsPool, cluster, fingerprint, settleMs, now: Date.now() }), awsPool, secret };
}
