/** Kubernetes' verbs, over a connection. */
import type { V1APIResourceList, VersionInfo } from '@kubernetes/client-node';
import { tryRead, Unreadable } from '../core/fact.ts';
import { KubeObject } from '../core/objects.ts';
import { readLines, type LineReader } from '../input/lines.ts';
import { ApiError, failedWith, type Patch } from '../runtime/cluster.ts';
import type { Discovery } from '../runtime/command.ts';
import type { Facts, Key, Scope } from '../runtime/facts.ts';
import { apiVersionOf, configMaps, pods, secrets, type Resource } from '../runtime/resources.ts';
import { askingOnce } from './asking-once.ts';
import { NotServed, TooLarge, type Connection, type Request } from './connection.ts';
import { discover } from './discovery.ts';
import { trim } from './trim.ts';

const GET_TIMEOUT_MS = 4000;
/** A write may have to wait for other people's webhooks. */
const WRITE_TIMEOUT_MS = 15_000;
const LIST_TIMEOUT_MS = 15_000;
const SCAN_TIMEOUT_MS = 60_000;
const POD_LOG_TIMEOUT_MS = 120_000;
const PAGE_BYTES = 2 * 1024 * 1024;
/** Small objects may be followed by large ones. Such a page is asked for again, with fewer. */
const MOST_PAGE_BYTES = 12 * 1024 * 1024;
const FEWEST_ITEMS = 2;
const FIRST_ITEMS = 10;
const MOST_ITEMS = 500;

const VERSION = { method: 'GET', path: '/version', timeoutMs: GET_TIMEOUT_MS } as const;

// Of some kinds we read only the metadata.
const METADATA_LIST = {
  accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json',
};

// By default the API server spends a tenth of a write on warnings about its fields, which we would not read.
const writeOptions = (manager: string) => `?fieldManager=${manager}&fieldValidation=Ignore`;

// We never read the reply to a write, so it need not carry the object.
const writeHeaders = (contentType: string) => ({
  'content-type': contentType,
  accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json',
});
const [JSON_BODY, MERGE_PATCH, APPLY] = ['json', 'merge-patch+json', 'apply-patch+yaml'].map((type) =>
  writeHeaders(`application/${type}`),
);

interface Listing<T> {
  readonly items: T[];
  /** Undefined if the cluster does not serve the kind. */
  readonly resourceVersion?: string;
}

type ListMeta = Partial<Record<'resourceVersion' | 'continue', string>>;

interface Page<T> extends Listing<T> {
  readonly next?: string;
  readonly bytes: number;
}

export type WatchEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: T }
  | { readonly type: 'ERROR'; readonly object: { readonly code: number } };

