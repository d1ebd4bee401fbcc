import { jest } from '@jest/globals';
import { WorkQueue } from '../../src/runtime/work-queue.ts';
import { ApiError } from '../../src/runtime/cluster.ts';

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let queue;
beforeEach(() => {
  jest.useFakeTimers();
  queue = new WorkQueue(() => {});
  queue.start();
});
afterEach(() => jest.useRealTimers());

test('a burst becomes one run, and an addition during a run becomes one more, never at the same time', async () => {
  const seen = [];
  const task = async () => {
    seen.push('start');
    await pause(300);
    seen.push('end');
  };
  for (let count = 0; count < 5; count++) queue.add('key', task);
  await jest.advanceTimersByTimeAsync(150);
  for (let count = 0; count < 5; count++) queue.add('key', task, 0);
  await jest.advanceTimersByTimeAsync(5000);
  expect(seen).toEqual(['start', 'end', 'start', 'end']);
});

test('a failing task backs off, and is retried at once when the cluster comes back', async () => {
  const task = jest.fn(() => Promise.reject(new Error('down')));
  queue.add('key', task);
  await jest.advanceTimersByTimeAsync(600_000);
  const attempts = task.mock.calls.length;
  expect(attempts).toBeGreaterThan(25);
  expect(attempts).toBeLessThan(45);
  queue.retryNow();
  await jest.advanceTimersByTimeAsync(110);
  expect(task.mock.calls.length).toBeGreaterThan(attempts);
});

test("an API server's passing trouble is retried every few seconds for a minute", async () => {
  const task = jest.fn(() => Promise.reject(new ApiError('503', 503)));
  queue.add('key', task);
  await jest.advanceTimersByTimeAsync(40_000);
  task.mockClear();
  await jest.advanceTimersByTimeAsync(2600);
  expect(task).toHaveBeenCalled();
});

test('tasks that hang delay no other for long', async () => {
  const quick = jest.fn(async () => {});
  for (let count = 0; count < 40; count++) queue.add(`hung ${count}`, () => new Promise(() => {}), 0);
  queue.add('quick', quick, 0);
  await jest.advanceTimersByTimeAsync(600);
  expect(quick).toHaveBeenCalledTimes(1);
});

test('a key that keeps being added again does not hold up a wait for everything to be tried', async () => {
  const again = async () => queue.add('history', again, 500);
  queue.add('history', again);
  queue.add('slow', () => pause(1000));
  const onIdle = jest.fn();
  void queue.idle().then(onIdle);
  await jest.advanceTimersByTimeAsync(1000);
  expect(onIdle).not.toHaveBeenCalled();
  await jest.advanceTimersByTimeAsync(200);
  expect(onIdle).toHaveBeenCalled();
});
