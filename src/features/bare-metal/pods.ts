/** The image service's pods, and when their containers read the copy. */
import { MACHINE_API_NAMESPACE } from '../../core/names.ts';
import { conditionOf, createdAt, isBeingDeleted, type Pod } from '../../core/objects.ts';
import { releaseIn, type Platform } from '../../core/platform.ts';
import { hasFinished } from '../../core/pods.ts';
import { pods } from '../../runtime/resources.ts';

export const IMAGE_SERVICE_PODS = {
  resource: pods,
  namespace: MACHINE_API_NAMESPACE,
  label: 'baremetal.openshift.io/cluster-baremetal-operator=metal3-image-customization-service',
};

/** How far behind the kubelet may be with a secret volume. */
const MOUNT_LAG_MS = 120_000;

/** A `subPath` mount may be older than its container, but not than its pod. */
export function mountedAt(pod: Pod, startedAt: number, platform: Platform): number {
  if (!releaseIn(platform).imageServiceUsesSubPath) return startedAt;
  return Math.min(startedAt, Math.max(createdAt(pod) ?? 0, startedAt - MOUNT_LAG_MS));
}

/** Evicted and finished pods stay listed until they are collected. */
export const isActive = (pod: Pod): boolean => !isBeingDeleted(pod) && !hasFinished(pod);

/** A container that restarts reads the copy again, so it counts as another one. */
export function containerOf(pod: Pod): { id: string; pod: string; startedAt: number } | undefined {
  const startedAt = pod.status?.containerStatuses?.find(({ state }) => state?.running?.startedAt)?.state
    ?.running?.startedAt;
  if (!startedAt || isBeingDeleted(pod)) return undefined;
  const { uid = '' } = pod.metadata;
  return { id: `${uid} ${startedAt}`, pod: uid, startedAt: Date.parse(startedAt) };
}

export const isReady = (pod: Pod): boolean =>
  (pod.status?.containerStatuses ?? []).every(({ ready }) => ready) &&
  (conditionOf(pod, 'Ready')?.status ?? 'True') === 'True';
