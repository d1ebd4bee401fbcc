/** The image service's pods, and when their containers read the copy. */
import { factOr } from '../../core/fact.ts';
import { MACHINE_API_NAMESPACE } from '../../core/names.ts';
import { conditionOf, isBeingDeleted, type Pod } from '../../core/objects.ts';
import type { Platform } from '../../core/platform.ts';
import { hasFinished } from '../../core/pods.ts';
import { pods } from '../../runtime/resources.ts';

export const IMAGE_SERVICE_PODS = {
  resource: pods,
  namespace: MACHINE_API_NAMESPACE,
  label: 'baremetal.openshift.io/cluster-baremetal-operator=metal3-image-customization-service',
};

/** How far behind the kubelet may be with a secret volume. */
const MOUNT_LAG_MS = 120_000;

/** From 4.16 the service reads a `subPath` mount, which may be older than its container, but not than its pod. */
export function mountedAt(pod: Pod, startedAt: number, { release }: Platform): number {
  if (/^4\.1[0-5]\./.test(factOr(release, undefined)?.version ?? '')) return startedAt;
  const createdAt = Date.parse(pod.metadata.creationTimestamp ?? '') || 0;
  return Math.min(startedAt, Math.max(createdAt, startedAt - MOUNT_LAG_MS));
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
