import { readFileSync } from 'node:fs';
import { dump } from 'js-yaml';
import {
  authFile,
  globalSecret,
  machineOSConfig,
  MCO,
  object,
  SAMPLE_LOGINS,
  secret,
} from '../support/fixtures.js';
import { folderWith, pullguard } from '../support/programs.js';

const CONFIG = machineOSConfig('worker', 'registry.example.com/os:latest', 'push');
const yaml = (...objects) => objects.map((each) => dump(each, { skipInvalid: true })).join('---\n');
const push = (registry) => `apiVersion: v1
kind: Secret
metadata:
  name: push
  namespace: ${MCO}
  annotations:
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: |
    ${authFile({ [registry]: 'user:hunter2' })}
`;
const DENIED = `${push('other.example.com')}---\n${yaml(CONFIG)}`;
const check = (files, ...args) =>
  pullguard(['check', ...(args.length > 0 ? args : ['.'])], { cwd: folderWith(files), env: { CI: 'true' } });
const codes = ({ stdout }) =>
  JSON.parse(stdout).results.flatMap(({ findings }) =>
    findings.filter(({ severity }) => severity === 'deny').map(({ code }) => code),
  );

test('a denial gives file and line, exits 1, and has no colour in a pipe', async () => {
  const { code, stdout } = await check({ 'deep/all.yaml': DENIED });
  const line = DENIED.split('\n').findIndex((each) => each.includes('renderedImagePushSecret')) + 1;
  expect(code).toBe(1);
  expect(stdout).toContain(`deep/all.yaml:${line}: MachineOSConfig worker: denied [push-credential-missing]`);
  expect(stdout).not.toContain('\x1b');
});

describe('among objects that no rule reads', () => {
  const other = (index) => object('v1', index % 2 ? 'ConfigMap' : 'Service', `team/other-${index}`);
  const others = [other(0), other(1)];
  const wrong = secret(`${MCO}/push`, { 'other.example.com': 'user:hunter2' });
  const list = (...items) => ({ apiVersion: 'v1', kind: 'List', items });
  const mixed = [...others, wrong, ...others, CONFIG, ...others];

  test.each([
    ['documents', yaml(...mixed)],
    ['a List', dump(list(...mixed), { skipInvalid: true, noRefs: true })],
    ['a List with aliases', yaml(list(...mixed))],
    ['JSON', JSON.stringify(list(...others, list(...mixed)), null, 2)],
    [
      'a merge from one of them',
      `kind: List\nitems:\n- &base {apiVersion: v1, kind: Service, metadata: {name: a}}\n- {<<: *base}\n---\n${DENIED}`,
    ],
  ])('a denial keeps its line in %s', async (_, text) => {
    const line = text.split('\n').findIndex((each) => each.includes('renderedImagePushSecret')) + 1;
    expect((await check({ 'all.yaml': text })).stdout).toContain(
      `all.yaml:${line}: MachineOSConfig worker: denied [push-credential-missing]`,
    );
  });

  test('a file of nothing else is not called empty', async () => {
    expect(await check({ 'all.yaml': yaml(...others) }, 'all.yaml')).toMatchObject({ code: 0 });
  });

  test('they take no memory', async () => {
    const text = Array.from({ length: 100_000 }, (_, index) => `${JSON.stringify(other(index))}\n`).join('');
    const env = { NODE_OPTIONS: '--max-old-space-size=80' };
    expect(await pullguard(['check', '-'], { input: text, env })).toMatchObject({ code: 0 });
  });
});

test('a secret that is kept out of git, or encrypted, is not checked, and exits 0', async () => {
  const sops = `apiVersion: v1\nkind: Secret\nmetadata: {name: push, namespace: ${MCO}}\ndata: {.dockerconfigjson: "ENC[AES256_GCM]"}\nsops: {}\n`;
  const { code, stdout } = await check({
    'config.yaml': yaml(CONFIG),
    'secret.yaml': sops,
    'values.yaml': 'replicas: 3',
  });
  expect([code, stdout]).toEqual([
    0,
    expect.stringContaining(`[not-checked] spec.renderedImagePushSecret: secret ${MCO}/push`),
  ]);
});

test('a pull secret that names no namespace is not passed over in silence', async () => {
  const files = { 'a.yaml': yaml({ ...globalSecret('{}'), metadata: { name: 'pull-secret' } }) };
  expect(await check(files)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('[not-checked] this Secret: it names no namespace; pass --namespace'),
  });
  expect((await check(files, '.', '-n', 'openshift-config')).code).toBe(1);
});

const list = {
  apiVersion: 'v1',
  kind: 'List',
  items: [secret(`${MCO}/push`, { 'other.example.com': 'a:b' }), CONFIG],
};
test.each([
  ['a byte-order mark', `\ufeff${DENIED}`],
  ['CRLF', DENIED.replaceAll('\n', '\r\n')],
  ['UTF-16, as PowerShell writes', Buffer.from(`\ufeff${DENIED}`, 'utf16le')],
  ['empty documents and comments', `# a\n---\n---\n# b\n${DENIED}---\n...\n`],
  ['a List', yaml(list)],
  ['a list of any other kind', yaml({ ...list, kind: 'list' })],
  ['CR alone', DENIED.replaceAll('\n', '\r')],
  ['JSON indented with tabs', JSON.stringify(list, null, '\t')],
  ['one JSON object after another', list.items.map((item) => JSON.stringify(item, null, 2)).join('\n')],
])('a file with %s gives the same result', async (_, content) => {
  expect(codes(await check({ 'a.yaml': content }, 'a.yaml', '-o', 'json'))).toEqual([
    'push-credential-missing',
  ]);
});

