// The floor: a rotation's writes and nothing else, sent straight to the API server. Like the others, it is a process of its own.
import { Pool } from 'undici';

const { SERVER, CA, TOKEN } = process.env;
const pool = new Pool(SERVER, {
  connect: { ca: CA },
  allowH2: false,
  keepAliveTimeout: 600_000,
  connections: 32,
});
const headers = {
  authorization: `Bearer ${TOKEN}`,
  'content-type': 'application/merge-patch+json',
  // With the same savings as pullguard's own writes.
  accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1',
};

async function patch(namespace, name, body) {
  const path = `/api/v1/namespaces/${namespace}/secrets/${name}?fieldValidation=Ignore`;
  const reply = await pool.request({ method: 'PATCH', path, headers, body });
  await reply.body.dump();
  if (reply.statusCode !== 200) throw new Error(`${path}: ${reply.statusCode}`);
}

process.on('message', async ({ count, data }) => {
  const started = performance.now();
  const body = Buffer.from(JSON.stringify({ data }));
  let next = 0;
  const work = async () => {
    while (next < count) await patch(`team-${next++}`, 'floor', body);
  };
  await Promise.all(Array.from({ length: 32 }, work));
  await patch('floor', 'pull-secret', body);
  process.send(performance.now() - started);
});

// It is always warm: its connections are open, however long the others idle.
const version = { method: 'GET', path: '/version', headers: { authorization: headers.authorization } };
const keepOpen = () =>
  Promise.all(Array.from({ length: 32 }, async () => (await pool.request(version)).body.dump()));
await keepOpen();
setInterval(keepOpen, 45_000);
process.send('ready');
