import { fastify, type FastifyError } from 'fastify';
import type { KeyPair } from '../tls/issue.ts';
import { parseReview } from './review.ts';
import type { Reviewer } from './reviewer.ts';

/** Objects reach 3 MiB, and a review carries two. */
const BODY_LIMIT = 7 * 1024 * 1024;
/** The API server has given up on us by then. */
const REQUEST_TIMEOUT_MS = 5000;
/** Longer than the API server keeps an idle connection, so that it never reuses one that we are closing. */
const KEEP_ALIVE_MS = 120_000;

export interface WebhookServer {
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
