import { setTimeout as sleep } from 'node:timers/promises';
import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { messageOf } from '../core/text.ts';
import type { Limiter } from '../runtime/limiter.ts';
import { retryDelay } from '../runtime/retry.ts';
import { ApiError, failedWith } from '../runtime/cluster.ts';
import type { Scope } from '../runtime/facts.ts';
import type { Api, WatchEvent } from './api.ts';
import { HungUp } from './connection.ts';

const LONGEST_RETRY_MS = 2000;
const FORBIDDEN_RETRY_MS = 15_000;
const CRD_POLL_MS = 3000;
const MOST_RESUMPTIONS = 3;

export interface WatchEvents<T> {
  changed(object: T, gone: boolean): void;
  /** When it starts to fail, and when it works again. */
  health(failure: string | undefined): void;
}

/** A list and a watch that never stop for good: whatever goes wrong, silence included, it lists again. */
export class Watch<T extends KubeObject = KubeObject> {
  readonly objects = new Map<string, T>();
  /** Why the objects cannot be trusted, if they cannot. */
  failure: string | undefined = 'not listed yet';
  /** When the API server last showed that this watch is alive. */
  heardAt = Date.now();
  failingSince = 0;
  #failures = 0;

  constructor(
    private readonly api: Api,
    readonly scope: Scope<T>,
    private readonly seconds: number,
    private readonly events: WatchEvents<T>,
    /** Shared, so that an API server that has just come back is not met by every watch at once. */
    private readonly inTurn: Limiter,
  ) {}

  /** Resolves once the first list has succeeded or failed. */
  start(): Promise<void> {
    return new Promise((tried) => void this.#supervise(tried));
  }

  async #supervise(tried: () => void): Promise<never> {
    for (let refusals = 0; ;) {
      try {
        const resourceVersion = await this.inTurn(() => this.#list()).finally(tried);
        if (resourceVersion === undefined) await sleep(CRD_POLL_MS);
        else await this.#follow(resourceVersion);
      } catch (error) {
        // 410 only says that the history has moved on, and 404 that the CRD has gone.
        if (!failedWith(error, 410, 404) || this.#failures > 0) this.#setFailure(messageOf(error));
        this.#failures++;
        // Refusals in a row are counted apart: an API server that is starting refuses everyone for a moment.
        refusals = failedWith(error, 403) ? Math.min(refusals + 1, this.#failures) : 0;
        await sleep(
          refusals > 0
            ? retryDelay(refusals, error, FORBIDDEN_RETRY_MS)
            : retryDelay(this.#failures, error, LONGEST_RETRY_MS),
        );
      }
    }
  }

  async #list(): Promise<string | undefined> {
    const { items, resourceVersion } = await this.api.list(this.scope);
    const before = new Map(this.objects);
    this.objects.clear();
    for (const item of items) this.objects.set(namespacedName(item.metadata), item);
    this.heardAt = Date.now();
    this.#setFailure(undefined);
    for (const [key, object] of before) {
      if (!this.objects.has(key)) this.events.changed(object, true);
    }
    for (const [key, object] of this.objects) {
      if (before.get(key)?.metadata.resourceVersion !== object.metadata.resourceVersion) {
        this.events.changed(object, false);
      }
    }
    return resourceVersion;
  }

  async #follow(listedAt: string): Promise<never> {
    let resourceVersion = listedAt;
    const onEvent = (event: WatchEvent<T>) => {
      if (event.type === 'ERROR') {
        throw new ApiError(`the watch ended with ${event.object.code}`, event.object.code);
      }
      const { type, object } = event;
      resourceVersion = object.metadata.resourceVersion ?? resourceVersion;
      this.heardAt = Date.now();
      this.#failures = 0;
      if (type === 'BOOKMARK') return;
      if (type === 'DELETED') this.objects.delete(namespacedName(object.metadata));
      else this.objects.set(namespacedName(object.metadata), object);
      this.events.changed(object, type === 'DELETED');
    };
    for (;;) {
      const [startedAt, startedFrom] = [Date.now(), resourceVersion];
      // Spread out, so that a thousand watches do not all end together.
      const seconds = Math.ceil(this.seconds * (0.75 + Math.random() / 4));
      try {
        await this.api.watch(this.scope, resourceVersion, seconds, onEvent);
      } catch (error) {
        if (!(error instanceof HungUp) || ++this.#failures > MOST_RESUMPTIONS) throw error;
        await this.inTurn(() => sleep(retryDelay(1, error, LONGEST_RETRY_MS)));
        continue;
      }
      // The API server also closes a watch that falls behind, and that one is worth resuming.
      if (resourceVersion === startedFrom && Date.now() - startedAt < 500) {
        throw new ApiError('the watch was closed at once', 0);
      }
      this.heardAt = Date.now();
      this.#failures = 0;
    }
  }

  #setFailure(failure: string | undefined): void {
    const changed = (failure === undefined) !== (this.failure === undefined);
    const isFirstTry = this.failure === 'not listed yet';
    if (changed) this.failingSince = Date.now();
    this.failure = failure;
    if (isFirstTry ? failure !== undefined : changed) this.events.health(failure);
  }
}
