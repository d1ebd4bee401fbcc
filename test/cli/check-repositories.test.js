/** `check` on what repositories really hold. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dump } from 'js-yaml';
import { ROOT } from '../../lab/tools.ts';
import {
  authFile,
  base64,
  globalSecret,
  KEY,
  machineOSConfig,
  MCO,
  mirrorSet,
  object,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { folderWith, pullguard } from '../support/programs.js';

const CASES = join(ROOT, 'test/fixtures/check');
const yaml = (...objects) => objects.map((each) => dump(each, { skipInvalid: true })).join('---\n');
const UNPARSEABLE = '{"auths":{"quay.io":{"auth":"oops"}}}';
const BAD = globalSecret(UNPARSEABLE);
const CONFIG = machineOSConfig('worker', 'registry.example.com/os:latest', 'push');
const SOURCE = 'openshift-config/pull-secret';

const check = (files, ...args) =>
  pullguard(['check', ...args], { cwd: typeof files === 'string' ? files : folderWith(files) });
async function report(files, ...args) {
  const { code, stdout } = await check(files, ...(args.length > 0 ? args : ['.']), '-o', 'json');
  const json = JSON.parse(stdout);
  const findings = json.results.flatMap((result) => result.findings);
  const denials = findings.filter(({ severity }) => severity === 'deny');
  return {
    code,
    ...json,
    findings,
    denied: denials.map(({ code, file, line }) => `${file}:${line} ${code}`),
  };
}

const policy = (spec, more) =>
  object('policy.open-cluster-management.io/v1', 'Policy', 'policies/a', {
    spec: {
      'policy-templates': [
        {
          objectDefinition: object('policy.open-cluster-management.io/v1', 'ConfigurationPolicy', 'a', {
            spec,
          }),
        },
      ],
      ...more,
    },
  });
const templates = (objectDefinition, complianceType = 'musthave') => [{ complianceType, objectDefinition }];
const installConfig = (pullSecret, more) => ({
  apiVersion: 'v1',
  baseDomain: 'example.com',
  pullSecret,
  ...more,
});

describe('a folder', () => {
  test('is judged although it holds a template and broken objects that no rule reads', async () => {
    const files = {
      'chart/Chart.yaml': 'apiVersion: v2\nname: teams',
      'chart/templates/app.yaml': '{{- range .Values.teams }}\nkind: AppProject\n{{- end }}',
      'local-values.yaml': yaml(object('v1', 'ConfigMap', 'values', { data: { site: { rack: 4 } } })),
      'trusted-ca.yaml': yaml(
        object('v1', 'ConfigMap', 'ca', { metadata: { annotations: { inject: true } } }),
      ),
      'pull-secret.yaml': yaml(BAD),
    };
    expect(await report(files)).toMatchObject({
      code: 1,
      denied: [expect.stringMatching(/^pull-secret.yaml:\d+ secret-unparseable/)],
      notChecked: ['chart/templates/app.yaml:1: it is a template'],
      errors: [],
    });
  });

  test('lists each file that cannot be read, and quotes none', async () => {
    const files = {
      'a.yaml': 'a: 1\nb: "hunter2',
      'b.json': Buffer.from([0, 1]),
      'c.yaml': 'kind: Secret\nmetadata:\n\tname: hunter2',
    };
    const { code, stdout } = await check(files, '.');
    expect([code, ...stdout.split('\n')]).toEqual([
      0,
      'not checked: a.yaml:2: not valid YAML or JSON: a quote is not closed',
      expect.stringContaining('not checked: b.json: it holds NUL bytes'),
      'not checked: c.yaml:3: not valid YAML or JSON: a tab is used to indent',
      '0 objects judged: 0 denied, 0 warnings, 3 not checked',
      '',
    ]);
  });

  test.each([
    ['a MachineOSConfig with a syntax error', `${yaml(CONFIG)}\tx: 1`, 'a tab is used'],
    ['the pull secret in JSON that is cut off', JSON.stringify(BAD).slice(0, -1), 'bracket'],
    ['the same, indented', JSON.stringify(BAD, null, 4).slice(0, -1), 'bracket'],
    ['the pull secret before a broken document', `${yaml(BAD)}---\na: "`, 'quote'],
    ['a pull secret that is not base64', yaml({ ...BAD, data: { [KEY]: 'hunter2!' } }), 'is not base64'],
    [
      'a host with a mistyped field',
      yaml(object('metal3.io/v1alpha1', 'BareMetalHost', 'a/b', { spec: { online: 'true' } })),
      'spec.online must be boolean',
    ],
    [
      'an annotation that oc reads as a boolean',
      yaml(CONFIG).replace('metadata:', 'metadata:\n  labels: {a: yes}'),
      'must be string',
    ],
  ])('is an error if it holds %s, and the rest is still judged', async (_, broken, cause) => {
    const { code, stdout, stderr } = await check({ 'broken.yaml': broken, 'secret.yaml': yaml(BAD) }, '.');
    expect([code, stderr]).toEqual([2, expect.stringMatching(`^pullguard: broken.yaml:\\d+: .*${cause}`)]);
    expect(stdout).toMatch(/secret.yaml:\d+: Secret .* denied[^]*1 not valid/);
  });

  test('reads a quoted scalar as oc does', async () => {
    const text = `kind: NetworkAttachmentDefinition\nspec:\n  config: '{\n    "type": "macvlan"\n  }'\n`;
    expect(await report({ 'a.yaml': text })).toMatchObject({ code: 0, notChecked: [] });
  });

  test('with two different definitions of a secret judges each, and relies on neither', async () => {
    const push = (registry) => yaml(secret(`${MCO}/push`, { [registry]: 'a:b' }));
    const files = {
      'config.yaml': yaml(CONFIG),
      'a/push.yaml': push('other.example.com'),
      'b/push.yaml': push('registry.example.com'),
    };
    expect((await check(files, '.')).stdout).toContain('defined differently in a/push.yaml and b/push.yaml');
    expect((await report(files, '.', '--exclude', 'b')).denied).toEqual([
      expect.stringContaining('push-credential-missing'),
    ]);
    expect((await report(files, 'config.yaml', 'a', 'b')).denied).toEqual([]);

    const { findings } = await report({ 'a.yaml': yaml(BAD), 'b.yaml': yaml(globalSecret()) });
    expect(findings.flatMap(({ fixes = [] }) => fixes).join()).toMatch(/^(?!.*b\.yaml).*a\.yaml/);
  });
});

describe('an auth file', () => {
  const folder = join(CASES, 'stray-auth-file');

  test('in a folder does not displace the global pull secret, and is listed', async () => {
    expect(await report(folder)).toMatchObject({
      denied: (await report(folder, 'manifests.yaml')).denied,
      code: 1,
      notChecked: [expect.stringContaining('push-secret.json: it is an auth file; name it')],
    });
  });

  test.each([[['push-secret.json', '.']], [['.', './push-secret.json']]])(
    'that is named displaces it: %j',
    async (args) => {
      expect(await report(folder, ...args)).toMatchObject({ denied: [], notChecked: [] });
    },
  );

  test("is not what an SNMP exporter's configuration is", async () => {
    const files = { 'snmp.yml': 'auths:\n  public_v2:\n    community: public\n' };
    expect(await report(files)).toMatchObject({ code: 0, results: [], notChecked: [] });
  });

  test('needs a source on plain Kubernetes, and is proposed for it', async () => {
    const files = {
      auth: UNPARSEABLE,
      none: 'openshift: false',
      some: 'openshift: false\npullSecret: {source: {namespace: a, name: b}}',
    };
    expect(await check(files, 'auth', '--values', 'none')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('pullSecret.source'),
    });
    expect((await report(files, 'auth', '--values', 'some')).results).toMatchObject([
      { object: { namespace: 'a', name: 'b' } },
    ]);
  });
});

test.each([
  [['old'], ['new/deep/b.yaml', 'new/c.yaml']],
  [
    ['deep/', '*.json'],
    ['old/a.yaml', 'new/c.yaml'],
  ],
  [['./repo/new/**'], ['old/a.yaml']],
  [['new/*.yaml', 'b.*'], ['old/a.yaml']],
  [
    ['ld', 'c'],
    ['old/a.yaml', 'new/deep/b.yaml', 'new/c.yaml'],
  ],
])('--exclude %j leaves %j', async (globs, left) => {
  const files = Object.fromEntries(
    ['old/a.yaml', 'new/deep/b.yaml', 'new/c.yaml'].map((name) => [`repo/${name}`, yaml(BAD)]),
  );
  const { results } = await report(files, 'repo', ...globs.map((glob) => `--exclude=${glob}`));
  expect(results.map(({ file }) => file)).toEqual(left.map((name) => `repo/${name}`).sort());
});

test('--exclude that leaves nothing is an error', async () => {
  expect(await check({ 'a.yaml': yaml(BAD) }, 'a.yaml', '--exclude=*.yaml')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('leaves no file'),
  });
});

describe('a pull secret is judged, at its own line', () => {
  test.each(
    Object.entries({
      'in an ACM Policy': readFileSync(join(CASES, 'wrapped-objects/policy.yaml'), 'utf8'),
      'in object-templates-raw': yaml(policy({ 'object-templates-raw': yaml(templates(BAD)) })),
      'in a Policy that leaves its type as it is': yaml(
        policy({ 'object-templates': templates({ ...BAD, type: undefined }) }),
      ),
      'in a Template': yaml(object('template.openshift.io/v1', 'Template', 'a', { objects: [BAD] })),
      'in a SyncSet': yaml(object('hive.openshift.io/v1', 'SyncSet', 'a/b', { spec: { resources: [BAD] } })),
      'in a ManifestWork': yaml(
        object('work.open-cluster-management.io/v1', 'ManifestWork', 'a/b', {
          spec: { workload: { manifests: [BAD] } },
        }),
      ),
      'in install-config.yaml': yaml(installConfig(UNPARSEABLE)),
      'with a password that looks like a template': `${yaml({ ...BAD, data: undefined })}stringData:\n  ${KEY}: '${UNPARSEABLE.replace('"oops"', '"oops","password":"{{<a>"')}'`,
    }),
  )('%s', async (_, text) => {
    const line = text.split('\n').findIndex((each) => /\.dockerconfigjson:|^pullSecret:/.test(each)) + 1;
    for (const path of ['.', 'a.yaml']) {
      expect(await report({ 'a.yaml': text }, path)).toMatchObject({
        code: 1,
        denied: [`a.yaml:${line} secret-unparseable`],
      });
    }
  });
});

test.each([
  ['a Policy', (content) => policy({ 'object-templates': templates(globalSecret(content)) })],
  ['install-config.yaml', installConfig],
])('the fix for a secret in %s names that file, and not the cluster', async (_, wrap) => {
  const [{ fixes }] = (await report({ 'a.yaml': dump(wrap(UNPARSEABLE), { skipInvalid: true }) })).findings;
  expect(fixes).toEqual([
    expect.stringMatching(/^in the auth file of secret pull-secret in a.yaml, .*: podman login/),
  ]);
});

test.each([
  ['asks for it to be absent', policy({ 'object-templates': templates(BAD, 'mustnothave') })],
  ['is disabled', policy({ 'object-templates': templates(BAD) }, { disabled: true })],
])('an object is not judged in a Policy that %s', async (_, wrapper) => {
  expect(await report({ 'a.yaml': yaml(wrapper) })).toMatchObject({ code: 0, results: [] });
});

test("install-config.yaml's mirrors are a mirror set", async () => {
  const imageDigestSources = [{ source: 'quay.io/a', mirrors: ['mirror.example.com/a'] }];
  const { stdout } = await check(
    { 'a.yaml': yaml(installConfig(authFile(SAMPLE_LOGINS), { imageDigestSources })) },
    '.',
  );
  expect(stdout).toMatch(/a.yaml:\d+: ImageDigestMirrorSet .*mirror.example.com/);
});

describe('a secret whose content the files do not show', () => {
  const withData = (ref, fields) =>
    object('v1', 'Secret', ref, { type: 'kubernetes.io/dockerconfigjson', ...fields });
  const withText = (text) => (ref) => yaml(withData(ref, { stringData: { [KEY]: text } }));
  const withRaw = (text) => (ref) => yaml(withData(ref, { data: { [KEY]: text } }));
  const unquoted = (text) => text.replace(/'(\{\{.*\}\})'/, '$1');
  const external = (ref) => {
    const [namespace, name] = ref.split('/');
    return object('external-secrets.io/v1', 'ExternalSecret', `${namespace}/other`, {
      spec: { target: { name } },
    });
  };

  test.each([
    [
      'a hub template',
      (ref) =>
        yaml(
          policy({
            'object-templates': templates(
              withData(ref, { data: { [KEY]: '{{hub fromSecret "" "a" "b" hub}}' } }),
            ),
          }),
        ),
      'is a template',
    ],
    [
      'a template in object-templates-raw',
      (ref) =>
        yaml(policy({ 'object-templates-raw': `{{ if true }}\n${yaml(templates(withData(ref)))}{{ end }}` })),
      'inside a template',
    ],
    [
      "a Template's parameter",
      (ref) =>
        yaml(object('v1', 'Template', 'a', { objects: [withData(ref, { data: { [KEY]: '${PULL}' } })] })),
      'is a template',
    ],
    [
      'a Helm template',
      (ref) => unquoted(withRaw('{{ .Values.pull | b64enc }}')(ref)),
      'its file is a template',
    ],
    ['a variable in the JSON', withText('{"auths":{"quay.io":{"auth":"$AUTH"}}}'), 'placeholder'],
    ['blanks in the JSON', withText('{"auths":{"<registry.example.com:8443>":{},...}}'), 'placeholder'],
    ['a command to run', withRaw('$(base64 <pull-secret.json)'), 'placeholder'],
    ['a word to replace', withRaw('BASE64_PULL_SECRET'), 'placeholder'],
    ["argocd-vault-plugin's path", withRaw(base64('<path:kv/data/pull#json>')), 'placeholder'],
    ['no data', (ref) => yaml(withData(ref)), 'no data'],
    ["a must-gather's redaction", withRaw(base64('2810 bytes long')), 'redacted'],
    ['SOPS', (ref) => yaml(withData(ref, { data: { [KEY]: 'ENC[AES256_GCM]' }, sops: {} })), 'SOPS'],
    [
      'a SealedSecret',
      (ref) => yaml(object('bitnami.com/v1alpha1', 'SealedSecret', ref, { spec: {} })),
      'SealedSecret',
    ],
    ['an ExternalSecret', (ref) => yaml(external(ref)), 'ExternalSecret'],
  ])(
    'is not checked, by name and with no fix, and nothing is denied for it: %s',
    async (_, fileFor, reason) => {
      const files = {
        'source.yaml': fileFor(SOURCE),
        'push.yaml': fileFor(`${MCO}/push`),
        'app.yaml': fileFor('app/regcred'),
        'config.yaml': yaml(CONFIG),
      };
      const { code, results, findings } = await report(files);
      const notChecked = {
        judged: false,
        findings: [{ code: 'not-checked', message: expect.stringContaining(reason) }],
      };
      expect(code).toBe(0);
      expect(results).toMatchObject([
        { object: { name: 'worker' }, judged: true },
        { object: { name: 'push' }, ...notChecked },
        { object: { namespace: 'openshift-config', name: 'pull-secret' }, ...notChecked },
      ]);
      expect(results[0].findings).toContainEqual(
        expect.objectContaining({ message: expect.stringMatching(`${MCO}/push.*${reason}`) }),
      );
      expect(findings.flatMap(({ fixes = [] }) => fixes)).toEqual([]);
    },
  );

  test('is not counted as judged', async () => {
    expect(await check(join(CASES, 'must-gather-redacted'), '.')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(
        /pull-secret: .*redacted\n0 objects judged: 0 denied, 0 warnings, 1 not checked\n$/,
      ),
    });
  });

  test('may be that of an install-config.yaml, or of a Kustomize patch', async () => {
    const { code, findings } = await report({
      'install-config.yaml': yaml(installConfig('')),
      'kustomization.yaml': 'patches:\n- path: patch.yaml',
      'patch.yaml': yaml({ ...CONFIG, spec: { containerFile: [] } }),
    });
    expect([code, ...findings.map(({ message }) => message)]).toEqual([
      0,
      expect.stringContaining('pullSecret is left blank'),
      expect.stringContaining('Kustomize patch'),
    ]);
  });
});

test('a templated mirror set leaves the mirrors unknown, so a pull that it might serve is not denied', async () => {
  const cluster = readFileSync(join(CASES, 'stray-auth-file/manifests.yaml'), 'utf8');
  const files = (mirror) => ({
    'a.yaml': cluster,
    'b.yaml': yaml(mirrorSet('a', 'registry.corp.example', [mirror])),
  });
  expect((await report(files('other.example.com'))).code).toBe(1);
  const { code, findings } = await report(files('${MIRROR}'));
  expect([code, findings.map(({ message }) => message).join()]).toEqual([
    0,
    expect.stringContaining('ImageDigestMirrorSet a in b.yaml'),
  ]);
});

describe('as a gate', () => {
  const cluster = readFileSync(join(CASES, 'stray-auth-file/manifests.yaml'), 'utf8');
  const platform =
    cluster.slice(0, cluster.lastIndexOf('---')) +
    '---\n' +
    yaml(object('config.openshift.io/v1', 'Infrastructure', 'cluster'));
  const newline = authFile({ ...SAMPLE_LOGINS, 'other.example.com': 'a:b\n' });

  test.each([
    ['nothing to report', {}, 0],
    ['a warning', { auth: newline }, 1],
    ['a file that is not checked', { 'b.yaml': '{{ a }}' }, 2],
    ['both', { auth: newline, 'b.yaml': '{{ a }}' }, 1],
  ])('--strict with %s exits as it should, and without it all passes', async (_, more, code) => {
    const cwd = folderWith({ 'a.yaml': platform, ...more });
    const paths = more.auth ? ['.', 'auth'] : ['.'];
    expect([await check(cwd, ...paths), await check(cwd, ...paths, '--strict')]).toMatchObject([
      { code: 0 },
      { code },
    ]);
  });

  test('-o sarif gives each finding a rule, a level and a place in the repository', async () => {
    const cwd = folderWith({
      'my files/a.yaml': yaml(BAD),
      'my files/b.yaml': '{{ a }}',
      'my files/c.yaml': yaml({ ...CONFIG, spec: 1 }),
    });
    const { code, stdout } = await check(cwd, join(cwd, 'my files'), '-o', 'sarif');
    const { version, runs } = JSON.parse(stdout);
    const [
      {
        tool: { driver },
        results,
        invocations,
      },
    ] = runs;
    const at = (uri) => [
      { physicalLocation: { artifactLocation: { uri }, region: { startLine: expect.any(Number) } } },
    ];
    expect([code, version]).toEqual([2, '2.1.0']);
    expect([results[0], results.at(-1)]).toEqual([
      {
        ruleId: 'secret-unparseable',
        level: 'error',
        message: { text: expect.stringContaining('fix: ') },
        locations: at('my%20files/a.yaml'),
      },
      {
        ruleId: 'not-checked',
        level: 'note',
        message: { text: 'it is a template' },
        locations: at('my%20files/b.yaml'),
      },
    ]);
    expect(driver.rules.map(({ id }) => id)).toEqual(
      expect.arrayContaining(results.map(({ ruleId }) => ruleId)),
    );
    expect(invocations).toMatchObject([
      {
        executionSuccessful: false,
        toolExecutionNotifications: [{ level: 'error', locations: at('my%20files/c.yaml') }],
      },
    ]);
  });
});

test('a List of 8 MiB is judged within a heap of 256 MiB', async () => {
  const item = dump([workload('Deployment', 'team/app')], { skipInvalid: true });
  const items = item.repeat((8 * 1024 * 1024) / item.length) + dump([BAD], { skipInvalid: true });
  const cwd = folderWith({ 'a.yaml': `apiVersion: v1\nkind: List\nitems:\n${items}` });
  expect(
    await pullguard(['check', '.'], { cwd, env: { NODE_OPTIONS: '--max-old-space-size=256' } }),
  ).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('1 denied'),
  });
});
