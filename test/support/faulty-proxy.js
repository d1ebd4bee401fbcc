import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { Agent, createServer, request } from 'node:https';

/** Without what belongs to one connection, since the two sides may speak different versions of HTTP. */
const endToEnd = (headers) =>
  Object.fromEntries(
    Object.entries(headers).filter(([name]) => !/^(:|(connection|keep-alive|transfer-encoding)$)/.test(name)),
  );

/** Sits between the replicas and the API server. `fault(url)` says what goes wrong with each request, if anything. */
export class FaultyProxy {
  fault = () => undefined;
  /** How often each fault has struck. */
  struck = {};
  #watches = new Set();
  #sessions = new Set();

  /** Like the API server it speaks HTTP/2 as well, unless it is to be like an old load balancer. */
  async start({ server, identity }, { onlyHttp1 = false } = {}) {
    const agent = new Agent({ ca: identity.cert, keepAlive: true });
    const handle = (incoming, reply) => this.#handle(server, agent, incoming, reply);
    const proxy = onlyHttp1
      ? createServer(identity, handle)
      : createSecureServer({ ...identity, allowHTTP1: true }, handle);
    proxy.keepAliveTimeout = 120_000;
    proxy.on('session', (session) => {
      this.#sessions.add(session.on('error', () => {}).on('close', () => this.#sessions.delete(session)));
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    proxy.unref();
    return `https://127.0.0.1:${proxy.address().port}`;
  }

  /** Sends the oldest HTTP/2 connections a GOAWAY, as the API server does to balance its load. */
  shedConnections(count = Infinity) {
    for (const session of [...this.#sessions].slice(0, count)) session.close();
    this.#count('goaway');
  }

  /** As an API server does when the streams outlast its GOAWAY, or a load balancer that restarts. */
  cutConnections() {
    for (const session of this.#sessions) session.destroy();
  }

  /** The open watches stay open, and say nothing more. */
  silenceWatches(urls = /./) {
    for (const { upstream, reply, url } of this.#watches) {
      if (urls.test(url)) upstream.unpipe(reply).resume();
    }
    this.#count('silence');
  }

  /** Ends the open watches as the API server does when its history has moved on. */
  expireWatches() {
    for (const { upstream, reply } of this.#watches) {
      upstream.unpipe(reply).resume();
      reply.end(
        `${JSON.stringify({ type: 'ERROR', object: { kind: 'Status', code: 410, reason: 'Expired' } })}\n`,
      );
    }
    this.#watches.clear();
    this.#count(410);
  }

  #count(fault) {
    this.struck[fault] = (this.struck[fault] ?? 0) + 1;
  }

  #handle(server, agent, incoming, reply) {
    const isWatch = incoming.url.includes('watch=true');
    const fault = this.fault(incoming.url);
    if (fault) this.#count(fault);
    if (typeof fault === 'number') {
      return reply.writeHead(fault, fault === 429 ? { 'retry-after': '1' } : {}).end('{"kind":"Status"}');
    }
    if (fault === 'hang') return undefined;

    const outgoing = request(
      server + incoming.url,
      { agent, method: incoming.method, headers: endToEnd(incoming.headers) },
      (upstream) => {
        // The request took effect, and the replica never hears of it.
        if (fault === 'lost reply') return reply.destroy();
        reply.writeHead(upstream.statusCode, endToEnd(upstream.headers)).flushHeaders();
        const watch = { upstream: upstream.on('error', () => reply.destroy()), reply, url: incoming.url };
        if (isWatch) this.#watches.add(watch);
        reply.on('close', () => this.#watches.delete(watch));
        return upstream.pipe(reply);
      },
    );
    reply.on('close', () => reply.writableFinished || outgoing.destroy());
    return incoming.pipe(outgoing.on('error', () => reply.destroy()));
  }
}
