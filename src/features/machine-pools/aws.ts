/** The AWS provider starts an instance refresh whenever an AWSMachinePool's `additionalTags` change. */
import { Type } from '@sinclair/typebox';
import { parseAs } from '../../core/encoding.ts';
import { BOOTSTRAP_TAG } from '../../core/names.ts';
import {
  annotation,
  fieldWrittenAt,
  type AWSMachinePool,
  type CapiCluster,
  type MachinePool,
} from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import type { Facts } from '../../runtime/facts.ts';
import {
  awsClusters,
  awsMachinePools,
  awsManagedControlPlanes,
  awsManagedMachinePools,
} from '../../runtime/resources.ts';
import { complaintIn, mergePatch, type InfraPool } from './core/pool.ts';
import type { PoolProvider } from './provider.ts';

const LAST_APPLIED_TAGS = 'sigs.k8s.io/cluster-api-provider-aws-last-applied-tags';
const Tags = Type.Record(Type.String(), Type.String());

const MOST_TAGS = 50;
/** The provider adds these, and the cluster's, to the pool's. */
const PROVIDER_TAGS = 6;

/** An EKS cluster's tags are on its control plane. */
async function readClusterTags(
  { metadata: { namespace }, spec }: CapiCluster,
  facts: Facts,
): Promise<string[]> {
  const [resource, name] =
    spec?.controlPlaneRef?.kind === awsManagedControlPlanes.kind
      ? [awsManagedControlPlanes, spec.controlPlaneRef.name]
      : [awsClusters, spec?.infrastructureRef?.name];
  const found = name ? await facts.get(resource, { namespace, name }) : undefined;
  return Object.keys(found?.spec?.additionalTags ?? {});
}

async function findObstacle({ spec }: AWSMachinePool, cluster: CapiCluster | undefined, facts: Facts) {
  if (spec?.refreshPreferences?.disable) return 'refreshPreferences.disable is set';
  const clusterTags = cluster ? await readClusterTags(cluster, facts) : [];
  const tags = new Set([...clusterTags, ...Object.keys(spec?.additionalTags ?? {}), BOOTSTRAP_TAG]);
  const excess = tags.size + PROVIDER_TAGS - MOST_TAGS;
  return excess > 0
    ? `our tag would take its instances past AWS's ${MOST_TAGS} tags: remove ${plural(excess, 'tag')} from the additionalTags of the pool or its cluster`
    : undefined;
}

/** Only what is sure to start a refresh. Without an AMI of its own, a pool gets the one for its version. */
function launchOf(object: AWSMachinePool, pool: MachinePool): InfraPool['launch'] {
  if (object.spec?.refreshPreferences?.disable) return undefined;
  const { ami, instanceType } = object.spec?.awsLaunchTemplate ?? {};
  return {
    value: [ami?.id ?? pool.spec?.template?.spec?.version, instanceType].join(' '),
    at: Math.max(
      fieldWrittenAt(object, 'awsLaunchTemplate') ?? 0,
      ami?.id ? 0 : (fieldWrittenAt(pool, 'version') ?? 0),
    ),
  };
}

/** A refresh that AWS refuses shows in the first. One that fails or is cancelled shows nowhere. */
const COMPLAINTS = ['PostLaunchTemplateUpdateOperationSuccess', 'LaunchTemplateReady', 'ASGReady'];

const tagPatch = (request: string) => ({ spec: { additionalTags: { [BOOTSTRAP_TAG]: request } } });

const autoScalingGroups: PoolProvider = {
  resource: awsMachinePools,
  watch: true,
  async read(ref, pool, facts) {
    const object = await facts.get(awsMachinePools, ref);
    if (!object) return { rolls: 'when asked' };
    return {
      rolls: 'when asked',
      object,
      request: object.spec?.additionalTags?.[BOOTSTRAP_TAG],
      accepted: parseAs(Tags, annotation(object, LAST_APPLIED_TAGS))?.[BOOTSTRAP_TAG],
      findObstacle: (cluster) => findObstacle(object, cluster, facts),
      instances: object.spec?.providerIDList,
      launch: launchOf(object, pool),
      complaint: complaintIn(object, COMPLAINTS),
      commandFor: (request) => mergePatch(object, tagPatch(request)),
      requestRoll: (cluster, request) => cluster.patch(awsMachinePools, object, tagPatch(request)),
    };
  },
};

const managedNodeGroups: PoolProvider = {
  resource: awsManagedMachinePools,
  watch: false,
  async read(ref, _, facts) {
    const object = await facts.get(awsManagedMachinePools, ref);
    return { rolls: object?.spec?.awsLaunchTemplate ? 'by itself' : 'never' };
  },
};

export const AWS_PROVIDERS = [autoScalingGroups, managedNodeGroups];
