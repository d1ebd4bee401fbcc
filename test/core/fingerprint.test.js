import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { changedParts, fingerprintOf } from '../../src/features/machine-pools/core/fingerprint.ts';
import { planRoll } from '../../src/features/machine-pools/core/roll-plan.ts';
import { NotUnderstood } from '../../src/features/machine-pools/core/unpack.ts';
import { digesterFor } from '../../src/core/digest.ts';
import { awsMachinePool, base64, cloudConfig, machinePool } from '../support/fixtures.js';
import { anyJson, forAll } from '../support/seeded.js';

const digest = digesterFor(Buffer.from('a fixed key'));
const print = (data) => fingerprintOf(Buffer.from(data), digest);
const TOKEN = 'abcdef.0123456789abcdef';
const token = fc.stringMatching(/^[a-z0-9]{6}\.[a-z0-9]{16}$/);
const text = fc.oneof(
  token,
  token.map((each) => `token: ${each}`),
  fc.stringMatching(/^[!-~é][ -~é]{0,20}[!-~]$/),
);
const different = (arbitrary) => fc.tuple(arbitrary, arbitrary).filter(([a, b]) => a !== b);

const joinConfig = (joinToken, endpoint = 'api.example.com') =>
  `kind: JoinConfiguration\ndiscovery:\n  bootstrapToken:\n    apiServerEndpoint: ${endpoint}\n    token: ${joinToken}\n`;
const ENCODINGS = {
  'percent-encoded': (content) => ({ source: `data:,${encodeURIComponent(content)}` }),
  base64: (content) => ({ source: `data:text/plain;charset=utf-8;base64,${base64(content)}` }),
  gzipped: (content) => ({
    compression: 'gzip',
    source: `data:;base64,${gzipSync(content).toString('base64')}`,
    verification: { hash: `sha512-${createHash('sha512').update(content).digest('hex')}` },
  }),
};
const ignition = (version, encode) => (joinToken, content, endpoint) =>
  JSON.stringify({
    ignition: { version },
    storage: {
      files: [
        { path: '/etc/kubeadm.yml', mode: 416, contents: encode(joinConfig(joinToken, endpoint)) },
        { path: '/etc/mine', contents: encode(content) },
      ],
    },
    systemd: { units: [{ name: 'kubeadm.service', enabled: true }] },
  });
const mime = (boundary, ...parts) =>
  `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="${boundary}"\n\n${parts.map((part) => `--${boundary}\nContent-Type: text/plain\n\n${part}\n`).join('')}--${boundary}--\n`;

const WITH_TOKEN = {
  'cloud-config': cloudConfig,
  'cloud-config with CRLF': (...args) => cloudConfig(...args).replaceAll('\n', '\r\n'),
  'gzipped cloud-config': (...args) => gzipSync(cloudConfig(...args)),
  'cloud-config with a packed join file': (joinToken, content) =>
    `#cloud-config\nwrite_files:\n- path: /run/kubeadm/kubeadm-join-config.yaml\n  encoding: gzip+base64\n  content: ${gzipSync(joinConfig(joinToken)).toString('base64')}\nbootcmd: [${JSON.stringify(content)}]\n`,
  'cloud-config inside MIME': (joinToken, content) => mime(joinToken, cloudConfig(joinToken, content)),
  ...Object.fromEntries(
    ['2.3.0', '3.4.0'].flatMap((version) =>
      Object.entries(ENCODINGS).map(([name, encode]) => [
        `Ignition ${version}, ${name}`,
        ignition(version, encode),
      ]),
    ),
  ),
};
const WITHOUT_TOKEN = {
  "EKS's MIME": (_, content) =>
    mime('//', `apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n# ${content}`),
  'a script': (_, content) => `#!/bin/bash\n/etc/eks/bootstrap.sh ${content}\n`,
  "k3s's gzip": (_, content) =>
    gzipSync(
      `#cloud-config\nwrite_files:\n- path: /etc/rancher/k3s/config.yaml\n  content: |\n    ${content}\n`,
    ),
};

describe.each(Object.entries({ ...WITH_TOKEN, ...WITHOUT_TOKEN }))('%s', (_, make) => {
  test('no join token changes the fingerprint', () =>
    forAll(
      [token, token, text],
      (a, b, content) => {
        expect(print(make(a, content)).value).toMatch(/^\w{6}\.\w{20}$/);
        expect(print(make(a, content))).toEqual(print(make(b, content)));
      },
      40,
    ));

  test('any other content does, a token-shaped one included', () =>
    forAll(
      [token, different(text)],
      (joinToken, [a, b]) => {
        expect(print(make(joinToken, a)).value).not.toBe(print(make(joinToken, b)).value);
      },
      40,
    ));
});

test.each([
  ['cloud-config', cloudConfig(TOKEN, 'a = 1')],
  ['Ignition', ignition('3.4.0', ENCODINGS['percent-encoded'])(TOKEN, 'a')],
])('changing any one letter or digit of %s outside the token is noticed', (_, data) => {
  const start = data.indexOf(TOKEN);
  const { value } = print(data);
  const unnoticed = [...data.matchAll(/[a-z0-9]/g)]
    .filter(({ index }) => index < start || index >= start + TOKEN.length)
    .filter(
      ({ index }) =>
        print(data.slice(0, index) + (data[index] === 'q' ? 'z' : 'q') + data.slice(index + 1)).value ===
        value,
    );
  expect(unnoticed.map(({ index }) => data.slice(index, index + 20))).toEqual([]);
});

