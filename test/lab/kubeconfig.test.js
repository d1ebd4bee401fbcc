import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { dump } from 'js-yaml';
import { freePort } from '../../lab/processes.ts';
import { BUNDLE } from '../../lab/replica.ts';
import { tool } from '../../lab/tools.ts';
import { Connection } from '../../src/kubernetes/connection.ts';
import { proxyOptions } from '../../src/kubernetes/proxy.ts';
import { base64, jwt, namespace } from '../support/fixtures.js';
import { companyCertificates, Gateway, proxiesTo } from '../support/gateway.js';
import { eventually, useLab } from '../support/lab.js';
import { folderWith, pullguard, run } from '../support/programs.js';

const company = companyCertificates('first');
const gateway = new Gateway();
let token, proxies;
const cluster = useLab({
  values: null,
  async prepare({ lab }) {
    ({ token } = JSON.parse(readFileSync(lab.plane.kubeconfig)).users[0].user);
    await gateway.start(lab.plane, token, company);
    proxies = await proxiesTo(gateway.address);
  },
});

const NO_CA = { 'certificate-authority-data': undefined };
const trusting = ({ cert }) => ({ 'certificate-authority-data': base64(cert) });
const config = (user = { token }, server = {}, more = {}) =>
  dump({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      {
        name: 'lab',
        cluster: { server: `https://${gateway.address}`, ...trusting(company.root), ...server },
      },
    ],
    users: [{ name: 'lab', user }],
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    'current-context': 'lab',
    ...more,
  });

const API_VERSION = 'client.authentication.k8s.io/v1';
const exec = (more) => ({
  exec: { apiVersion: API_VERSION, command: './login', interactiveMode: 'IfAvailable', ...more },
});
const plugin = (status, first = '') =>
  `#!/bin/sh\n${first}\ncat <<END\n${JSON.stringify({ apiVersion: API_VERSION, kind: 'ExecCredential', status })}\nEND\n`;

/** The files go into ~/.kube, and the command runs elsewhere. */
function home(files, env = {}) {
  const folder = folderWith(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`.kube/${name}`, text])),
  );
  const PATH = `${dirname(tool('kubectl'))}:${process.env.PATH}`;
  return { cwd: folder, env: { HOME: folder, KUBECONFIG: '', PATH, ...env } };
}
async function tenantToken() {
  await cluster.admin.apply({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'tenant' } });
  const path = '/api/v1/namespaces/default/serviceaccounts/tenant/token';
  return (await cluster.admin.send('POST', path, { spec: {} })).body.status.token;
}

const status = (options, ...args) => pullguard(['status', '-o', 'json', ...args], options);
const CONNECTED = { stdout: expect.stringContaining('"notChecked": []') };
const TWO_FILES = { KUBECONFIG: '.kube/a:.kube/b' };
// Only a proxy can take this name anywhere.
const BY_NAME = { server: 'https://api.invalid' };

