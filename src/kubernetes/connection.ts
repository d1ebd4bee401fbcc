/** Kept-alive connections to the API server. */
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createSecureContext } from 'node:tls';
import { Type } from '@sinclair/typebox';
import { EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { parseAs } from '../core/encoding.ts';
import { ApiError, Denied, retryDelay } from '../runtime/cluster.ts';
import { CredentialCache, type Credentials } from './credentials.ts';
import { loadContext, withoutQuotes, type ClusterChoice } from './kubeconfig.ts';
import { proxyOptions } from './proxy.ts';

export interface Request {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly timeoutMs: number;
  /** A longer reply is not read to its end. */
  readonly mostBytes?: number;
  /** Ends the request early. */
  readonly signal?: AbortSignal;
  /** Hears the reply's Warning headers, such as a webhook's. */
  readonly onWarning?: (warning: string) => void;
  /** Hears the API server's clock, to the second, from the reply's Date header. */
  readonly onDate?: (serverTimeMs: number) => void;
}

/** The path names no API that this cluster serves, as opposed to no object. */
export class NotServed extends ApiError {}

export class TooLarge extends ApiError {}

/** The API server closed a working connection, as it does now and then to balance its load. */
export class HungUp extends ApiError {}

/** The user may not act as the one that `--as` names, so every request would be refused. */
export class ImpersonationRefused extends ApiError {}

/** Which of these a closed connection gives depends on how far its request had got. */
const HANG_UP = /^(UND_ERR_(SOCKET|INFO)|ERR_HTTP2_\w+|ECONNRESET|EPIPE)$/;
const LONGEST_RETRY_DELAY_MS = 10_000;
const NEW_FOR_MS = 5000;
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

/** The API server's message may quote the request, and another webhook's may quote anything. Neither is in ours. */
function errorFrom(status: number, text: string, retryAfter: unknown): ApiError {
  const { reason, message = '', details } = parseAs(Status, text) ?? {};
  if (status === 403 && message.includes(' cannot impersonate resource ')) {
    return new ImpersonationRefused('you may not impersonate that user or group', status);
  }
  const webhook = /webhook "([a-z\d.-]{1,253})"/.exec(message)?.[1];
  const summary = `${status} ${/^\w+$/.exec(reason ?? '')?.[0] ?? 'error'}${webhook ? ` from the webhook ${webhook}` : ''}`;
  const denial = / denied (?:the )?request:? ([^]{1,10000})/.exec(message)?.[1];
  const policy = /ValidatingAdmissionPolicy '([a-z\d.-]{1,253})'/.exec(message)?.[1];
  if (denial) {
    return new Denied(
      summary,
      status,
      denial,
      webhook ? { kind: 'webhook', name: webhook } : { kind: 'admission policy', name: policy ?? '' },
    );
  }
  const Kind = status === 404 && !details?.name ? NotServed : ApiError;
  return new Kind(summary, status, Number(retryAfter) * 1000 || 0);
}

const warningIn = (header: string) => header.replace(/^299 - "|"$/g, '').replace(/\\(.)/g, '$1');

/** The API server turned the request away without acting on it. */
const isThrottled = (error: unknown, { method }: Request): boolean =>
  error instanceof ApiError && (error.status === 429 || (method === 'GET' && error.retryAfterMs > 0));

/** `failed` throws what went wrong with the connection as an ApiError. Any other exception is the reader's own. */
type Reader<T> = (body: Dispatcher.ResponseData['body'], failed: (error: unknown) => never) => Promise<T>;

async function* chunksOf(
  body: AsyncIterable<Buffer>,
  failed: (error: unknown) => never,
): AsyncGenerator<Buffer> {
  try {
    yield* body;
  } catch (error) {
    failed(error);
  }
}

interface Dispatchers {
  readonly tls: Credentials['tls'];
  readonly requests: Dispatcher;
  /** Apart, so that a request never queues behind a watch's events. */
  readonly streams: Dispatcher;
  /** When they first brought a reply. */
  repliedAt?: number;
}

export class Connection {
  readonly server: string;
  readonly #origin: string;
  readonly #prefix: string;
  #dispatchers: Dispatchers;

  private constructor(
    private readonly credentials: CredentialCache,
    tls: Credentials['tls'],
    private readonly retries: number,
  ) {
    const { origin, pathname } = credentials.context.server;
    this.#origin = origin;
    this.#prefix = pathname.replace(/\/$/, '');
    this.server = origin + this.#prefix;
    this.#dispatchers = this.#dial(tls);
  }

  /** `retries` is how often a throttled request is sent again. The server has none here: its work queue retries. */
  static async open(choice: ClusterChoice, { retries = 0 } = {}): Promise<Connection> {
    try {
      const context = loadContext(choice);
      const credentials = new CredentialCache({ ...choice, context: context.name }, context);
      return new Connection(credentials, (await credentials.current()).tls, retries);
    } catch (error) {
      throw withoutQuotes(error);
    }
  }

  async text(request: Request): Promise<string> {
    const text = await this.#send('requests', request, async (body, failed) => {
      const { mostBytes } = request;
      if (mostBytes === undefined) return body.text().catch(failed);
      const chunks: Buffer[] = [];
      let bytes = 0;
      for await (const chunk of chunksOf(body, failed)) {
        if ((bytes += chunk.length) > mostBytes) throw new TooLarge('the reply is too large', 413);
        chunks.push(chunk);
      }
      return Buffer.concat(chunks).toString();
    });
    // undici frees a connection a turn after its reply. Until then, the caller's next request would open another.
    await nextTurn();
    return text;
  }

  /** The time limit covers the whole stream. */
  stream(request: Request, consume: (chunks: AsyncIterable<Buffer>) => Promise<void>): Promise<void> {
    return this.#send('streams', request, (body, failed) => consume(chunksOf(body, failed)));
  }

  async #send<T>(kind: 'requests' | 'streams', request: Request, read: Reader<T>): Promise<T> {
    for (let failures = 1; ; failures++) {
      try {
        return await this.#exchange(kind, request, read);
      } catch (error) {
        if (failures > this.retries || !isThrottled(error, request)) throw error;
        await sleep(retryDelay(failures, error, LONGEST_RETRY_DELAY_MS));
      }
    }
  }

  async #exchange<T>(kind: 'requests' | 'streams', request: Request, read: Reader<T>): Promise<T> {
    const { method, path, body, timeoutMs } = request;
    const credentials = await this.credentials.current();
    let dispatchers = this.#dispatchers;
    const abort = new AbortController();
    const send = async () => {
      if (credentials.tls !== dispatchers.tls) dispatchers = this.#redial(credentials.tls);
      return dispatchers[kind].request({
        origin: this.#origin,
        path: this.#prefix + path,
        method,
        headers: { 'user-agent': 'pullguard', ...credentials.headers, ...request.headers },
        body,
        signal: request.signal ? AbortSignal.any([abort.signal, request.signal]) : abort.signal,
        // Where only HTTP/1.1 is spoken, nothing may be pipelined behind a stream.
        reset: kind === 'streams' || undefined,
      });
    };
    const failed = (error: unknown): never => {
      if (abort.signal.aborted) {
        // Where one connection has gone silent, the idle ones beside it probably have too.
        // Connections that were new a moment ago are only slow, and replacing them again would add to that.
        const isNew = Date.now() - (dispatchers.repliedAt ?? 0) < NEW_FOR_MS;
        if (dispatchers === this.#dispatchers && !isNew) this.#redial(dispatchers.tls);
        throw new ApiError('no reply from the API server in time', 0);
      }
      const { code = 'a broken reply' } = error as { code?: string };
      // The cluster's CA may have been replaced.
      if (/CERT|SIGNATURE/.test(code)) this.credentials.expire();
      const Kind = HANG_UP.test(code) ? HungUp : ApiError;
      throw new Kind(`cannot reach the API server (${code})`, 0);
    };

    const timer = setTimeout(() => abort.abort(), timeoutMs);
    try {
      const reply = await send().catch(failed);
      dispatchers.repliedAt ??= Date.now();
      for (const header of [reply.headers.warning ?? []].flat()) request.onWarning?.(warningIn(header));
      if (typeof reply.headers.date === 'string') request.onDate?.(Date.parse(reply.headers.date));
      if (reply.statusCode < 300) return await read(reply.body, failed);
      if (reply.statusCode === 401) this.credentials.expire(credentials);
      throw errorFrom(reply.statusCode, await reply.body.text().catch(failed), reply.headers['retry-after']);
    } finally {
      clearTimeout(timer);
    }
  }

  #dial(tls: Credentials['tls']): Dispatchers {
    const { server, cluster } = this.credentials.context;
    const connect = {
      // As in Go, a CA that is trusted need not be a root.
      secureContext: createSecureContext({ ...tls, allowPartialTrustChain: true }),
      servername: tls.servername,
      rejectUnauthorized: tls.rejectUnauthorized,
      timeout: 5000,
    };
    const options = {
      ...proxyOptions(server, cluster.proxyUrl, process.env),
      connect,
      requestTls: connect,
      keepAliveTimeout: 60_000,
      bodyTimeout: 0,
    };
    return {
      tls,
      // Each request has a connection to itself, so one that hangs or is closed takes no other with it.
      requests: new EnvHttpProxyAgent({ ...options, allowH2: false }),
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
