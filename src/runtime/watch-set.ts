import type { KubeObject } from '../core/objects.ts';
import type { Cluster, WatchOptions } from './cluster.ts';
import { scopeName, type Scope } from './facts.ts';

export interface WantedWatch extends WatchOptions<KubeObject> {
  readonly scope: Scope;
  /** Tells it from another watch on the same scope. */
  readonly purpose?: string;
}

/** Watches that come and go with what a feature has to follow. */
export class WatchSet {
  readonly #running = new Map<string, () => void>();

  constructor(private readonly cluster: Cluster) {}

  /** Starts those that are not running, and stops all others. */
  update(watches: readonly WantedWatch[]): void {
    const wanted = new Map(watches.map((each) => [`${each.purpose ?? ''}: ${scopeName(each.scope)}`, each]));
    // In this order, a watch that only changes its purpose is not interrupted.
    for (const [key, { scope, ...options }] of wanted) {
      if (!this.#running.has(key)) this.#running.set(key, this.cluster.watch(scope, options));
    }
    for (const [key, stop] of this.#running) {
      if (wanted.has(key)) continue;
      stop();
      this.#running.delete(key);
    }
  }
}
