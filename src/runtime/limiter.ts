import pLimit from 'p-limit';

export const CONCURRENCY = 32;
const CEILING = 64;
const SLOW_MS = 500;
const LARGE_BYTES = 64 * 1024;
const LARGE_CONCURRENCY = 4;

/** Waits for work, but no longer than this. The work goes on, and a later failure of it is ignored. */
export async function withTimeout<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const expiry = new Promise<undefined>(
    (resolve) => (timer = setTimeout(resolve, Math.max(0, ms), undefined)),
  );
  try {
    return await Promise.race([work, expiry]);
  } finally {
    clearTimeout(timer);
  }
}

export type Limiter = <T>(task: () => Promise<T>) => Promise<T>;

/**
 * Runs 32 tasks at a time. A slow task stops counting towards those, so that it delays no other, but it still
 * counts towards the ceiling: when everything is slow, more requests would only slow the API server further.
 */
export function limiter(ceiling = CEILING): Limiter {
  const [all, recent] = [pLimit(ceiling), pLimit(CONCURRENCY)];
  return (task) =>
    all(
      () =>
        new Promise((resolve, reject) => {
          void recent(() => withTimeout(SLOW_MS, Promise.resolve().then(task).then(resolve, reject)));
        }),
    );
}

export type SizeLimiter = <T>(bytes: number, task: () => Promise<T>) => Promise<T>;

/** A write takes several times its size in memory, here and in the API server, so only a few large ones run at once. */
export function sizeLimiter(): SizeLimiter {
  const large = pLimit(LARGE_CONCURRENCY);
  return (bytes, task) => (bytes > LARGE_BYTES ? large(task) : task());
}

export function mapLimited<T, R>(items: readonly T[], visit: (item: T) => Promise<R>): Promise<R[]> {
  const run = limiter();
  return Promise.all(items.map((item) => run(() => visit(item))));
}
