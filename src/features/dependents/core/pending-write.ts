/**
 * The fan-out writes content that is not stored yet, which looks just like drift. Its stamp tells every
 * replica to leave the copy alone, for as long as the source's write may still be on its way.
 */
import { ANNOTATION } from '../../../core/names.ts';
import { annotation, type Secret } from '../../../core/objects.ts';

const GRACE_MS = 4000;
const MOST_STAMPS = 10_000;
const STAMP = /^(\S+) \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;

/** The time tells one fan-out from the next. It is by the writer's clock, so no reader compares it with its own. */
export const stampFor = (stored: Secret, arrivedAt: number): string =>
  `${stored.metadata.resourceVersion ?? ''} ${new Date(arrivedAt + GRACE_MS).toISOString()}`;

/** A copy's stamp, if it is from a write that would replace the stored source. */
export function pendingStamp(copy: Secret | undefined, stored: Secret | undefined): string | undefined {
  const [stamp, revision] = STAMP.exec(annotation(copy, ANNOTATION.pendingWrite) ?? '') ?? [];
  return revision === stored?.metadata.resourceVersion ? stamp : undefined;
}

const timeIn = (stamp: string) => Date.parse(stamp.split(' ')[1] ?? '');

/** Times each stamp from when this replica first saw it. So a forged stamp, too, delays a repair only once. */
export class PendingWrites {
  readonly #firstSeen = new Map<string, number>();

  #hiding?: { readonly stamp: string; readonly since: number; readonly until: number };

  /** From this stamp on, events are put off, so later stamps are seen late. */
  hideAfter(stamp: string, now: number, forMs: number): void {
    this.#hiding = { stamp, since: now, until: now + forMs };
  }

  /** A stamp that may have been hidden is dated by how much later it was made than the one that began the hiding. */
  #appearedAt(stamp: string, now: number): number {
    const hiding = this.#hiding;
    if (!hiding || now > hiding.until) return now;
    const estimate = (this.#firstSeen.get(hiding.stamp) ?? now) + timeIn(stamp) - timeIn(hiding.stamp);
    return Math.min(now, Math.max(hiding.since, estimate || now));
  }

  /** How much longer a copy with this stamp must be left alone. */
  graceLeft(stamp: string | undefined, now: number): number {
    if (stamp === undefined) return 0;
    const firstSeen = this.#firstSeen.get(stamp) ?? this.#appearedAt(stamp, now);
    this.#firstSeen.set(stamp, firstSeen);
    const [oldest = ''] = this.#firstSeen.keys();
    if (this.#firstSeen.size > MOST_STAMPS) this.#firstSeen.delete(oldest);
    return Math.max(0, firstSeen + GRACE_MS - now);
  }
}
