import pLimit from 'p-limit';

const CONCURRENCY = 32;
const PATIENCE_MS = 500;

/** Waits for work, but no longer than this. The work goes on, and its failure is then its own affair. */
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

/** Limits concurrency, but a slow task gives up its lane and goes on beside them, so that it delays no other. */
export function limiter(): Limiter {
  const limit = pLimit(CONCURRENCY);
  return (task) =>
    new Promise((resolve, reject) => {
      void limit(() => withTimeout(PATIENCE_MS, task().then(resolve, reject)));
    });
}

export function mapLimited<T, R>(items: readonly T[], visit: (item: T) => Promise<R>): Promise<R[]> {
  const run = limiter();
  return Promise.all(items.map((item) => run(() => visit(item))));
}