test.each(
  Object.entries({
    'a name that two files repeat': () => [{ a: config(), b: config({ token: 'wrong' }) }, TWO_FILES],
    'a missing file and an empty entry in the list': () => [
      { b: config() },
      { KUBECONFIG: '.kube/a::.kube/b' },
    ],
    'an empty file in the list': () => [{ a: '', b: config() }, TWO_FILES],
    'the current context in a later file': () => [
      { a: config(undefined, {}, { 'current-context': '' }), b: 'current-context: lab' },
      TWO_FILES,
    ],
    'the user in another file': () => [
      { a: config({}, {}, { users: null }), b: config(undefined, {}, { clusters: [] }) },
      TWO_FILES,
    ],
    'UTF-16 and a repeated key': () => [
      { config: Buffer.from(`\ufeffcurrent-context: other\n${config()}`, 'utf16le') },
    ],
    'a tokenFile that ends in a newline': () => [
      { config: config({ tokenFile: 'token' }), token: `${token}\n` },
    ],
    'a tokenFile beside an old token': () => [
      { config: config({ token: 'old', tokenFile: 'token' }), token },
    ],
    'certificates in files': () => [
      {
        config: config(
          { 'client-certificate': 'crt', 'client-key': 'key' },
          { ...NO_CA, 'certificate-authority': 'ca' },
        ),
        crt: company.client.cert,
        key: company.client.key,
        ca: company.root.cert,
      },
    ],
    'an intermediate CA': () => [{ config: config(undefined, trusting(company.intermediate)) }],
    "the server's own certificate as the CA": () => [{ config: config(undefined, trusting(company.server)) }],
    "a CA in the machine's trust store": () => [
      { config: config(undefined, NO_CA), ca: company.root.cert },
      { SSL_CERT_FILE: '.kube/ca' },
    ],
    'no verification': () => [{ config: config(undefined, { ...NO_CA, 'insecure-skip-tls-verify': true }) }],
    'a server without a scheme': () => [{ config: config(undefined, { server: gateway.plainAddress }) }],
    'a server with a path': () => [
      { config: config(undefined, { server: `https://${gateway.address}/clusters/lab/` }) },
    ],
    'a TLS server name': () => [
      {
        config: config(undefined, {
          server: `https://${gateway.address.replace('127.0.0.1', 'localhost')}`,
          'tls-server-name': 'api.invalid',
        }),
      },
    ],
    'an HTTP proxy': () => [
      { config: config(undefined, { ...BY_NAME, 'proxy-url': `http://${proxies.http}` }) },
    ],
    'a SOCKS proxy': () => [
      { config: config(undefined, { ...BY_NAME, 'proxy-url': `socks5://${proxies.socks}` }) },
    ],
    'HTTPS_PROXY without a scheme': () => [
      { config: config(undefined, BY_NAME) },
      { HTTPS_PROXY: proxies.http },
    ],
    'a user and a group to impersonate': () => [
      {
        config: config({
          token,
          as: 'zoë',
          'as-groups': ['a', 'system:masters'],
          'as-user-extra': { 'a/b': ['c'] },
        }),
      },
    ],
    'a plug-in beside the file, with arguments and variables': () => [
      {
        config: config(exec({ args: [token.slice(0, 9)], env: [{ name: 'REST', value: token.slice(9) }] })),
        login: plugin({ token: '$1$REST' }),
      },
    ],
    'a plug-in that reads KUBERNETES_EXEC_INFO': () => [
      {
        config: config(exec({ provideClusterInfo: true }), {
          extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'lab' } }],
        }),
        login: plugin(
          { token },
          ['"interactive":false', API_VERSION, gateway.address, '"config":{"audience":"lab"}']
            .map((part) => `echo "$KUBERNETES_EXEC_INFO" | grep -qF '${part}' || exit 1`)
            .join('\n'),
        ),
      },
    ],
    'a plug-in that gives a certificate': () => [
      {
        config: config(exec()),
        login: plugin({ clientCertificateData: company.client.cert, clientKeyData: company.client.key }),
      },
    ],
    'a token beside a plug-in that is not there': () => [{ config: config({ token, ...exec() }) }],
  }),
)('we connect, as kubectl does, with %s', async (_, arrange) => {
  const options = home(...arrange());
  expect(await run(tool('kubectl'), ['get', '--raw=/api/v1/namespaces/default'], options)).toMatchObject({
    code: 0,
  });
  expect(await status(options)).toMatchObject(CONNECTED);
});

test('over plain HTTP, as to `kubectl proxy`, the token is not sent', async () => {
  const options = home({ config: config(undefined, { ...NO_CA, server: `http://${gateway.plainAddress}` }) });
  expect(await status(options)).toMatchObject(CONNECTED);
  expect(gateway.unencrypted).toEqual([]);
});

test('kubectl renews an OpenID Connect token for us', async () => {
  const provider = {
    'idp-issuer-url': gateway.issuerOf(await tenantToken()),
    'idp-certificate-authority-data': base64(company.root.cert),
    'client-id': 'kubectl',
    'refresh-token': 'refresh',
    'id-token': jwt(-60),
  };
  const options = home({ config: config({ 'auth-provider': { name: 'oidc', config: provider } }) });
  // Logged in, but as someone with no rights.
  expect(await status(options)).toMatchObject({ stdout: expect.stringContaining('403 Forbidden') });
});