function pathOf(resource: Resource, version: string, { namespace, name }: Partial<Key>): string {
  const root = `/${resource.group ? 'apis' : 'api'}/${apiVersionOf(resource, version)}`;
  const within = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${root}${within}/${resource.plural}${name ? `/${encodeURIComponent(name)}` : ''}`;
}

function queryOf({ name, type, label: labelSelector }: Scope, more: Record<string, string>): string {
  const fieldSelector = [name && `metadata.name=${name}`, type && `type=${type}`].filter(Boolean).join();
  return `?${new URLSearchParams({ ...(fieldSelector && { fieldSelector }), ...(labelSelector && { labelSelector }), ...more }).toString()}`;
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new ApiError('the API server sent something other than JSON', 0);
  }
}

export class Api {
  /** The version of each kind that this cluster last served. */
  readonly #served = new Map<Resource, string>();

  constructor(private readonly connection: Connection) {}

  async get<T extends KubeObject>(
    resource: Resource<T>,
    key: Key,
    timeoutMs = GET_TIMEOUT_MS,
  ): Promise<T | undefined> {
    try {
      return trim(resource, parse(await this.#send(resource, key, '', { method: 'GET', timeoutMs })) as T);
    } catch (error) {
      if (failedWith(error, 404)) return undefined;
      throw error;
    }
  }

  async list<T extends KubeObject>(scope: Scope<T>, timeoutMs = LIST_TIMEOUT_MS): Promise<Listing<T>> {
    const items: T[] = [];
    const first = scope.resource === secrets ? FIRST_ITEMS : MOST_ITEMS;
    try {
      const resourceVersion = await this.#pages(scope, first, timeoutMs, (item) =>
        items.push(trim(scope.resource, item)),
      );
      return { items, resourceVersion };
    } catch (error) {
      if (error instanceof NotServed) return { items: [] };
      throw error;
    }
  }

  /** For more objects than should be held at once. Unlike `list`, it fails on a kind that is not served. */
  async scan<T extends KubeObject>(scope: Scope<T>, visit: (object: T) => void): Promise<void> {
    await this.#pages(scope, FIRST_ITEMS, SCAN_TIMEOUT_MS, visit);
  }

  discover(): Promise<Discovery> {
    return discover(async (path) =>
      parse(await this.connection.text({ method: 'GET', path, timeoutMs: LIST_TIMEOUT_MS })),
    );
  }

  /** The size of a page follows that of its objects. Returns the list's resourceVersion. */
  async #pages<T extends KubeObject>(
    scope: Scope<T>,
    first: number,
    timeoutMs: number,
    visit: (object: T) => void,
  ) {
    const fetchPage = (next: string, limit: number) => this.#page(scope, next, limit, timeoutMs);
    let fetching = fetchPage('', first);
    for (;;) {
      const { items, next, bytes, resourceVersion } = await fetching;
      const fitting = Math.floor((PAGE_BYTES * items.length) / bytes);
      if (next) fetching = fetchPage(next, Math.max(FEWEST_ITEMS, Math.min(MOST_ITEMS, fitting)));
      for (const item of items) visit(item);
      if (!next) return resourceVersion;
    }
  }

  async #page<T extends KubeObject>(
    scope: Scope<T>,
    next: string,
    limit: number,
    timeoutMs: number,
  ): Promise<Page<T>> {
    const { resource, namespace } = scope;
    const query = queryOf(scope, { limit: `${limit}`, continue: next });
    const headers = resource.schema === KubeObject ? METADATA_LIST : undefined;
    try {
      const text = await this.#send(resource, { namespace }, query, {
        method: 'GET',
        headers,
        timeoutMs,
        mostBytes: MOST_PAGE_BYTES,
      });
      const { items, metadata = {} } = parse(text) as { items: T[] | null; metadata?: ListMeta };
      const { resourceVersion, continue: following } = metadata;
      return { items: items ?? [], resourceVersion, next: following, bytes: text.length };
    } catch (error) {
      if (error instanceof TooLarge && limit > 1) {
        return this.#page(scope, next, Math.ceil(limit / 8), timeoutMs);
      }
      throw error;
    }
  }

  /** The server ends a healthy watch on time, so one that outlasts `seconds` and its grace has gone silent. */
  watch<T extends KubeObject>(
    scope: Scope<T>,
    resourceVersion: string,
    { seconds, graceSeconds }: Record<'seconds' | 'graceSeconds', number>,
    onEvent: (event: WatchEvent<T>) => void,
    signal?: AbortSignal,
  ): Promise<void> {
    const { resource, namespace } = scope;
    const query = queryOf(scope, {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion,
      timeoutSeconds: `${seconds}`,
    });
    const path = pathOf(resource, this.#served.get(resource) ?? resource.versions[0], { namespace }) + query;
    const timeoutMs = (seconds + graceSeconds) * 1000;
    return this.connection.stream({ method: 'GET', path, timeoutMs, signal }, (body) =>
      readLines(resource.plural, body, (line) => {
        const event = parse(line) as WatchEvent<T>;
        if (event.type !== 'ERROR') trim(resource, event.object);
        onEvent(event);
      }),
    );
  }

  async create(resource: Resource, object: KubeObject & Patch): Promise<void> {
    const whole = { apiVersion: apiVersionOf(resource), kind: resource.kind, ...object };
    const { metadata } = object;
    if (resource !== secrets && resource !== configMaps) {
      return this.#write(resource, { namespace: metadata.namespace }, 'POST', JSON_BODY, whole);
    }
    // RBAC can limit an apply to one name, and a POST it cannot. The resourceVersion is ignored where there
    // is no such object, and conflicts where there is, which makes this apply a plain create.
    return this.#write(resource, metadata, 'PATCH', APPLY, {
      ...whole,
      metadata: { ...metadata, resourceVersion: '1' },
    });
  }

  patch(
    resource: Resource,
    { metadata }: KubeObject,
    patch: Patch,
    same: 'resourceVersion' | 'uid' = 'resourceVersion',
  ): Promise<void> {
    return this.#write(resource, metadata, 'PATCH', MERGE_PATCH, {
      ...patch,
      metadata: { ...patch.metadata, [same]: metadata[same] },
    });
  }

  /** A merge patch as a user makes it, for the command line. Returns the warnings of the API server and its webhooks. */
  async patchAsUser(resource: Resource, key: Key, patch: Patch, { dryRun = false } = {}): Promise<string[]> {
    const warnings: string[] = [];
    await this.#send(resource, key, writeOptions('pullguard-cli') + (dryRun ? '&dryRun=All' : ''), {
      method: 'PATCH',
      headers: MERGE_PATCH,
      body: JSON.stringify(patch),
      timeoutMs: WRITE_TIMEOUT_MS,
      onWarning: (warning) => warnings.push(warning),
    });
    return warnings;
  }

  podLog(pod: Key, previous: boolean, onLine: LineReader): Promise<void> {
    const path = `${pathOf(pods, 'v1', pod)}/log?container=pullguard&previous=${String(previous)}`;
    const request = { method: 'GET', path, timeoutMs: POD_LOG_TIMEOUT_MS } as const;
    return this.connection.stream(request, (body) => readLines(pod.name, body, onLine));
  }

  /** The API server's own clock, to the second. */
  async serverTime(): Promise<number> {
    let time = NaN;
    await this.connection.text({ ...VERSION, onDate: (date) => (time = date) });
    if (Number.isNaN(time)) throw new Unreadable('the API server does not say what time it is');
    return time;
  }

  async serverVersion(): Promise<string | undefined> {
    return (parse(await this.connection.text(VERSION)) as VersionInfo).gitVersion;
  }

  delete(resource: Resource, { metadata }: KubeObject): Promise<void> {
    const { uid, resourceVersion } = metadata;
    return this.#write(resource, metadata, 'DELETE', JSON_BODY, { preconditions: { uid, resourceVersion } });
  }

  live(timeoutMs?: number): Facts {
    return askingOnce({
      get: (resource, key) => this.get(resource, key, timeoutMs),
      list: async (scope) => (await this.list(scope, timeoutMs)).items,
    });
  }

  async #write(
    resource: Resource,
    key: Partial<Key>,
    method: Request['method'],
    headers: Request['headers'],
    body: object,
  ): Promise<void> {
    const query = method === 'DELETE' ? '' : writeOptions('pullguard');
    const request = { method, headers, body: JSON.stringify(body), timeoutMs: WRITE_TIMEOUT_MS };
    await this.#send(resource, key, query, request);
  }

  async #send(
    resource: Resource,
    key: Partial<Key>,
    query: string,
    request: Omit<Request, 'path'>,
  ): Promise<string> {
    const preferred = this.#served.get(resource) ?? resource.versions[0];
    for (const version of new Set([preferred, ...resource.versions])) {
      try {
        const text = await this.connection.text({ ...request, path: pathOf(resource, version, key) + query });
        this.#served.set(resource, version);
        return text;
      } catch (error) {
        const isAbsent =
          request.method === 'GET' &&
          failedWith(error, 403) &&
          (await this.#lacks(resource, version, request.timeoutMs));
        if (!(error instanceof NotServed) && !isAbsent) throw error;
      }
    }
    throw new NotServed('404 NotFound', 404);
  }

  /** The API server asks for rights before it looks whether there is such a kind. Anyone may ask which there are. */
  async #lacks(resource: Resource, version: string, timeoutMs: number): Promise<boolean> {
    if (!resource.group.includes('.')) return false;
    const path = `/apis/${apiVersionOf(resource, version)}`;
    const text = await tryRead(this.connection.text({ method: 'GET', path, timeoutMs }));
    if (text instanceof Unreadable) return text instanceof NotServed;
    const { resources } = parse(text) as Partial<V1APIResourceList>;
    return resources !== undefined && !resources.some(({ name }) => name === resource.plural);
  }
}
