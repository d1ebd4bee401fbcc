import type { Server } from 'node:https';
import { fastify, type FastifyError, type FastifyInstance, type FastifyRequest } from 'fastify';
import type { KeyPair } from '../core/certificates.ts';
import { parseReview } from './review.ts';
import type { Reviewer } from './reviewer.ts';

/** Objects reach 3 MiB, and a review carries two. */
const BODY_LIMIT = 7 * 1024 * 1024;
/** The API server has given up on us by then. */
const REQUEST_TIMEOUT_MS = 5000;
/** Longer than the API server keeps an idle connection, so that it never reuses one that we are closing. */
const KEEP_ALIVE_MS = 120_000;

/** Nearly every real review is smaller than this. */
const SMALL_REVIEW = 128 * 1024;
/** A body takes several times its size once it is parsed. */
const MOST_BYTES_IN_FLIGHT = 16 * 1024 * 1024;

/**
 * Refuses a review, unread, while too many bytes are in flight. Large and small reviews are counted apart, so that
 * a flood of large ones leaves the rest alone.
 */
function limitBytesInFlight(app: FastifyInstance<Server>): void {
  const inFlight = { small: 0, large: 0 };
  const releases = new WeakMap<FastifyRequest, () => void>();
  app.addHook('onRequest', (request, reply, done) => {
    const bytes = Math.min(Number(request.headers['content-length'] ?? BODY_LIMIT), BODY_LIMIT);
    const size = bytes > SMALL_REVIEW ? 'large' : 'small';
    if (inFlight[size] + bytes > MOST_BYTES_IN_FLIGHT) {
      reply.code(429).header('retry-after', '1').send({ error: 'too many reviews are in flight' });
      return;
    }
    inFlight[size] += bytes;
    releases.set(request, () => (inFlight[size] -= bytes));
    done();
  });
  // Every request gets an answer, even if it is only an error, and even if the client has gone by then.
  app.addHook('onSend', (request, _reply, _payload, done) => {
    releases.get(request)?.();
    releases.delete(request);
    done();
  });
}

interface WebhookServer {
  listen(address: { host: string; port: number }): Promise<string>;
  useCertificate(pair: KeyPair): void;
  /** Goes on answering, but asks each client to take its next request elsewhere. */
  drain(): void;
  close(): Promise<void>;
}

export function webhookServer(reviewer: Reviewer): WebhookServer {
  const app = fastify({
    https: {
      minVersion: 'TLSv1.2',
      handshakeTimeout: REQUEST_TIMEOUT_MS,
      headersTimeout: REQUEST_TIMEOUT_MS,
      connectionsCheckingInterval: 1000,
    },
    bodyLimit: BODY_LIMIT,
    requestTimeout: REQUEST_TIMEOUT_MS,
    keepAliveTimeout: KEEP_ALIVE_MS,
    return503OnClosing: false,
  });
  let draining = false;
  limitBytesInFlight(app);

  // fastify's own parser refuses keys such as __proto__, which a Secret may have.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_request, body, done) =>
    done(null, body),
  );
  app.setErrorHandler(({ statusCode = 500, message }: FastifyError, _request, reply) =>
    reply.code(statusCode).send({ error: statusCode < 500 ? message : 'internal error' }),
  );
  for (const phase of ['validate', 'mutate'] as const) {
    app.post<{ Body?: Buffer }>(`/${phase}`, async ({ body }, reply) => {
      const arrivedAt = Date.now();
      const answer = await reviewer[phase](parseReview(body?.toString() ?? ''), arrivedAt);
      if (draining) reply.header('connection', 'close');
      reply.header('content-type', 'application/json; charset=utf-8');
      return answer;
    });
  }

  return {
    listen: (address) => app.listen(address),
    useCertificate: ({ cert, key }) => app.server.setSecureContext({ cert, key, minVersion: 'TLSv1.2' }),
    drain: () => void (draining = true),
    close: () => app.close(),
  };
}
