/** Kept-alive connections to the API server. */
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { Type } from '@sinclair/typebox';
import { EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { parseAs } from '../core/json.ts';
import { ApiError } from '../runtime/cluster.ts';
import { retryDelay } from '../runtime/retry.ts';
import { CredentialCache, type Credentials } from './credentials.ts';
import { proxyOptions } from './proxy.ts';

export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly as?: string;
  readonly asGroup?: readonly string[];
}

export interface Request {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly timeoutMs: number;
  /** Ends the request early. */
  readonly signal?: AbortSignal;
  /** Hears the reply's Warning headers, such as a webhook's. */
  readonly onWarning?: (warning: string) => void;
  /** Hears the API server's clock, to the second, from the reply's Date header. */
  readonly onDate?: (serverTimeMs: number) => void;
}

/** The path names no API that this cluster serves, as opposed to no object. */
export class NotServed extends ApiError {}

/** The API server closed a working connection, as it does now and then to balance its load. */
export class HungUp extends ApiError {}

/** The user may not act as the one that `--as` names, so every request would be refused. */
export class ImpersonationRefused extends ApiError {}

const LONGEST_RETRY_DELAY_MS = 10_000;
/**
 * Each named copy has its own watch, so watches share HTTP/2 connections: at most this many each, below the API
 * server's limit of 100. No pings, since a watch's own time limit notices silence.
 */
const MULTIPLEXED = { allowH2: true, pipelining: 90, pingInterval: 0 };
const Status = Type.Partial(
  Type.Object({
    reason: Type.String(),
    message: Type.String(),
    details: Type.Object({ name: Type.Optional(Type.String()) }),
  }),
);

/** The API server's message may quote the request, and another webhook's may quote anything. Neither is kept. */
function errorFrom(status: number, text: string, retryAfter: unknown): ApiError {
  const { reason, message = '', details } = parseAs(Status, text) ?? {};
  if (status === 403 && message.includes(' cannot impersonate resource ')) {
    return new ImpersonationRefused('you may not impersonate that user or group', status);
  }
  const webhook = /webhook "([a-z\d.-]{1,253})"/.exec(message)?.[1];
  const summary = `${status} ${/^\w+$/.exec(reason ?? '')?.[0] ?? 'error'}${webhook ? ` from the webhook ${webhook}` : ''}`;
  const Kind = status === 404 && !details?.name ? NotServed : ApiError;
  return new Kind(summary, status, Number(retryAfter) * 1000 || 0);
}

const warningIn = (header: string) => header.replace(/^299 - "|"$/g, '').replace(/\\(.)/g, '$1');

/** The API server turned the request away without acting on it. */
const isThrottled = (error: unknown, { method }: Request): boolean =>
  error instanceof ApiError && (error.status === 429 || (method === 'GET' && error.retryAfterMs > 0));

type Body = Dispatcher.ResponseData['body'];

interface Dispatchers {
  readonly tls: Credentials['tls'];
  readonly requests: Dispatcher;
  /** Apart, so that a request never queues behind a watch's events. */
  readonly streams: Dispatcher;
}

export class Connection {
  readonly server: string;
  readonly #origin: string;
  readonly #prefix: string;
  #dispatchers: Dispatchers;

  private constructor(
    private readonly credentials: CredentialCache,
    private readonly retries: number,
  ) {
    const { origin, pathname } = credentials.context.server;
    this.#origin = origin;
    this.#prefix = pathname.replace(/\/$/, '');
    this.server = origin + this.#prefix;
    this.#dispatchers = this.#dial(credentials.current().tls);
  }

  /** `retries` is how often a throttled request is sent again. The server has none here: its work queue retries. */
  static open(choice: ClusterChoice, { retries = 0 } = {}): Promise<Connection> {
    return Promise.resolve().then(() => new Connection(new CredentialCache(choice), retries));
  }

  async text(request: Request): Promise<string> {
    const text = await this.#send('requests', request, (body) => body.text());
    // undici frees a connection a turn after its reply. Until then, the caller's next request would open another.
    await nextTurn();
    return text;
  }

