// The floor for reviews: fastify over TLS, admitting everything.
import { readFileSync } from 'node:fs';
import { fastify } from 'fastify';

const https = { cert: readFileSync(process.env.SSL_CERT_PATH), key: readFileSync(process.env.SSL_KEY_PATH) };
const app = fastify({ https });
app.post('/validate', ({ body }) => ({
  apiVersion: body.apiVersion,
  kind: body.kind,
  response: { uid: body.request.uid, allowed: true },
}));
await app.listen({ host: '127.0.0.1', port: Number(process.argv[2]) });
