import { isTransient, retryDelay } from './cluster.ts';
import { limiter } from './limiter.ts';

/** Brings one thing up to date, given how often it has just failed to. May return when to look again, in ms. */
export type Task = (failures: number) => Promise<number | undefined>;

interface Item {
  task: Task;
  state: 'waiting' | 'queued' | 'running';
  dueAt: number;
  timer?: NodeJS.Timeout;
  failures: number;
}

/** An API server in trouble is usually back within a minute, and we promise to follow within seconds of that. */
const longestRetryMs = (error: unknown, failures: number) =>
  isTransient(error) && failures <= 30 ? 2500 : 30_000;

/** Long enough for our own writes to come back through the watches, and for a burst to become one run. */
const SETTLE_MS = 100;

/** A delay for one of many tasks. Both replicas have the same work, and in different orders each finds half of it done. */
export const anyOrder = (): number => Math.floor(Math.random() * 30);

/** Runs each key's task once at a time, however often it is added, and retries it until it succeeds. */
export class WorkQueue {
  readonly #items = new Map<string, Item>();
  /** Keys that were added and have not had their run. */
  readonly #owed = new Set<string>();
  readonly #run = limiter();
  readonly #onIdle: (() => void)[] = [];
  /** Keys that have had a run while someone waits in `idle`. */
  readonly #tried = new Set<string>();
  #started = false;

  constructor(private readonly onFailure: (key: string, error: unknown, failures: number) => void) {}

  add(key: string, task: Task, delayMs = SETTLE_MS): void {
    const item = this.#items.get(key) ?? { task, state: 'waiting', dueAt: Infinity, failures: 0 };
    this.#items.set(key, Object.assign(item, { task, failures: 0 }));
    this.#owed.add(key);
    if (this.#started && item.state !== 'queued') this.#schedule(key, item, delayMs);
  }

  /** Until now, work is only collected. */
  start(): void {
    this.#started = true;
    for (const [key, item] of this.#items) this.#schedule(key, item, anyOrder());
  }

  /** Cuts short every back-off, for when the cluster has come back. */
  retryNow(): void {
    for (const [key, item] of this.#items) {
      if (item.failures > 0) this.add(key, item.task);
    }
  }

  /** Resolves once everything added has been tried. A key that keeps being added again does not hold it up. */
  idle(): Promise<void> {
    return this.#owed.size === 0 ? Promise.resolve() : new Promise((resolve) => this.#onIdle.push(resolve));
  }

  /** How many tasks are running, or are about to run for something that has just happened. */
  get busy(): number {
    const soon = performance.now() + SETTLE_MS;
    return [...this.#owed].filter((key) => {
      const item = this.#items.get(key);
      return item && (item.state !== 'waiting' || item.dueAt <= soon);
    }).length;
  }

  #schedule(key: string, item: Item, delayMs: number): void {
    const dueAt = performance.now() + delayMs;
    if (dueAt >= item.dueAt) return;
    item.dueAt = dueAt;
    if (item.state === 'running') return;
    clearTimeout(item.timer);
    item.timer = setTimeout(() => {
      item.state = 'queued';
      void this.#run(() => this.#attempt(key, item));
    }, delayMs);
  }

  async #attempt(key: string, item: Item): Promise<void> {
    Object.assign(item, { state: 'running', dueAt: Infinity });
    let againMs: number;
    try {
      againMs = (await item.task(item.failures)) ?? Infinity;
      item.failures = 0;
    } catch (error) {
      this.onFailure(key, error, ++item.failures);
      againMs = retryDelay(item.failures, error, longestRetryMs(error, item.failures));
    }

    const addedMeanwhile = item.dueAt < Infinity;
    const delayMs = Math.max(0, Math.min(againMs, item.dueAt - performance.now()));
    Object.assign(item, { state: 'waiting', dueAt: Infinity });
    if (delayMs < Infinity) this.#schedule(key, item, delayMs);
    else this.#items.delete(key);

    if (!addedMeanwhile) this.#owed.delete(key);
    if (this.#onIdle.length > 0) this.#noteTried(key);
  }

  #noteTried(key: string): void {
    this.#tried.add(key);
    for (const owed of this.#owed) if (!this.#tried.has(owed)) return;
    this.#tried.clear();
    for (const resolve of this.#onIdle.splice(0)) resolve();
  }
}
