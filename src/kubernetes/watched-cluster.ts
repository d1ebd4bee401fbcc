import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { READ_TIMEOUT_MS } from '../runtime/admission.ts';
import type { Cluster, WatchOptions } from '../runtime/cluster.ts';
import { isUnfiltered, scopeName, type Facts, type Key, type Scope } from '../runtime/facts.ts';
import { limiter } from '../runtime/limiter.ts';
import type { Resource } from '../runtime/resources.ts';
import type { Api } from './api.ts';
import { Listener } from './listener.ts';
import { Watch, type WatchEvents } from './watch.ts';

interface Registration {
  readonly watch: Watch;
  readonly listeners: Set<Listener>;
  /** For a watch on all of a kind in every namespace: the keys of each namespace's objects. */
  readonly byNamespace?: Map<string, Set<string>>;
}

interface WatchObserver {
  /** A watch starts to fail or works again. `isHandled` if a feature hears of it, and knows what to retry. */
  health(scope: string, failure: string | undefined, isHandled: boolean): void;
  /** A fault of ours, and not of the watch. */
  listenerFailed(scope: string, error: unknown): void;
}

/** How long one view of the cache lasts if nothing changes. It may hold answers that no watch keeps fresh. */
const VIEW_MS = 1000;
/** While a watch fails, reads go to the API server, so a short failure is no reason to be unready. */
const HICCUP_MS = 3000;

const indexKey = (resource: Resource, namespace = '', name = '') => `${resource.kind} ${namespace}/${name}`;

/** The cluster as the server sees it: the API, and a cache of exactly what the features watch. */
export class WatchedCluster implements Cluster {
  readonly #registered = new Map<string, Registration>();
  /** By `indexKey`. */
  readonly #index = new Map<string, Watch[]>();
  /** Undefined until the watches are started. */
  #firstLists?: Set<Promise<unknown>>;
  readonly #listing = limiter();
  #view?: { readonly facts: Facts; readonly until: number };

  readonly live: Cluster['live'];
  readonly create: Cluster['create'];
  readonly patch: Cluster['patch'];
  readonly delete: Cluster['delete'];

  constructor(
    private readonly api: Api,
    private readonly watchSeconds: number,
    private readonly observer: WatchObserver,
  ) {
    this.live = api.live.bind(api);
    this.create = api.create.bind(api);
    this.patch = api.patch.bind(api);
    this.delete = api.delete.bind(api);
  }

