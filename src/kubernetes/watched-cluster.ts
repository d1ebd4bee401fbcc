import { namespacedName } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { READ_TIMEOUT_MS } from '../runtime/admission.ts';
import { limiter } from '../runtime/limiter.ts';
import type { Cluster, WatchOptions } from '../runtime/cluster.ts';
import type { Facts, Key, Scope } from '../runtime/facts.ts';
import type { Resource } from '../runtime/resources.ts';
import { scopeName, type Api } from './api.ts';
import { Watch, type WatchEvents } from './watch.ts';

interface Registration {
  readonly watch: Watch;
  readonly listeners: ((object: never, gone: boolean) => void)[];
  essential: boolean;
}

/** How long one view of the cache lasts if nothing changes. It may hold answers that no watch keeps fresh. */
const VIEW_MS = 1000;
/** While a watch fails, reads go to the API server, so a short failure is no reason to be unready. */
const HICCUP_MS = 3000;

/** The cluster as the server sees it: the API, and a cache of exactly what the features watch. */
export class WatchedCluster implements Cluster {
  readonly #registered = new Map<string, Registration>();
  /** By resource, namespace and name, where '' is any. */
  readonly #index = new Map<Resource, Map<string, Map<string, Watch[]>>>();
  readonly #listing = limiter();
  #view?: { readonly facts: Facts; readonly until: number };

  readonly live: Cluster['live'];
  readonly create: Cluster['create'];
  readonly patch: Cluster['patch'];
  readonly delete: Cluster['delete'];

  constructor(
    private readonly api: Api,
    private readonly watchSeconds: number,
    private readonly onHealth: (scope: string, failure: string | undefined) => void,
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
  watch<T extends KubeObject>(scope: Scope<T>, { onChange, essential = false }: WatchOptions<T> = {}): void {
    const registration = this.#registered.get(scopeName(scope)) ?? this.#register(scope);
    if (onChange) registration.listeners.push(onChange);
    registration.essential ||= essential;
  }

  /** Resolves once every watch has listed, or failed to. */
  async start(): Promise<void> {
    await Promise.all(this.watches.map((watch) => watch.start()));
  }

  /** Why this replica cannot see the cluster, if it cannot. */
  blindness(): string | undefined {
    for (const [name, { watch, essential }] of this.#registered) {
      if (essential && watch.failure && Date.now() - watch.failingSince > HICCUP_MS) {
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
    const listeners: Registration['listeners'] = [];
    const events: WatchEvents<KubeObject> = {
      changed: (object, gone) => {
        this.#view = undefined;
        for (const listener of listeners) listener(object as never, gone);
      },
      health: (failure) => {
        this.#view = undefined;
        this.onHealth(scopeName(scope), failure);
      },
    };
    const watch = new Watch(this.api, scope, this.watchSeconds, events, this.#listing);
    const { resource, namespace = '', name = '' } = scope;
    const byNamespace = this.#index.get(resource) ?? new Map<string, Map<string, Watch[]>>();
    const byName = byNamespace.get(namespace) ?? new Map<string, Watch[]>();
    this.#index.set(
      resource,
      byNamespace.set(namespace, byName.set(name, [...(byName.get(name) ?? []), watch])),
    );
    const registration = { watch, listeners, essential: false };
    this.#registered.set(scopeName(scope), registration);
    return registration;
  }

  #get<T extends KubeObject>(resource: Resource<T>, key: Key): Promise<T | undefined> {
    const byNamespace = this.#index.get(resource);
    for (const byName of [byNamespace?.get(key.namespace ?? ''), byNamespace?.get('')]) {
      for (const { objects, failure, scope } of byName?.get(key.name) ?? byName?.get('') ?? []) {
        if (failure) continue;
        const found = objects.get(namespacedName(key)) as T | undefined;
        // A watch on a label or a type cannot tell that an object is absent.
        if (found ?? !(scope.label ?? scope.type)) return Promise.resolve(found);
      }
    }
    return this.api.get(resource, key, READ_TIMEOUT_MS);
  }

  async #list<T extends KubeObject>(scope: Scope<T>): Promise<readonly T[]> {
    const watch = this.#registered.get(scopeName(scope))?.watch;
    return watch && !watch.failure
      ? ([...watch.objects.values()] as T[])
      : (await this.api.list(scope, READ_TIMEOUT_MS)).items;
  }
}