test.each([
  [
    'another CA',
    () => ({ config: config(undefined, trusting({ cert: cluster.lab.plane.identity.cert })) }),
    'CERT',
  ],
  [
    'another name',
    () => ({ config: config(undefined, { 'tls-server-name': 'other.example.com' }) }),
    'ALTNAME',
  ],
  ['no token file', () => ({ config: config({ tokenFile: 'token' }) }), '.kube/token: no such file'],
  [
    'a mistyped field',
    () => ({ config: config({ token, 'client-key': ['hunter2'] }) }),
    'client-key must be a string',
  ],
  [
    'a key in place of its path',
    () => ({ config: config(undefined, { ...NO_CA, 'certificate-authority': '-----BEGIN\nhunter2\n' }) }),
    'a path in the kubeconfig: no such file',
  ],
  ['broken YAML', () => ({ config: 'users:\n- user: {token: hunter2' }), 'not valid YAML'],
  [
    'no CA file',
    () => ({ config: config(undefined, { ...NO_CA, 'certificate-authority': 'ca' }) }),
    '.kube/ca: no such file',
  ],
  [
    'no plug-in',
    () => ({ config: config(exec({ installHint: 'Ask IT.' })) }),
    'cannot be run (ENOENT): Ask IT.',
  ],
  [
    'a failing plug-in',
    () => ({ config: config(exec()), login: '#!/bin/sh\necho Expired >&2; exit 1' }),
    'Expired',
  ],
  [
    'a confused plug-in',
    () => ({ config: config(exec()), login: '#!/bin/sh\necho hunter2' }),
    'printed no credential',
  ],
  ['no terminal', () => ({ config: config(exec({ interactiveMode: 'Always' })) }), 'needs a terminal'],
])('we refuse, as kubectl does, a kubeconfig with %s', async (_, files, reason) => {
  const options = home(files());
  expect(await run(tool('kubectl'), ['get', '--raw=/version'], options)).toMatchObject({ code: 1 });
  const { code, stderr } = await status(options);
  expect([code, stderr]).toEqual([2, expect.stringContaining(reason)]);
  expect(stderr).not.toContain('hunter2');
});

test('a plug-in asks its question once, on the terminal, and may wait for the answer longer than a request', async () => {
  const options = home(
    {
      config: config(exec()),
      login: plugin({ token: '$answer' }, 'printf "Token: " >&2; read answer; sleep 5'),
    },
    { SHELL: '/bin/sh', NODE: process.execPath, BUNDLE },
  );
  const command = ['--quiet', '--command', '"$NODE" "$BUNDLE" status -o json', '/dev/null'];
  const terminal = await run('script', command, { ...options, input: `${token}\n` });
  expect(terminal).toMatchObject(CONNECTED);
  expect(terminal.stdout.match(/Token: /g)).toHaveLength(1);
});

test('--as and --as-group decide what may be read', async () => {
  const options = home({ config: config() });
  expect(await status(options, '--as', 'someone')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('403'),
  });
  expect(await status(options, '--as=someone', '--as-group=system:masters', '--as-group=b')).toMatchObject(
    CONNECTED,
  );
  expect(await status(options, '--as-group=b')).toMatchObject({
    code: 2,
    stderr: 'pullguard: --as-group needs --as\n',
  });
});

test('a user who may not impersonate is told so', async () => {
  expect(await status(home({ config: config({ token: await tenantToken() }) }), '--as=admin')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('you may not impersonate'),
  });
});

test("a command waits out a 429, and the server's connection leaves that to its caller", async () => {
  const options = home({ config: config() });
  gateway.throttled = 2;
  expect(await status(options)).toMatchObject(CONNECTED);

  const connection = await Connection.open({ kubeconfig: join(options.cwd, '.kube/config') });
  gateway.throttled = 1;
  await expect(connection.text({ method: 'GET', path: '/version', timeoutMs: 5000 })).rejects.toMatchObject({
    status: 429,
    retryAfterMs: 1000,
  });
});