test("the join token in a user's file, even in a JoinConfiguration of their own, is a real change", () => {
  const [a, b] = [TOKEN, 'zzzzzz.0123456789abcdef'].map((each) =>
    print(ignition('3.4.0', ENCODINGS.base64)(each, joinConfig(each))),
  );
  expect(changedParts(a, b)).toEqual(['/etc/mine']);
});

test('what changed is named', () => {
  const make = ignition('2.3.0', ENCODINGS.gzipped);
  expect(changedParts(print(make(TOKEN, 'a')), print(make(TOKEN, 'a', 'moved.example.com')))).toEqual([
    '/etc/kubeadm.yml',
  ]);
  expect(changedParts(print(make(TOKEN, 'a')), print(make(TOKEN, 'a').replace('true', 'false')))).toEqual([
    'systemd.units',
  ]);
  expect(
    changedParts(
      print(cloudConfig(TOKEN, 'a')),
      print(cloudConfig(TOKEN, 'a').replace('\n\n', '\n# note\n')),
    ),
  ).toEqual(['order, headers or comments']);
});

test.each([
  ['broken YAML', '#cloud-config\na: [', 'not valid YAML'],
  ['a broken join file', cloudConfig('[', 'a'), 'kubeadm configuration is not valid YAML'],
  ['Ignition 4', '{"ignition":{"version":"4.0.0"}}', 'not an Ignition 2 or 3'],
  ['cut-off gzip', gzipSync(cloudConfig(TOKEN, 'a')).subarray(0, 50), 'damaged'],
  ['a gzip bomb', gzipSync(Buffer.alloc(100_000_000)), 'more than 4 MiB'],
  [
    'a bomb in the join file',
    ignition('3.4.0', ENCODINGS.gzipped)('x'.repeat(5_000_000), 'a'),
    'more than 4 MiB',
  ],
  [
    'deep nesting',
    `{"ignition":{"version":"3.0.0"},"a":${'['.repeat(200_000)}${']'.repeat(200_000)}}`,
    'nested too deeply',
  ],
])('%s is not understood', (_, data, reason) => {
  expect(print(data)).toBeInstanceOf(NotUnderstood);
  expect(print(data).message).toContain(reason);
});

test('any data gives a fingerprint or a reason', () =>
  forAll(
    [
      fc.constantFrom(
        '',
        '#cloud-config\n',
        '#cloud-config\nwrite_files:\n- ',
        'Content-Type: x; boundary=a\n\n--a\n',
        '{"ignition":{"version":"3.0.0"},"storage":',
      ),
      fc.oneof(anyJson, fc.string()),
    ],
    (start, rest) => {
      const result = print(`${start}${rest}${start.startsWith('{') ? '}' : ''}`);
      expect(typeof (result.value ?? result.message)).toBe('string');
    },
    1000,
  ));

// Stored fingerprints outlive releases. If one of these changes, an upgrade would roll every pool.
test('fingerprints are the ones that are stored', () => {
  const values = Object.values({ ...WITH_TOKEN, ...WITHOUT_TOKEN })
    .filter((make) => !/gzip/.test(make(TOKEN, 'a')))
    .map((make) => print(make(TOKEN, 'a')).value);
  expect(values).toMatchInlineSnapshot(`
   [
     "5cdb06.f255dbd3070d5de9c7ce",
     "5cdb06.e9b9840ab9556b621b71",
     "5cdb06.f255dbd3070d5de9c7ce",
     "5cdb06.f4bd4a3f0de9ae5558f8",
     "5cdb06.d43e60f8945b7271e5d3",
     "5cdb06.87620fc02daa36325b98",
     "5cdb06.31b1d5b2d27bd335869b",
     "5cdb06.6bd63396ea7c9283e46f",
     "5cdb06.90731e83ba7525e5db80",
     "5cdb06.2eaabf8c5a4b78b62485",
     "5cdb06.3bfc29f129ea6f03ada4",
   ]
  `);
});

test('a replica that dies between the tag and its record causes no second roll', () => {
  const [old, changed] = ['a', 'b'].map((content) => print(cloudConfig(TOKEN, content)));
  const pool = machinePool('capi/pool');
  const awsPool = awsMachinePool('capi/pool');
  const step = (fingerprint, now) => {
    const planned = planRoll({ pool, awsPool, fingerprint, settleMs: 10, now });
    if (planned.record) {
      pool.metadata.annotations['pullguard.dev/bootstrap-state'] = JSON.stringify(planned.record);
    }
    if (planned.tag) awsPool.spec.additionalTags = { 'pullguard.dev/bootstrap-revision': planned.tag };
    return planned;
  };
  expect(
    [
      step(old, 0),
      step(changed, 1),
      step(changed, 5),
      step(changed, 11),
      step(changed, 99),
      step(changed, 100),
    ].map(({ tag }) => Boolean(tag)),
  ).toEqual([false, false, false, true, false, false]);
});
