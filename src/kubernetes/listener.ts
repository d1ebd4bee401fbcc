import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { retryDelay, type WatchOptions } from '../runtime/cluster.ts';

const LONGEST_RETRY_MS = 30_000;

/** One feature's part in a watch. If its callback throws, the watch goes on, and the event is delivered again. */
export class Listener<T extends KubeObject = KubeObject> {
  readonly #retries = new Map<string, NodeJS.Timeout>();

  constructor(
    readonly options: WatchOptions<T>,
    private readonly onError: (error: unknown) => void,
  ) {}

  deliver(object: T, gone: boolean, failures = 0): void {
    const key = namespacedName(object.metadata);
    // A newer event of the same object takes the place of one that is waiting.
    clearTimeout(this.#retries.get(key));
    this.#retries.delete(key);
    try {
      this.options.onChange?.(object, gone);
    } catch (error) {
      this.onError(error);
      const again = () => this.deliver(object, gone, failures + 1);
      this.#retries.set(key, setTimeout(again, retryDelay(failures + 1, error, LONGEST_RETRY_MS)));
    }
  }

  stop(): void {
    for (const timer of this.#retries.values()) clearTimeout(timer);
  }
}
