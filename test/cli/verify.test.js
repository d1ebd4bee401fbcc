import { createServer as createPlainServer } from 'node:http';
import { createServer } from 'node:https';
import { connect, createServer as createSocketServer } from 'node:net';
import { freePort } from '../../lab/processes.ts';
import {
  authFile,
  clusterVersion,
  INTERNAL,
  machineOSConfig,
  MCO,
  mirrorSet,
  secret,
} from '../support/fixtures.js';
import { folderWith, pullguard } from '../support/programs.js';
import { listening, loopbackIdentity, startRegistry } from '../support/registry.js';

async function verify(content, args, env) {
  const { code, stdout } = await pullguard(['check', '-', '-o', 'json', ...args], { input: content, env });
  const findings = JSON.parse(stdout)
    .results.flatMap((result) => result.findings)
    .filter(({ code: found }) => found !== 'not-checked');
  return {
    code,
    verified: JSON.parse(stdout).verified,
    codes: findings.map((found) => found.code),
    text: findings.map(({ message }) => message).join(),
  };
}

describe.each(['Basic', 'Bearer'])('against a real registry with %s authentication', (mode) => {
  let registry;
  let flags;
  beforeAll(async () => {
    registry = await startRegistry(mode, ['pusher', 'reader', 'stranger']);
    flags = ['--verify', '--registry-ca', registry.caFile];
    expect(await registry.push('team/os:1', authFile({ [registry.host]: 'pusher:right' }))).toBe(true);
  });
  afterAll(() => registry?.stop());

  const withConfig = (push, pull) =>
    JSON.stringify({
      kind: 'List',
      items: [
        secret(`${MCO}/push`, { [registry.host]: push }),
        secret('openshift-config/pull-secret', { [registry.host]: pull }),
        machineOSConfig('worker', `${registry.host}/team/os:2`, 'push'),
      ],
    });

  test.each(['reader:right', 'reader:wrong', 'reader:right\n', 'nobody:right', 'stranger:right'])(
    "a pull as %j gets skopeo's verdict",
    async (login) => {
      const works = await registry.pull('team/os:1', authFile({ [registry.host]: login }));
      const { code, codes } = await verify(withConfig('pusher:right', login), flags);
      expect([code, codes.includes('credential-refused')]).toEqual(works ? [0, false] : [1, true]);
      expect(codes).not.toContain('registry-unreachable');
    },
  );

  test.each(['pusher:right', 'pusher:wrong', 'reader:right'])(
    "a push as %j gets skopeo's verdict, and starts no upload",
    async (login) => {
      const seen = registry.log().length;
      const { codes } = await verify(withConfig(login, 'reader:right'), flags);
      expect(registry.log().slice(seen)).toContain('"GET /v2/');
      expect(registry.log().slice(seen)).not.toMatch(/"(POST|PUT) /);
      expect(codes).toEqual(
        (await registry.push('team/os:2', authFile({ [registry.host]: login })))
          ? []
          : ['credential-refused'],
      );
    },
  );

  test('every entry of a bare auth file is tried, but only with the flag', async () => {
    const file = authFile({ [registry.host]: 'reader:wrong' });
    const seen = registry.log();
    expect(await verify(file, [])).toMatchObject({ code: 0, codes: [] });
    expect(registry.log()).toBe(seen);
    expect(await verify(file, flags)).toMatchObject({ code: 1, codes: ['credential-refused'] });
  });

  test('each credential that was verified is listed', async () => {
    const input = authFile({ [registry.host]: 'reader:right', 'cloud.openshift.com': 'a:b' });
    expect((await verify(input, flags)).verified).toEqual([
      {
        secret: 'openshift-config/pull-secret',
        registry: registry.host,
        action: 'login',
        verdict: 'accepted',
      },
    ]);
    expect((await pullguard(['check', '-', ...flags], { input })).stdout).toContain(
      `accepted     ${registry.host}`,
    );
  });

  test.each([
    ['team', []],
    ['empty', ['image-not-found']],
  ])("a mirror at %s gets skopeo's verdict on the release image", async (path, codes) => {
    const logins = { [registry.host]: 'reader:right' };
    const items = [
      secret('openshift-config/pull-secret', logins),
      clusterVersion('4.19.0', `${registry.host}/source/os:1`),
      mirrorSet('m', `${registry.host}/source`, [`${registry.host}/${path}`], undefined, 'Tag'),
    ];
    const works = await registry.pull(`${path}/os:1`, authFile(logins));
    const seen = registry.log().length;
    expect(await verify(JSON.stringify({ kind: 'List', items }), flags)).toMatchObject({
      code: works ? 0 : 1,
      codes,
    });
    expect(registry.log().slice(seen)).not.toContain('tags/list');
  });

  test('a certificate that is not trusted gets no request, whatever the environment says', async () => {
    const seen = registry.log().length;
    const result = await verify(authFile({ [registry.host]: 'reader:right' }), ['--verify'], {
      NODE_TLS_REJECT_UNAUTHORIZED: '0',
    });
    expect(result).toMatchObject({
      code: 2,
      codes: ['registry-unreachable'],
      text: expect.stringContaining('--registry-ca'),
    });
    expect(registry.log().slice(seen)).not.toContain('/v2/');
  });

  test('HTTPS_PROXY and NO_PROXY are honoured', async () => {
    const tunnels = [];
    const proxy = createPlainServer().on('connect', ({ url }, client) => {
      tunnels.push(url);
      const upstream = connect(Number(url.split(':')[1]), '127.0.0.1', () =>
        client.write('HTTP/1.1 200 OK\r\n\r\n'),
      );
      client
        .on('error', () => {})
        .pipe(upstream.on('error', () => {}))
        .pipe(client);
    });
    const env = { HTTPS_PROXY: `http://${await listening(proxy)}` };
    const file = authFile({ [registry.host]: 'reader:right' });
    expect([(await verify(file, flags, { ...env, NO_PROXY: '127.0.0.1' })).codes, tunnels]).toEqual([[], []]);
    expect([(await verify(file, flags, env)).codes, tunnels]).toEqual([
      [],
      expect.arrayContaining([registry.host]),
    ]);
  });
});

describe('against a server that misbehaves', () => {
  let identity;
  let flags;
  beforeAll(async () => {
    identity = await loopbackIdentity();
    flags = ['--verify', '--timeout', '1s', '--registry-ca', `${folderWith({ ca: identity.cert })}/ca`];
  });
  const isUnreachable = async (host, reason) =>
    expect(await verify(authFile({ [host]: 'user:right' }), flags)).toMatchObject({
      code: 2,
      codes: ['registry-unreachable'],
      text: expect.stringContaining(reason),
    });

  test('a closed port and a silent one are unreachable, not refused', async () => {
    await isUnreachable(`127.0.0.1:${await freePort('127.0.0.1')}`, 'ECONNREFUSED');
    await isUnreachable(
      await listening(createSocketServer((socket) => socket.unref().on('error', () => {}))),
      'no answer in 1 s',
    );
    await isUnreachable(await listening(createServer(identity, () => {})), 'no answer in 1 s');
  });

  /** A registry that asks for a Bearer token, and answers everything else as it is told. */
  async function registryAnswering(status, code) {
    const scopes = [];
    const host = await listening(
      createServer(identity, ({ url, headers }, reply) => {
        if (url.startsWith('/token')) {
          scopes.push(new URL(url, 'https://token').searchParams.get('scope'));
          return reply.end('{"token":"t"}');
        }
        if (headers.authorization) return reply.writeHead(status).end(JSON.stringify({ errors: [{ code }] }));
        return reply.writeHead(401, { 'www-authenticate': `Bearer realm="https://${host}/token"` }).end();
      }),
    );
    return { host, scopes };
  }

  test("the registry's error code counts: ECR refuses with 400 DENIED", async () => {
    const login = async (...answer) =>
      verify(authFile({ [(await registryAnswering(...answer)).host]: 'a:b' }), flags);
    expect(await login(400, 'DENIED')).toMatchObject({ code: 1, codes: ['credential-refused'] });
    expect(await login(429, 'TOOMANYREQUESTS')).toMatchObject({
      code: 2,
      text: expect.stringContaining('429 TOOMANYREQUESTS'),
    });
  });

  test.each([
    [401, 'UNAUTHORIZED'],
    [404, 'NAME_UNKNOWN'],
  ])(
    'the right to push is never asked for a repository that answers %i, since Quay would create it',
    async (...answer) => {
      const { host, scopes } = await registryAnswering(...answer);
      const items = [
        secret(`${MCO}/push`, { [host]: 'a:b' }),
        machineOSConfig('worker', `${host}/new/os:1`, 'push'),
      ];
      expect(await verify(JSON.stringify({ kind: 'List', items }), flags)).toMatchObject({
        code: 2,
        codes: ['registry-unreachable'],
      });
      expect(scopes).toEqual(['repository:new/os:pull']);
    },
  );

  test('a registry that asks for no credential does not vouch for one', async () => {
    const host = await listening(createServer(identity, (_, reply) => reply.end('{}')));
    expect(await verify(authFile({ [host]: 'a:wrong' }), flags)).toMatchObject({
      code: 0,
      verified: [{ verdict: 'open' }],
    });
  });

  test('the internal registry may be out of reach', async () => {
    const env = { HTTPS_PROXY: `http://127.0.0.1:${await freePort('127.0.0.1')}` };
    expect(await verify(authFile({ [INTERNAL]: 'a:b' }), flags, env)).toMatchObject({
      code: 0,
      codes: ['registry-unreachable'],
    });
  });

  test('a credential follows no redirect, and goes to no token service without TLS', async () => {
    const reached = [];
    const record = (request, reply) => reply.end(String(reached.push(request.url)));
    const [secure, plain] = [
      await listening(createServer(identity, record)),
      await listening(createPlainServer(record)),
    ];
    const challenging = (challenge) =>
      listening(
        createServer(identity, ({ headers }, reply) =>
          (headers.authorization
            ? reply.writeHead(307, { location: `https://${secure}/v2/` })
            : reply.writeHead(401, { 'www-authenticate': challenge })
          ).end(),
        ),
      );
    await isUnreachable(await challenging('Basic realm="x"'), 'never follows a redirect');
    await isUnreachable(await challenging(`Bearer realm="http://${plain}/token"`), 'not behind TLS');
    expect(reached).toEqual([]);
  });
});
