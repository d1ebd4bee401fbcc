/** Kept-alive connections to the API server. client-node finds the credentials; its own client dials anew for every request. */
import type { RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { Type } from '@sinclair/typebox';
import { EnvHttpProxyAgent, type Dispatcher } from 'undici';
import { parseAs } from '../core/json.ts';
import { ApiError } from '../runtime/cluster.ts';

export interface ClusterChoice {
  readonly kubeconfig?: string;
  readonly context?: string;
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
}

/** The path names no API that this cluster serves, as opposed to no object. */
export class NotServed extends ApiError {}

/** The API server closed a working connection, as it does now and then to balance its load. */
export class HungUp extends ApiError {}

const CREDENTIALS_KEPT_MS = 10_000;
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

function loadConfig({ kubeconfig, context }: ClusterChoice): KubeConfig {
  const config = new KubeConfig();
  try {
    // As kubectl does: an incomplete entry is no obstacle, and of several files the first names the context.
    const lenient = { onInvalidEntry: 'filter' } as const;
    if (kubeconfig) config.loadFromFile(kubeconfig, lenient);
    else config.loadFromDefault(lenient, true);
  } catch (error) {
    // The YAML parser's own message quotes the file, tokens and all.
    const reason =
      error instanceof Error && error.name !== 'YAMLException' ? error.message : 'it is not valid YAML';
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`cannot read the kubeconfig: ${reason}`);
  }
  if (context) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  if (context && !server) throw new Error(`the kubeconfig has no context "${context}"`);
  // The second is what client-node makes up when it finds nothing.
  if (!server || server === 'http://localhost:8080') {
    throw new Error('no cluster is configured: log in, or pass --kubeconfig');
  }
  return config;
}

async function optionsFrom(config: KubeConfig): Promise<RequestOptions> {
  const options: RequestOptions = { headers: {} };
  await config.applyToHTTPSOptions(options);
  return options;
}

/** The API server's message may quote the request, and another webhook's may quote anything. Neither is kept. */
function errorFrom(status: number, text: string, retryAfter: unknown): ApiError {
  const { reason, message = '', details } = parseAs(Status, text) ?? {};
  const webhook = /webhook "([a-z\d.-]{1,253})"/.exec(message)?.[1];
  const summary = `${status} ${/^\w+$/.exec(reason ?? '')?.[0] ?? 'error'}${webhook ? ` from the webhook ${webhook}` : ''}`;
  const Kind = status === 404 && !details?.name ? NotServed : ApiError;
  return new Kind(summary, status, Number(retryAfter) * 1000 || 0);
}

const warningIn = (header: string) => header.replace(/^299 - "|"$/g, '').replace(/\\(.)/g, '$1');

export class Connection {
  #requests: Dispatcher;
  /** Apart, so that a request never queues behind a watch's events. */
  #streams: Dispatcher;
  #headers?: { readonly value: Promise<Record<string, string>>; readonly until: number };
  readonly #origin: string;
  readonly #prefix: string;

  private constructor(
    private readonly choice: ClusterChoice,
    private config: KubeConfig,
    readonly server: string,
    private readonly dial: (options?: typeof MULTIPLEXED) => Dispatcher,
  ) {
    const url = new URL(server);
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/$/, '');
    this.#requests = dial();
    this.#streams = dial(MULTIPLEXED);
  }

  static async open(choice: ClusterChoice): Promise<Connection> {
    const config = loadConfig(choice);
    const { server = '', proxyUrl } = config.getCurrentCluster() ?? {};
    const { ca, cert, key, servername, rejectUnauthorized } = await optionsFrom(config);
    const tls = {
      secureContext: createSecureContext({ ca, cert, key }),
      servername,
      rejectUnauthorized,
      timeout: 5000,
    };
    // As kubectl does: the kubeconfig's proxy always, the environment's never for loopback.
    const isLoopback = /^(localhost$|127\.|\[::1\])/.test(new URL(server).hostname);
    const proxy = proxyUrl
      ? { httpsProxy: proxyUrl, noProxy: '' }
      : { noProxy: isLoopback ? '*' : undefined };
    const dial = (options?: typeof MULTIPLEXED) =>
      new EnvHttpProxyAgent({
        ...proxy,
        ...options,
        connect: tls,
        requestTls: tls,
        keepAliveTimeout: 60_000,
        bodyTimeout: 0,
      });
    return new Connection(choice, config, server, dial);
  }

  async text(request: Request): Promise<string> {
    return this.#exchange(this.#requests, request, (body) => body.text());
  }

  /** The time limit covers the whole stream. */
  async stream(
    request: Request,
    consume: (body: Dispatcher.ResponseData['body']) => Promise<void>,
  ): Promise<void> {
    return this.#exchange(this.#streams, request, consume);
  }

  async close(): Promise<void> {
    await Promise.all([this.#requests.destroy(), this.#streams.destroy()]);
  }

  async #exchange<T>(
    dispatcher: Dispatcher,
    request: Request,
    consume: (body: Dispatcher.ResponseData['body']) => Promise<T>,
  ): Promise<T> {
    const { method, path, body, timeoutMs } = request;
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), timeoutMs);
    try {
      const headers = { ...(await this.#credentials()), ...request.headers };
      const reply = await dispatcher.request({
        origin: this.#origin,
        path: this.#prefix + path,
        method,
        headers,
        body,
        signal: request.signal ? AbortSignal.any([abort.signal, request.signal]) : abort.signal,
        // Where only HTTP/1.1 is spoken, nothing may be pipelined behind a stream.
        reset: dispatcher === this.#streams || undefined,
      });
      for (const header of [reply.headers.warning ?? []].flat()) request.onWarning?.(warningIn(header));
      if (reply.statusCode < 300) return await consume(reply.body);
      if (reply.statusCode === 401) this.#reloadCredentials();
      throw errorFrom(reply.statusCode, await reply.body.text(), reply.headers['retry-after']);
    } catch (error) {
      if (error instanceof ApiError) throw error;
      if (abort.signal.aborted) {
        this.#redial(dispatcher);
        throw new ApiError('no reply from the API server in time', 0);
      }
      const { code = 'a broken reply' } = error as { code?: string };
      const Kind = code === 'UND_ERR_SOCKET' ? HungUp : ApiError;
      throw new Kind(`cannot reach the API server (${code})`, 0);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Where one connection has gone silent, the idle ones beside it probably have too. */
  #redial(silent: Dispatcher): void {
    if (silent !== this.#requests && silent !== this.#streams) return;
    for (const old of [this.#requests, this.#streams]) old.close().catch(() => undefined);
    this.#requests = this.dial();
    this.#streams = this.dial(MULTIPLEXED);
  }

  /** Asked for again and again, since the kubelet rotates the ServiceAccount's token. */
  #credentials(): Promise<Record<string, string>> {
    if (!this.#headers || Date.now() > this.#headers.until) {
      const value = optionsFrom(this.config).then(({ headers, auth }) => ({
        'user-agent': 'pullguard',
        ...(auth && { authorization: `Basic ${Buffer.from(auth).toString('base64')}` }),
        ...(headers as Record<string, string>),
      }));
      this.#headers = { value, until: Date.now() + CREDENTIALS_KEPT_MS };
    }
    return this.#headers.value;
  }

  #reloadCredentials(): void {
    this.config = loadConfig(this.choice);
    this.#headers = undefined;
  }
}
