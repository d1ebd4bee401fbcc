import { Unreadable } from '../core/fact.ts';
import type { KubeObject } from '../core/objects.ts';
import type { Facts, Scope } from './facts.ts';
import type { Resource } from './resources.ts';

/** A request that failed. The status is 0 if no reply came. */
export class ApiError extends Unreadable {
  constructor(
    message: string,
    readonly status: number,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

/** A webhook or a policy denied a write. Its reason may quote anything, so it is in no field that could be logged. */
export class Denied extends ApiError {
  readonly #reason: string;

  constructor(
    message: string,
    status: number,
    reason: string,
    readonly by: { readonly kind: 'webhook' | 'admission policy'; readonly name: string },
  ) {
    super(message, status);
    this.#reason = reason;
  }

  reason(): string {
    return this.#reason;
  }
}

export const failedWith = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof ApiError && statuses.includes(error.status);

/** The object changed, appeared or went since it was read. */
export const isConflictOrNotFound = (error: unknown): boolean => failedWith(error, 404, 409);

/** No reply, too many requests or a server error: the same request may well succeed later. */
export const isTransient = (error: unknown): boolean =>
  error instanceof ApiError && (error.status === 0 || error.status === 429 || error.status >= 500);

/** A JSON merge patch. */
export interface Patch {
  readonly metadata?: object;
  readonly [field: string]: unknown;
}

export interface WatchOptions<T> {
  /** Called for each object that appears, changes or goes. */
  readonly onChange?: (object: T, gone: boolean) => void;
  /** Called when the watch starts to fail, and when it works again. */
  readonly onHealthChange?: () => void;
  /** The replica is unready while this watch fails. */
  readonly essential?: boolean;
}

/** The longest that a paused watch is given to hear what it missed. */
export const CATCH_UP_MS = 1000;

/** A write names the object that it was planned from, so two replicas need no leader. */
export interface Cluster {
  /** Answers from the watches, and asks the API server about whatever they do not cover. */
  cached(): Facts;
  /** Asks the API server, once for each question. */
  live(timeoutMs?: number): Facts;
  /** May be called at any time. Returns the way to stop watching. */
  watch<T extends KubeObject>(scope: Scope<T>, options?: WatchOptions<T>): () => void;
  /**
   * Puts off the events of this scope's watch, if it has one, for at most this long. None is lost. Meanwhile a cached
   * `get` may be old, and a cached `list` waits. Returns the way to resume.
   */
  pause(scope: Scope, ms: number): () => void;
  /** Makes sure that so many connections to the API server stay open for the next minute. It never fails. */
  keepOpen(connections: number): Promise<void>;
  /** Fails with 409 if the object exists. */
  create(resource: Resource, object: KubeObject & Patch): Promise<void>;
  /** Fails if the object is no longer the one that was seen: in its version, or only in its identity. */
  patch(resource: Resource, seen: KubeObject, patch: Patch, same?: 'resourceVersion' | 'uid'): Promise<void>;
  delete(resource: Resource, seen: KubeObject): Promise<void>;
}

/** The one retry policy: 100 ms, half as long again each time up to a cap, with jitter to part the replicas. */
export function retryDelay(failures: number, error: unknown, capMs: number): number {
  const backOff = Math.min(capMs, 100 * 1.5 ** (failures - 1)) * (0.75 + Math.random() / 4);
  return Math.max(backOff, error instanceof ApiError ? Math.min(capMs, error.retryAfterMs) : 0);
}
