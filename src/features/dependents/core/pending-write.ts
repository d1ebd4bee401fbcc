/**
 * The fan-out writes content that is not stored yet, which looks just like drift. Its stamp tells both
 * replicas to leave the copy alone, for as long as the source's write may still be on its way.
 */
import { ANNOTATION } from '../../../core/names.ts';
import { annotation, type Secret } from '../../../core/objects.ts';

const GRACE_MS = 4000;
const CLOCK_SKEW_MS = 700;

export const stampFor = (stored: Secret, arrivedAt: number): string =>
  `${stored.metadata.resourceVersion ?? ''} ${new Date(arrivedAt + GRACE_MS).toISOString()}`;

/** The deadline of a stamp that names the stored source; undefined for any other. */
export function stampDeadline(copy: Secret | undefined, stored: Secret): number | undefined {
  const [revision, deadline = ''] = annotation(copy, ANNOTATION.pendingWrite)?.split(' ') ?? [];
  return revision !== undefined && revision === stored.metadata.resourceVersion
    ? Date.parse(deadline)
    : undefined;
}

/** How much longer the copy must be left alone. Whoever can edit it can forge a stamp, so a far deadline is void. */
export function graceLeft(copy: Secret | undefined, stored: Secret, now: number): number {
  const left = (stampDeadline(copy, stored) ?? now) - now;
  return left > 0 && left <= GRACE_MS + CLOCK_SKEW_MS ? left : 0;
}