test("an exception in a stream's consumer is not blamed on the API server", async () => {
  const connection = await Connection.open({ kubeconfig: cluster.lab.plane.kubeconfig });
  const ours = new TypeError('a fault of ours');
  const streaming = connection.stream(
    { method: 'GET', path: '/version', timeoutMs: 5000 },
    async (chunks) => {
      for await (const chunk of chunks) if (chunk) throw ours;
    },
  );
  await expect(streaming).rejects.toBe(ours);
});

test('a plug-in is run again only when its credential has expired or is refused', async () => {
  const runsWith = async (status) => {
    const { cwd } = home({ config: config(exec()), login: plugin(status, 'echo >> "$0.runs"') });
    const connection = await Connection.open({ kubeconfig: join(cwd, '.kube/config') });
    for (let count = 0; count < 3; count++) {
      await connection.text({ method: 'GET', path: '/api', timeoutMs: 5000 }).catch(() => undefined);
    }
    return readFileSync(join(cwd, '.kube/login.runs')).length;
  };
  expect(await runsWith({ token })).toBe(1);
  expect(await runsWith({ token, expirationTimestamp: '2020-01-01T00:00:00Z' })).toBeGreaterThan(3);
  expect(await runsWith({ token: 'wrong' })).toBe(3);
});

test('a running command stays with its cluster when the current context changes', async () => {
  const kubeconfig = join(home({ config: config({ token: 'old' }) }).cwd, '.kube/config');
  const connection = await Connection.open({ kubeconfig });
  const ask = () => connection.text({ method: 'GET', path: '/api', timeoutMs: 5000 });
  await expect(ask()).rejects.toMatchObject({ status: 401 });
  writeFileSync(kubeconfig, config(undefined, {}, { 'current-context': 'other' }));
  expect(await ask()).toContain('APIVersions');
});

test("the server trusts an intermediate CA, and reads the CA's file again when it is replaced", async () => {
  await cluster.admin.apply(namespace('pullguard'));
  const options = home({
    config: config({ tokenFile: 'token' }, { ...NO_CA, 'certificate-authority': 'ca.crt' }),
    'ca.crt': company.intermediate.cert,
    token,
  });
  const ports = ['--port=0', `--metrics-port=${await freePort('127.0.0.1')}`];
  const server = spawn(process.execPath, [BUNDLE, 'serve', ...ports], { ...options, stdio: 'ignore' });
  const followsARotation = async () => {
    await cluster.rotate();
    await eventually(async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source()), 30_000);
  };
  try {
    await followsARotation();
    const next = companyCertificates('second');
    writeFileSync(join(options.cwd, '.kube/ca.crt'), next.intermediate.cert);
    gateway.serve(next);
    await followsARotation();
  } finally {
    server.kill('SIGTERM');
    await once(server, 'exit');
    gateway.serve(company);
  }
});

test.each([
  ['https://192.0.2.7:6443', { HTTPS_PROXY: 'http://proxy' }, 'http://proxy'],
  ['https://192.0.2.7:6443', { https_proxy: 'socks5h://proxy' }, 'socks5://proxy'],
  ['https://192.0.2.7:6443', { HTTP_PROXY: 'http://proxy' }, ''],
  ['https://192.0.2.7:6443', { HTTPS_PROXY: 'http://proxy', NO_PROXY: '.svc, 192.0.2.0/24' }, ''],
  [
    'https://192.0.2.7:6443',
    { HTTPS_PROXY: 'http://proxy', NO_PROXY: '192.0.2.0/30,::/0,192.0.2.0/99' },
    'http://proxy',
  ],
  ['https://[2001:db8::1]', { HTTPS_PROXY: 'http://proxy', no_proxy: '2001:db8::/32' }, ''],
  ['https://127.1.2.3', { HTTPS_PROXY: 'http://proxy' }, ''],
  ['https://localhost', { HTTPS_PROXY: 'http://proxy' }, ''],
])('the proxy for %s with %j is %j', (server, env, proxy) => {
  expect(proxyOptions(new URL(server), undefined, env).httpsProxy).toBe(proxy);
});
