import { ApiError } from './cluster.ts';

/** The one retry policy: 100 ms, half as long again each time up to a cap, with jitter to part the replicas. */
export function retryDelay(failures: number, error: unknown, capMs: number): number {
  const backOff = Math.min(capMs, 100 * 1.5 ** (failures - 1)) * (0.75 + Math.random() / 4);
  return Math.max(backOff, error instanceof ApiError ? Math.min(capMs, error.retryAfterMs) : 0);
}
