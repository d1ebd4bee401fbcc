import { jest } from '@jest/globals';
import { limiter, sizeLimiter } from '../../src/runtime/limiter.ts';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/** Starts tasks that each take `ms`, and counts them. */
function load(run, count, ms) {
  const seen = { running: 0, most: 0, done: 0 };
  const task = async () => {
    seen.most = Math.max(seen.most, ++seen.running);
    await new Promise((resolve) => setTimeout(resolve, ms));
    seen.running--;
    seen.done++;
  };
  for (let index = 0; index < count; index++) void run(task);
  return seen;
}

test.each([
  ['quick tasks run 32 at a time', 10, 32],
  ['however slow the tasks are, no more than 64 run', 15_000, 64],
])('%s', async (_, ms, most) => {
  const seen = load(limiter(), 1000, ms);
  await jest.runAllTimersAsync();
  expect(seen).toEqual({ running: 0, most, done: 1000 });
});

test('40 slow tasks hold up a hundred quick ones for only half a second', async () => {
  const run = limiter();
  load(run, 40, 15_000);
  const quick = load(run, 100, 10);
  await jest.advanceTimersByTimeAsync(600);
  expect(quick.done).toBe(100);
});

test('a task that throws gives up its place', async () => {
  const run = limiter(1);
  await expect(run(() => JSON.parse('{'))).rejects.toThrow(SyntaxError);
  expect(await run(async () => 'next')).toBe('next');
});

test('large tasks run four at a time, and hold up no small one', async () => {
  const run = sizeLimiter();
  const large = load((task) => run(200_000, task), 100, 1000);
  const small = load((task) => run(4000, task), 100, 10);
  await jest.advanceTimersByTimeAsync(20);
  expect([large.most, small.done]).toEqual([4, 100]);
});
