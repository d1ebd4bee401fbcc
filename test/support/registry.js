/** A real registry on loopback, behind TLS, with Basic or Bearer authentication. */
import { createHash, randomUUID, sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer as createPlainServer } from 'node:http';
import { createServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { hashSync } from 'bcryptjs';
import { end, freePort, launch, until } from '../../lab/processes.ts';
import { registryTool, tool } from '../../lab/tools.ts';
import { certificatesIn } from '../../src/core/certificates.ts';
import { issue } from '../../src/tls/issue.ts';
import { folderWith, run } from './programs.js';

export const loopbackIdentity = () => issue(['127.0.0.1'], 3_600_000);

export async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  server.unref();
  return `127.0.0.1:${server.address().port}`;
}

/** Only a `pusher` may push, and `stranger` may log in but not pull. */
function tokenService(identity, logins) {
  return createServer(identity, (request, reply) => {
    const [user, password] = Buffer.from(request.headers.authorization?.slice(6) ?? '', 'base64')
      .toString()
      .split(':');
    if (!logins.has(`${user}:${password}`)) return reply.writeHead(401).end('{}');
    const actions = user.startsWith('pusher') ? ['pull', 'push'] : user === 'stranger' ? [] : ['pull'];
    const access = new URL(request.url, 'https://token').searchParams
      .getAll('scope')
      .map((scope) => ({ type: 'repository', name: scope.split(':')[1], actions }));
    const now = Math.floor(Date.now() / 1000);
    const body = [
      { typ: 'JWT', alg: 'RS256', x5c: [new X509Certificate(identity.cert).raw.toString('base64')] },
      {
        iss: 'test',
        aud: 'test',
        sub: user,
        nbf: now - 10,
        iat: now,
        exp: now + 300,
        jti: randomUUID(),
        access,
      },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    reply.end(
      JSON.stringify({
        token: `${body}.${sign('sha256', Buffer.from(body), identity.key).toString('base64url')}`,
      }),
    );
  });
}

function emptyImage() {
  const hash = (bytes) => createHash('sha256').update(bytes).digest('hex');
  const describe = (type, bytes) => ({
    mediaType: `application/vnd.oci.image.${type}`,
    digest: `sha256:${hash(bytes)}`,
    size: bytes.length,
  });
  const tar = Buffer.alloc(1024);
  const layer = gzipSync(tar);
  const config = JSON.stringify({
    architecture: 'amd64',
    os: 'linux',
    rootfs: { type: 'layers', diff_ids: [`sha256:${hash(tar)}`] },
  });
  const manifest = {
    schemaVersion: 2,
    mediaType: 'application/vnd.oci.image.manifest.v1+json',
    config: describe('config.v1+json', config),
    layers: [describe('layer.v1.tar+gzip', layer)],
  };
  return folderWith({
    version: 'Directory Transport Version: 1.1\n',
    'manifest.json': JSON.stringify(manifest),
    [hash(config)]: config,
    [hash(layer)]: layer,
  });
}

/** Every user's password is `right`. With Bearer, a test may change that through `logins`. */
export async function startRegistry(mode, users) {
  const logins = new Set(users.map((user) => `${user}:right`));
  const identity = await loopbackIdentity();
  const dir = folderWith({
    'tls.crt': identity.cert,
    'tls.key': identity.key,
    'trust/ca.crt': certificatesIn(identity.cert).at(-1),
    htpasswd: users.map((user) => `${user}:${hashSync('right', 4)}\n`).join(''),
  });
  const caFile = join(dir, 'trust/ca.crt');
  const auth =
    mode === 'Basic'
      ? { htpasswd: { realm: 'test', path: join(dir, 'htpasswd') } }
      : {
          token: {
            realm: `https://${await listening(tokenService(identity, logins))}/token`,
            service: 'test',
            issuer: 'test',
            rootcertbundle: caFile,
          },
        };
  const events = [];
  const listener = createPlainServer(async (request, reply) => {
    // The registry may be stopped halfway through one.
    const notification = await json(request).catch(() => ({ events: [] }));
    events.push(...notification.events);
    reply.end();
  });
  const notifications = { endpoints: [{ name: 'test', url: `http://${await listening(listener)}` }] };
  const port = await freePort('127.0.0.1');
  const host = `127.0.0.1:${port}`;
  const config = {
    version: 0.1,
    log: { level: 'info' },
    storage: { inmemory: {} },
    auth,
    notifications,
    http: { addr: host, tls: { certificate: join(dir, 'tls.crt'), key: join(dir, 'tls.key') } },
  };
  const logFile = join(dir, 'registry.log');
  const process = launch(
    registryTool(),
    ['serve', join(folderWith({ 'config.yml': JSON.stringify(config) }), 'config.yml')],
    logFile,
  );
  await until('the registry', async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  });

  const copy = async (from, to, side, authFile) => {
    const home = folderWith({ 'auth.json': authFile });
    const args = [
      '--insecure-policy',
      'copy',
      '--authfile',
      join(home, 'auth.json'),
      `--${side}-cert-dir`,
      join(dir, 'trust'),
      from,
      to,
    ];
    return (await run(tool('skopeo'), args, { env: { HOME: home, XDG_DATA_HOME: home } })).code === 0;
  };
  return {
    host,
    caFile,
    logins,
    /** Who has pulled from a repository, as the registry saw it. */
    pullersOf: (path) =>
      new Set(
        events
          .filter(({ action, target }) => action === 'pull' && target.repository === path)
          .map(({ actor }) => actor.name),
      ),
    log: () => readFileSync(logFile, 'utf8'),
    push: (path, authFile) => copy(`dir:${emptyImage()}`, `docker://${host}/${path}`, 'dest', authFile),
    pull: (path, authFile) => copy(`docker://${host}/${path}`, `dir:${folderWith()}`, 'src', authFile),
    stop: () => end(process),
  };
}
