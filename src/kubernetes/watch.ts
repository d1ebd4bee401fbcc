import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { messageOf } from '../core/text.ts';
import { ApiError, CATCH_UP_MS, failedWith, retryDelay } from '../runtime/cluster.ts';
import type { Scope } from '../runtime/facts.ts';
import type { Limiter } from '../runtime/limiter.ts';
import type { Api, WatchEvent } from './api.ts';
import { HungUp } from './connection.ts';

const LONGEST_RETRY_MS = 2000;
const FORBIDDEN_RETRY_MS = 3000;
const CRD_POLL_MS = 3000;
const MOST_RESUMPTIONS = 3;
const LONGEST_GRACE_SECONDS = 10;
/** A watch that has run this long was working, however quiet it was. */
const WORKING_MS = 1000;
/** How far from its time a watch may end, and still count as having run its course. */
const ON_TIME_MS = 900;
/** After a pause, a watch counts as caught up once it has been quiet for this long. */
const QUIET_MS = 50;
const NOT_LISTED = 'not listed yet';

export interface WatchEvents<T> {
  changed(object: T, gone: boolean): void;
  /** When it starts to fail, and when it works again. */
  health(failure: string | undefined): void;
}

/** A list and a watch that run until they are stopped: whatever goes wrong, silence included, it lists again. */
export class Watch<T extends KubeObject = KubeObject> {
  readonly objects = new Map<string, T>();
  /** Why the objects cannot be trusted, if they cannot. */
  failure: string | undefined = NOT_LISTED;
  /** When the API server last showed that this watch is alive. */
  heardAt = Date.now();
  failingSince = Date.now();
  /** How far the objects are up to date. */
  resourceVersion?: string;
  /** Pending from the start of a pause until what was missed has been heard. */
  caughtUp?: Promise<void>;
  #paused?: Promise<unknown>;
  #failures = 0;
  #stopped = false;
  #request?: AbortController;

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

  stop(): void {
    this.#stopped = true;
    this.#request?.abort();
  }

  /** Hangs up, and later asks for what it missed. That arrives in bulk, which costs both sides far less. */
  pause(ms: number): () => void {
    const resumed = new AbortController();
    this.#paused = sleep(ms, undefined, { signal: resumed.signal }).catch(() => undefined);
    this.caughtUp = this.#paused.then(() => this.#untilQuiet());
    this.#request?.abort();
    return () => resumed.abort();
  }

  async #untilQuiet(): Promise<void> {
    const deadline = Date.now() + CATCH_UP_MS;
    do await sleep(QUIET_MS);
    while (Date.now() - this.heardAt < QUIET_MS && Date.now() < deadline);
  }

  async #supervise(tried: () => void): Promise<void> {
    while (!this.#stopped) {
      try {
        const resourceVersion = await this.inTurn(() => this.#list()).finally(tried);
        if (resourceVersion === undefined) await sleep(CRD_POLL_MS);
        else await this.#follow(resourceVersion);
      } catch (error) {
        // 410 only says that the history has moved on, and 404 that the CRD has gone.
        if (!failedWith(error, 410, 404) || this.#failures > 0) this.#setFailure(messageOf(error));
        const capMs = failedWith(error, 403) ? FORBIDDEN_RETRY_MS : LONGEST_RETRY_MS;
        await sleep(retryDelay(++this.#failures, error, capMs));
      }
    }
  }

  async #list(): Promise<string | undefined> {
    const { items, resourceVersion } = await this.api.list(this.scope);
    const before = new Map(this.objects);
    this.objects.clear();
    for (const item of items) this.objects.set(namespacedName(item.metadata), item);
    this.resourceVersion = resourceVersion;
    this.heardAt = Date.now();
    this.#setFailure(undefined);
    for (const [key, object] of before) {
      if (!this.objects.has(key)) this.events.changed(object, true);
    }
    for (const [key, object] of this.objects) {
      // Not by resourceVersion: after etcd is restored, the same one can name other content.
      if (!isDeepStrictEqual(before.get(key), object)) this.events.changed(object, false);
    }
    return resourceVersion;
  }

  /**
   * Returns when it is time to list again. An interrupted watch resumes at once, but etcd may have been restored
   * meanwhile, which takes objects back without an event. Only a list shows that, so one follows within `seconds`.
   */
  async #follow(listedAt: string): Promise<void> {
    let resourceVersion = listedAt;
    let hangUps = 0;
    // Also for the last second of a period: connecting takes no less time then.
    const graceSeconds = Math.min(this.seconds, LONGEST_GRACE_SECONDS);
    const onEvent = (event: WatchEvent<T>) => {
      if (event.type === 'ERROR') {
        throw new ApiError(`the watch ended with ${event.object.code}`, event.object.code);
      }
      const { type, object } = event;
      this.resourceVersion = resourceVersion = object.metadata.resourceVersion ?? resourceVersion;
      this.heardAt = Date.now();
      this.#failures = hangUps = 0;
      if (type === 'BOOKMARK') return;
      if (type === 'DELETED') this.objects.delete(namespacedName(object.metadata));
      else this.objects.set(namespacedName(object.metadata), object);
      this.events.changed(object, type === 'DELETED');
    };
    for (let listAt = Infinity; !this.#stopped && Date.now() < listAt;) {
      const [startedAt, startedFrom] = [Date.now(), resourceVersion];
      // Spread out, so that a thousand watches do not all end together.
      const periodMs = this.seconds * (750 + Math.random() * 250);
      const seconds = Math.ceil(Math.min(periodMs, listAt - startedAt) / 1000);
      this.#request = new AbortController();
      try {
        await this.api.watch(
          this.scope,
          resourceVersion,
          { seconds, graceSeconds },
          onEvent,
          this.#request.signal,
        );
      } catch (error) {
        const isOurDoing = this.#request.signal.aborted;
        if (error instanceof HungUp && Date.now() - startedAt > WORKING_MS) this.#failures = hangUps = 0;
        if (!isOurDoing && (!(error instanceof HungUp) || ++hangUps > MOST_RESUMPTIONS)) throw error;
        listAt = Math.min(listAt, Date.now() + periodMs);
        await (isOurDoing ? this.#paused : this.inTurn(() => sleep(retryDelay(1, error, LONGEST_RETRY_MS))));
        continue;
      }
      const lastedMs = Date.now() - startedAt;
      // The API server also closes a watch that falls behind, and that one is worth resuming.
      if (resourceVersion === startedFrom && lastedMs < 500) {
        throw new ApiError('the watch was closed at once', 0);
      }
      if (Math.abs(lastedMs - seconds * 1000) > ON_TIME_MS) listAt = Math.min(listAt, Date.now() + periodMs);
      this.heardAt = Date.now();
      this.#failures = hangUps = 0;
    }
  }

  #setFailure(failure: string | undefined): void {
    if (this.#stopped) return;
    const changed = (failure === undefined) !== (this.failure === undefined);
    const isFirstTry = this.failure === NOT_LISTED;
    if (changed) this.failingSince = Date.now();
    this.failure = failure;
    if (isFirstTry ? failure !== undefined : changed) this.events.health(failure);
  }
}