  get watches(): Watch[] {
    return [...this.#registered.values()].map(({ watch }) => watch);
  }

  /** Features that ask for the same scope share one watch. */
  watch<T extends KubeObject>(scope: Scope<T>, options: WatchOptions<T> = {}): () => void {
    const name = scopeName(scope);
    const { watch, listeners } = this.#registered.get(name) ?? this.#register(scope);
    const listener = new Listener(options as WatchOptions<KubeObject>, (error) =>
      this.observer.listenerFailed(name, error),
    );
    listeners.add(listener);
    for (const object of watch.objects.values()) listener.deliver(object, false);
    return () => {
      listener.stop();
      if (listeners.delete(listener) && listeners.size === 0) this.#unregister(watch);
    };
  }

  pause(scope: Scope, ms: number): () => void {
    return this.#registered.get(scopeName(scope))?.watch.pause(ms) ?? (() => undefined);
  }

  async keepOpen(connections: number): Promise<void> {
    // Requests that are sent together each take a connection. OpenShift does not audit this one.
    await Promise.allSettled(Array.from({ length: connections }, () => this.api.serverVersion()));
  }

  /** Resolves once every watch has listed or failed to, those that are added meanwhile included. */
  async start(): Promise<void> {
    this.#firstLists = new Set();
    for (const watch of this.watches) this.#start(watch);
    for (const firstList of this.#firstLists) await firstList;
  }

  /** Why this replica cannot see the cluster, if it cannot. */
  blindness(): string | undefined {
    for (const [name, { watch, listeners }] of this.#registered) {
      if (!watch.failure || Date.now() - watch.failingSince <= HICCUP_MS) continue;
      if ([...listeners].some(({ options }) => options.essential)) {
        return `cannot watch ${name}: ${watch.failure}`;
      }
    }
    return undefined;
  }

  cached(): Facts {
    const now = Date.now();
    if (!this.#view || now > this.#view.until) {
      const facts: Facts = {
        get: (resource, key) => this.#get(resource, key),
        list: (scope) => this.#list(scope),
      };
      this.#view = { facts, until: now + VIEW_MS };
    }
    return this.#view.facts;
  }

  #register(scope: Scope): Registration {
    const listeners = new Set<Listener>();
    const isWide = scope.resource.namespaced && !scope.namespace && isUnfiltered(scope);
    const byNamespace = isWide ? new Map<string, Set<string>>() : undefined;
    const events: WatchEvents<KubeObject> = {
      changed: (object, gone) => {
        const { namespace = '' } = object.metadata;
        const keys = byNamespace?.getOrInsert(namespace, new Set());
        keys?.[gone ? 'delete' : 'add'](namespacedName(object.metadata));
        if (keys?.size === 0) byNamespace?.delete(namespace);
        this.#view = undefined;
        for (const listener of listeners) listener.deliver(object, gone);
      },
      health: (failure) => {
        this.#view = undefined;
        const handlers = [...listeners].flatMap(({ options }) => options.onHealthChange ?? []);
        this.observer.health(scopeName(scope), failure, handlers.length === listeners.size);
        for (const handler of handlers) handler();
      },
    };
    const watch = new Watch(this.api, scope, this.watchSeconds, events, this.#listing);
    const key = indexKey(scope.resource, scope.namespace, scope.name);
    this.#index.set(key, [...(this.#index.get(key) ?? []), watch]);
    const registration = { watch, listeners, byNamespace };
    this.#registered.set(scopeName(scope), registration);
    if (this.#firstLists) this.#start(watch);
    return registration;
  }

  #start(watch: Watch): void {
    const firstList: Promise<unknown> = watch.start().then(() => this.#firstLists?.delete(firstList));
    this.#firstLists?.add(firstList);
  }

  #unregister(watch: Watch): void {
    const { resource, namespace, name } = watch.scope;
    const key = indexKey(resource, namespace, name);
    const others = this.#index.get(key)?.filter((each) => each !== watch) ?? [];
    if (others.length > 0) this.#index.set(key, others);
    else this.#index.delete(key);
    this.#registered.delete(scopeName(watch.scope));
    watch.stop();
  }

  #get<T extends KubeObject>(resource: Resource<T>, key: Key): Promise<T | undefined> {
    for (const namespace of [key.namespace, undefined]) {
      const watches =
        this.#index.get(indexKey(resource, namespace, key.name)) ??
        this.#index.get(indexKey(resource, namespace));
      for (const { objects, failure, scope } of watches ?? []) {
        if (failure) continue;
        const found = objects.get(namespacedName(key)) as T | undefined;
        // A watch on a label or a type cannot tell that an object is absent.
        if (found ?? !(scope.label ?? scope.type)) return Promise.resolve(found);
      }
    }
    return this.api.get(resource, key, READ_TIMEOUT_MS);
  }

  async #list<T extends KubeObject>(scope: Scope<T>): Promise<readonly T[]> {
    const wide = scope.namespace
      ? this.#registered.get(scopeName({ ...scope, namespace: undefined }))
      : undefined;
    if (wide?.byNamespace && !wide.watch.failure) {
      const keys = wide.byNamespace.get(scope.namespace ?? '') ?? [];
      return [...keys].flatMap((key) => wide.watch.objects.get(key) ?? []) as T[];
    }
    const watch = this.#registered.get(scopeName(scope))?.watch;
    await watch?.caughtUp;
    return watch && !watch.failure
      ? ([...watch.objects.values()] as T[])
      : (await this.api.list(scope, READ_TIMEOUT_MS)).items;
  }
}
