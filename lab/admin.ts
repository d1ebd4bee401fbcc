/** A cluster admin's client, for any kind. It shares nothing with the product's, so that it can check on it. */
import { Pool, type Dispatcher } from 'undici';
import { until } from './processes.ts';

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface Reply<T = Manifest> {
  readonly status: number;
  readonly ok: boolean;
  readonly body: T;
  /** Of a refusal. */
  readonly message: string;
  readonly warnings: string[];
}

export interface Options {
  readonly dryRun?: boolean;
  readonly subresource?: string;
  /** A user to impersonate, with the rights of an admin. */
  readonly as?: string;
}

interface Discovered {
  resources?: { name: string; kind: string; namespaced: boolean }[];
}

export function must<T>(reply: Reply<T>): T {
  if (!reply.ok) throw new Error(`the API server answered ${reply.status}: ${reply.message}`);
  return reply.body;
}

export class Admin {
  readonly #pool: Pool;
  readonly #token: string;
  readonly #kinds = new Map<string, Promise<{ name: string; namespaced: boolean }>>();

  constructor(server: string, ca: string, token: string) {
    this.#token = token;
    this.#pool = new Pool(server, { connect: { ca }, allowH2: false, keepAliveTimeout: 60_000 });
  }

  async send<T = Manifest>(
    method: Dispatcher.HttpMethod,
    path: string,
    body?: unknown,
    headers: Record<string, string> = {},
  ): Promise<Reply<T>> {
    const reply = await this.#pool.request({
      method,
      path,
      body: body === undefined ? undefined : JSON.stringify(body),
      headers: {
        authorization: `Bearer ${this.#token}`,
        'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
        ...headers,
      },
    });
    const text = await reply.body.text();
    const parsed = (text.startsWith('{') ? JSON.parse(text) : text) as T & { message?: string };
    const warnings = [reply.headers.warning ?? []]
      .flat()
      .map((header) => header.slice('299 - "'.length, -1).replace(/\\(.)/g, '$1'));
    return {
      status: reply.statusCode,
      ok: reply.statusCode < 300,
      body: parsed,
      message: parsed.message ?? '',
      warnings,
    };
  }

  get = <T = Manifest>(object: Manifest): Promise<Reply<T>> => this.#act<T>('GET', object);
  list = async (object: Manifest): Promise<Manifest[]> =>
    must(await this.send<{ items: Manifest[] }>('GET', await this.#collection(object))).items;
  create = (object: Manifest, options?: Options): Promise<Reply> =>
    this.#act('POST', object, object, options);
  replace = (object: Manifest, options?: Options): Promise<Reply> =>
    this.#act('PUT', object, object, options);
  patch = (object: Manifest, patch: object, options?: Options): Promise<Reply> =>
    this.#act('PATCH', object, patch, options);
  delete = (object: Manifest, options?: Options): Promise<Reply> =>
    this.#act(
      'DELETE',
      object,
      { gracePeriodSeconds: 0, dryRun: options?.dryRun ? ['All'] : undefined },
      options,
    );

  /** Creates or merges, `status` included. */
  async apply(object: Manifest): Promise<Manifest> {
    const created = await this.create(object);
    const stored = must(created.status === 409 ? await this.patch(object, object) : created);
    if (!object.status) return stored;
    const withStatus = await this.patch(object, { status: object.status }, { subresource: 'status' });
    // A kind without the subresource took the status with the object.
    return withStatus.status === 404 ? stored : must(withStatus);
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  async #act<T>(
    method: Dispatcher.HttpMethod,
    object: Manifest,
    body?: object,
    { dryRun, subresource, as }: Options = {},
  ) {
    const path = [await this.#collection(object), method !== 'POST' && object.metadata.name, subresource]
      .filter(Boolean)
      .join('/');
    const headers = as ? { 'impersonate-user': as, 'impersonate-group': 'system:masters' } : undefined;
    return this.send<T>(method, `${path}${dryRun ? '?dryRun=All' : ''}`, body, headers);
  }

  async #collection({ apiVersion, kind, metadata }: Manifest): Promise<string> {
    const root = `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
    // A new CRD takes a moment to be served.
    const discover = async () =>
      (await this.send<Discovered>('GET', root)).body.resources?.find(
        (each) => each.kind === kind && !each.name.includes('/'),
      );
    const found =
      this.#kinds.get(root + kind) ?? until(`${apiVersion} ${kind} to be served`, discover, 15_000);
    this.#kinds.set(root + kind, found);
    const { name, namespaced } = await found;
    return `${root}${namespaced ? `/namespaces/${metadata.namespace ?? 'default'}` : ''}/${name}`;
  }
}