test('standard input is read for -', async () => {
  expect(codes(await pullguard(['check', '-', '-o', 'json'], { input: DENIED }))).toEqual([
    'push-credential-missing',
  ]);
});

test('a bare auth file is the proposed pull secret, for itself and for what relies on it', async () => {
  expect(codes(await check({ a: '{"auths":{"quay.io":{"auth":"a:b"}}}' }, 'a', '-o', 'json'))).toEqual([
    'secret-unparseable',
  ]);
  const cluster = yaml(CONFIG, {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'machine-os-puller', namespace: MCO },
  });
  const files = {
    'auth.json': `\ufeff${authFile(SAMPLE_LOGINS)}\r\n`,
    'push.yaml': push('registry.example.com'),
    'cluster.yaml': cluster,
  };
  expect(codes(await check(files, 'auth.json', '.', '-o', 'json'))).toEqual(['node-credential-missing']);
});

test('--values sets the modes and anonymous registries, and --namespace the default namespace', async () => {
  const files = {
    'a.yaml': DENIED.replace(`  namespace: ${MCO}\n`, ''),
    warn: 'machineOSConfig: {mode: warn}',
    open: 'anonymousRegistries: [registry.example.com]',
  };
  const exits = [[], ['-n', MCO], ['-n', MCO, '--values', 'warn'], ['-n', MCO, '--values', 'open']].map(
    (args) => check(files, 'a.yaml', ...args),
  );
  expect((await Promise.all(exits)).map(({ code }) => code)).toEqual([0, 1, 0, 0]);
});

test.each([
  ['a: "hunter2\nb: 1', 'a.yaml:2: not valid YAML or JSON: a quote'],
  ['kind: A\nb:\n\tc: hunter2', 'a tab is used to indent'],
  ['kind: A\nb: *hunter2', 'an alias has no anchor'],
  ['{"auths":{"quay.io":{"auth":"hunter2"', 'not valid YAML or JSON'],
  ['hunter2', 'neither a manifest'],
  ['# hunter2\n---\n', 'it is empty'],
  [push('a').replace('kind: Secret', 'kind: secret'), 'the kind is spelt Secret'],
  [
    yaml({ ...globalSecret(), data: { '.dockerconfigjson': 'hunter2!' } }),
    'data..dockerconfigjson is not base64',
  ],
  [
    yaml({ ...CONFIG, spec: { renderedImagePushSecret: 'hunter2' } }),
    'spec.renderedImagePushSecret must be object',
  ],
  [Buffer.from('kind: hunter2', 'utf16le'), 'NUL bytes'],
  ['['.repeat(1_000_000), 'nested deeper than'],
  [
    `a: &a [x,x,x,x,x,x,x,x,x]\n${[...'bcdefghi'].map((name, index) => `${name}: &${name} [${Array(9).fill(`*${'abcdefgh'[index]}`)}]`).join('\n')}`,
    'expands too far',
  ],
])('a broken file exits 2 with its cause, and quotes nothing: %#', async (content, cause) => {
  const { code, stdout, stderr } = await check({ 'a.yaml': content }, 'a.yaml');
  expect([code, stderr]).toEqual([2, expect.stringContaining(cause)]);
  expect(stdout + stderr).not.toContain('hunter2');
});

test.each([
  [['check', 'absent.yaml'], 'absent.yaml: no such file'],
  [['check', '.'], 'holds no .yaml'],
  [['check'], 'missing required argument'],
  [['check', '-', '--values', 'typo'], 'pullSecrets is not a known key'],
  [['check', '-', '--values', 'mode'], 'pullSecret.mode must be one of enforce, warn, off'],
  [['status', '--kubeconfig', 'broken'], 'the kubeconfig broken:1: not valid YAML'],
  [['status', '-o', 'xml'], 'text, json'],
  [['nonsense'], 'unknown command'],
])('%j could not run', async (args, reason) => {
  const cwd = folderWith({
    typo: 'pullSecrets: {}',
    mode: 'pullSecret: {mode: block}',
    broken: 'token: "hunter2',
  });
  const { code, stderr } = await pullguard(args, { cwd, input: DENIED });
  expect([code, stderr]).toEqual([2, expect.stringContaining(reason)]);
  expect(stderr).not.toContain('hunter2');
});

test.each(['check', 'status', 'audit', 'serve'])('%s --help has examples', async (command) => {
  expect(await pullguard([command, '--help'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`Examples:\n  pullguard ${command}`),
  });
});

test("--version prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url)));
  expect(await pullguard(['--version'])).toMatchObject({ code: 0, stdout: `${version}\n` });
});