  /** The time limit covers the whole stream. */
  async stream(request: Request, consume: (body: Body) => Promise<void>): Promise<void> {
    return this.#send('streams', request, consume);
  }

  async close(): Promise<void> {
    await Promise.all([this.#dispatchers.requests.destroy(), this.#dispatchers.streams.destroy()]);
  }

  async #send<T>(
    kind: 'requests' | 'streams',
    request: Request,
    consume: (body: Body) => Promise<T>,
  ): Promise<T> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.#exchange(kind, request, consume);
      } catch (error) {
        if (failures > this.retries || !isThrottled(error, request)) throw error;
        await sleep(retryDelay(failures, error, LONGEST_RETRY_DELAY_MS));
      }
    }
  }

  async #exchange<T>(
    kind: 'requests' | 'streams',
    request: Request,
    consume: (body: Body) => Promise<T>,
  ): Promise<T> {
    const { method, path, body, timeoutMs } = request;
    const credentials = this.credentials.current();
    let dispatchers = this.#dispatchers;
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), timeoutMs);
    try {
      if (!isDeepStrictEqual(credentials.tls, dispatchers.tls)) dispatchers = this.#redial(credentials.tls);
      const reply = await dispatchers[kind].request({
        origin: this.#origin,
        path: this.#prefix + path,
        method,
        headers: { 'user-agent': 'pullguard', ...credentials.headers, ...request.headers },
        body,
        signal: request.signal ? AbortSignal.any([abort.signal, request.signal]) : abort.signal,
        // Where only HTTP/1.1 is spoken, nothing may be pipelined behind a stream.
        reset: kind === 'streams' || undefined,
      });
      for (const header of [reply.headers.warning ?? []].flat()) request.onWarning?.(warningIn(header));
      if (typeof reply.headers.date === 'string') request.onDate?.(Date.parse(reply.headers.date));
      if (reply.statusCode < 300) return await consume(reply.body);
      if (reply.statusCode === 401) this.credentials.refused(credentials);
      throw errorFrom(reply.statusCode, await reply.body.text(), reply.headers['retry-after']);
    } catch (error) {
      if (error instanceof ApiError) throw error;
      if (abort.signal.aborted) {
        // Where one connection has gone silent, the idle ones beside it probably have too.
        if (dispatchers === this.#dispatchers) this.#redial(dispatchers.tls);
        throw new ApiError('no reply from the API server in time', 0);
      }
      const { code = 'a broken reply' } = error as { code?: string };
      // The cluster's CA may have been replaced.
      if (/CERT|SIGNATURE/.test(code)) this.credentials.expire();
      const Kind = code === 'UND_ERR_SOCKET' ? HungUp : ApiError;
      throw new Kind(`cannot reach the API server (${code})`, 0);
    } finally {
      clearTimeout(timer);
    }
  }

  #dial(tls: Credentials['tls']): Dispatchers {
    const { server, cluster } = this.credentials.context;
    const connect = {
      // As in Go, a CA that is trusted need not be a root.
      secureContext: createSecureContext({ ...tls, allowPartialTrustChain: true }),
      servername: cluster['tls-server-name'],
      rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
      timeout: 5000,
    };
    const options = {
      ...proxyOptions(server, cluster['proxy-url'], process.env),
      connect,
      requestTls: connect,
      keepAliveTimeout: 60_000,
      bodyTimeout: 0,
    };
    return {
      tls,
      requests: new EnvHttpProxyAgent(options),
      streams: new EnvHttpProxyAgent({ ...options, ...MULTIPLEXED }),
    };
  }

  /** What is under way on the old connections goes on to its end. */
  #redial(tls: Credentials['tls']): Dispatchers {
    const { requests, streams } = this.#dispatchers;
    this.#dispatchers = this.#dial(tls);
    for (const old of [requests, streams]) old.close().catch(() => undefined);
    return this.#dispatchers;
  }
}
