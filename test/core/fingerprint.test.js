import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { changedParts, fingerprintOf } from '../../src/features/machine-pools/core/fingerprint.ts';
import { tryParse, Unreadable } from '../../src/core/fact.ts';
import { digesterFor } from '../../src/core/digest.ts';
import { base64, cloudConfig } from '../support/fixtures.js';
import { anyJson, forAll } from '../support/seeded.js';

const digest = digesterFor(Buffer.from('a fixed key'));
const print = (data) => tryParse(() => fingerprintOf(Buffer.from(data), digest));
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

const JINJA = 'ntp:\n  servers:\n    - {{ v1.region }}.time.example.com\n';
const reported = (name) => (_, content) =>
  readFileSync(new URL(`../fixtures/bootstrap-data/${name}.txt`, import.meta.url), 'utf8').replace(
    'blue',
    () => content,
  );
const AS_TEXT = {
  'Jinja that is not YAML': reported('jinja-value'),
  'nodeadm with an empty cloud-config': reported('nodeadm-without-files'),
  'Jinja around a join file': (...args) => cloudConfig(...args) + JINJA,
  'Jinja around a join file, with CRLF': (...args) => (cloudConfig(...args) + JINJA).replaceAll('\n', '\r\n'),
  'Jinja around a packed join file': (...args) =>
    WITH_TOKEN['cloud-config with a packed join file'](...args) + JINJA,
  'Jinja inside the join file': (...args) => cloudConfig(...args).replace(/'(\{\{.*\}\})'/, '$1.example.com'),
  'Jinja statements in the join file': (...args) =>
    cloudConfig(...args).replace('      discovery:', '{% if v1.region %}\n      # note\n{% endif %}\n$&'),
  'Jinja around a join file, inside MIME': (joinToken, content) =>
    mime(joinToken, cloudConfig(joinToken, content) + JINJA),
  "Jinja in Ignition's join file": (joinToken, content) =>
    ignition('3.4.0', ENCODINGS.base64)(joinToken, content, '{{ a }}.b'),
  'Talos, whose tokens do not rotate': (_, content) =>
    `version: v1alpha1\ncluster:\n  discovery: {}\n  token: ${content}\n`,
  'a bare JoinConfiguration': (joinToken, content) => `${joinConfig(joinToken)}# ${content}\n`,
  'Ignition 4 without kubeadm': (_, content) => JSON.stringify({ ignition: { version: '4.0.0' }, content }),
};

describe.each(Object.entries({ ...WITH_TOKEN, ...WITHOUT_TOKEN, ...AS_TEXT }))('%s', (_, make) => {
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
  ['Jinja', cloudConfig(TOKEN, 'a = 1') + JINJA],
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

test("a JoinConfiguration in a user's file is a real change in Jinja too", () => {
  const theirs = (each) =>
    `write_files:\n- path: /etc/mine\n  content: |\n${joinConfig(each).replace(/^(?=.)/gm, '    ')}`;
  const [a, b] = [TOKEN, 'zzzzzz.0123456789abcdef'].map((each) =>
    print(cloudConfig(TOKEN, 'a').replace('write_files:\n', theirs(each)) + JINJA),
  );
  expect(changedParts(a, b)).toEqual(['the cloud-config']);
});

test('only the formats that version 0.1 could not fingerprint are taken as text', () => {
  const asText = (formats) => new Set(Object.values(formats).map((make) => print(make(TOKEN, 'a')).asText));
  expect([{ ...WITH_TOKEN, ...WITHOUT_TOKEN }, AS_TEXT].map(asText)).toEqual([
    new Set([false]),
    new Set([true]),
  ]);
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
  ['binary data', Buffer.from([0, 1, 2]), 'any other text'],
  ['white space', '\n', 'any other text'],
  [
    'Ignition 4 with a join file',
    ignition('4.0.0', ENCODINGS.base64)(TOKEN, 'a'),
    'join token cannot be found',
  ],
  [
    'a packed join file whose entry is not YAML',
    WITH_TOKEN['cloud-config with a packed join file'](TOKEN, 'a').replace(
      '  encoding',
      '  owner: {{ a }}:b\n$&',
    ),
    'join token cannot be found',
  ],
  ['cut-off gzip', gzipSync(cloudConfig(TOKEN, 'a')).subarray(0, 50), 'damaged'],
  ['a gzip bomb', gzipSync(Buffer.alloc(100_000_000)), 'more than 4 MiB'],
  [
    'a bomb in the join file',
    ignition('3.4.0', ENCODINGS.gzipped)('x'.repeat(5_000_000), 'a'),
    'more than 4 MiB',
  ],
  [
    'deep nesting',
    `{"ignition":{"version":"3.0.0"},"a":${'{"0":'.repeat(200_000)}0${'}'.repeat(200_000)}}`,
    'nested too deeply',
  ],
])('%s is not understood', (_, data, reason) => {
  expect(print(data)).toBeInstanceOf(Unreadable);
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

test('fingerprints of data that is taken as text are the ones that are stored', () => {
  expect(Object.values(AS_TEXT).map((make) => print(make(TOKEN, 'a')).value)).toMatchInlineSnapshot(`
   [
     "5cdb06.59a668bfb3fc850bfff3",
     "5cdb06.de42400d01f547b1a8ce",
     "5cdb06.997bde55b045413a1b7a",
     "5cdb06.8eeb42021a5fdaca7b0c",
     "5cdb06.6fcf5d78e6a16534870e",
     "5cdb06.43e03197475b70b7b689",
     "5cdb06.aa6a372d0868eb3187aa",
     "5cdb06.a5cd746305aa184eadc5",
     "5cdb06.55dd8076b0907a7fce62",
     "5cdb06.09f55d4037788c8d329c",
     "5cdb06.a132e0ffff6a52a2cd27",
     "5cdb06.567d9fb975a8e69a5c32",
   ]
  `);
});
