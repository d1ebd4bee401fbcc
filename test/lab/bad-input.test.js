import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import * as fc from 'fast-check';
import {
  authFile,
  base64,
  globalSecret,
  host,
  machineOSConfig,
  namespace,
  SAMPLE_LOGINS,
} from '../support/fixtures.js';
import { eventually, must, review, sampleCluster, useLab } from '../support/lab.js';
import { anyJson, forAll } from '../support/seeded.js';

const cluster = useLab({
  seed: [...sampleCluster(), namespace('ci')],
  values: { dependents: [{ name: 'whole', namespaces: ['ci'], registries: ['*'] }] },
});
let pids;
beforeAll(() => (pids = cluster.replicas.map(({ pid }) => pid)));
afterEach(() => expect(cluster.replicas.map(({ pid }) => pid)).toEqual(pids));

/** Sends the start of a request, and leaves the connection open. */
async function startRequest(rest) {
  const socket = connect({
    host: cluster.replicas[0].ip,
    port: 9443,
    servername: 'pullguard.pullguard.svc',
    ca: await cluster.caBundle(),
  });
  await once(socket, 'secureConnect');
  socket.write(`POST /validate HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\n${rest}`);
  return socket;
}

test.each([
  ['text', 'password=hunter2', 400, 'not valid JSON'],
  ['nothing', '', 400, 'not valid JSON'],
  ['other JSON', '{"request":{"uid":["hunter2"]}}', 400, 'not an AdmissionReview'],
  ['deep nesting', `${'['.repeat(3_000_000)}${']'.repeat(3_000_000)}`, 400, 'nested deeper'],
  ['a string that never ends', `"${'\\"'.repeat(1_500_000)}`, 400, 'not valid JSON'],
])('a body of %s is refused, and not quoted', async (_, body, status, reason) => {
  const reply = await cluster.post(body);
  expect(reply).toEqual({ status, body: { error: expect.stringContaining(reason) } });
  expect(JSON.stringify(reply) + cluster.logText).not.toContain('hunter2');
});

test('a body of another type is refused', async () => {
  expect((await cluster.post('a', { type: 'text/plain' })).status).toBe(415);
});

test.each([
  ['an oversized request', 'content-length: 100000000\r\n\r\n{', 413],
  ['a body that never ends', 'content-length: 100\r\n\r\n{', 408],
  ['headers that never end', 'x-slow: ', 408],
])(
  '%s is refused',
  async (_, rest, status) => {
    expect(await text(await startRequest(rest))).toContain(`HTTP/1.1 ${status}`);
  },
  15_000,
);

describe('reviews of 6 MiB', () => {
  const annotations = { padding: 'x'.repeat(3 * 1024 * 1024) };
  const padded = globalSecret(SAMPLE_LOGINS, { metadata: { annotations } });
  const LARGE = JSON.stringify(review(padded, padded));
  const SMALL = review(host('any'), host('any'));
  const statusOf = async (body) => (await cluster.post(body)).status;

  test('a hundred at once are answered or refused, and the memory stays bounded', async () => {
    // A refused sender that is still writing when its time is up is hung up on, and may never read the 429.
    const refusedIfHungUp = (error) =>
      ['EPIPE', 'ECONNRESET', 'UND_ERR_SOCKET'].includes(error.code) ? 429 : error;
    const statuses = await Promise.all(
      Array.from({ length: 100 }, () => statusOf(LARGE).catch(refusedIfHungUp)),
    );
    // On a slow host, the flood may keep every admitted body from arriving in time.
    expect([...new Set(statuses)].filter((status) => status !== 200 && status !== 408)).toEqual([429]);
    const peakKiB = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pids[0]}/status`, 'utf8'))[1];
    expect(peakKiB / 1024).toBeLessThan(300);
    await eventually(async () => expect(await statusOf(LARGE)).toBe(200), 10_000);
  });

  test.each([
    ['hang up', (socket) => socket.destroy()],
    ['time out', () => {}],
  ])('that stall shut out no small review, and make room again when they %s', async (_, finish) => {
    const sockets = await Promise.all(
      [1, 2].map(() => startRequest(`content-length: ${LARGE.length}\r\n\r\n{`)),
    );
    await eventually(async () => expect(await statusOf(LARGE)).toBe(429));
    expect(await statusOf(SMALL)).toBe(200);
    sockets.forEach((socket) => finish(socket.resume()));
    await eventually(
      async () => expect(await Promise.all([LARGE, LARGE].map(statusOf))).toEqual([200, 200]),
      10_000,
    );
  });
});

test('an object of any shape gets an answer, and no fault of ours', async () => {
  const targets = [
    [globalSecret(SAMPLE_LOGINS), 'data'],
    [globalSecret(SAMPLE_LOGINS), 'metadata'],
    [machineOSConfig('any', 'quay.io/a/b:c', 'push'), 'spec'],
    [host('any'), 'spec'],
    [host('any'), 'status'],
  ];
  await forAll(
    [fc.constantFrom(...targets), anyJson, fc.constantFrom('/validate', '/mutate')],
    async ([object, field], json, path) => {
      const body = JSON.stringify(review(object, object)).replace(
        /"object":\{.*?\},"oldObject"/,
        () =>
          `"object":${JSON.stringify({ ...object, [field]: '?' }).replace('"?"', () => json)},"oldObject"`,
      );
      expect(await cluster.post(body, { path })).toMatchObject({
        status: 200,
        body: { response: { uid: 'made-up' } },
      });
    },
    100,
  );
  expect(cluster.log({ level: 'error' })).toEqual([]);
});

test('keys such as __proto__ are stored, judged and copied like any other', async () => {
  const content = authFile(SAMPLE_LOGINS).replace('{"auths":{', '{"auths":{"__proto__":{"auth":"YTpi"},');
  const patch = JSON.parse(
    `{"data":{"__proto__":"","constructor":"",".dockerconfigjson":"${base64(content)}"}}`,
  );
  expect((await cluster.admin.patch(globalSecret(), patch)).warnings).toEqual([
    expect.stringContaining('__proto__'),
  ]);
  expect(await cluster.machineApiCopy()).toBe(content);
});

test('a secret of 1 MiB rotates; its double-encoded copy cannot hold it, which is a warning', async () => {
  const large = (fill) => authFile({ ...SAMPLE_LOGINS, 'large.example.com': `user:${fill.repeat(785_000)}` });
  for (const fill of ['a', 'b']) {
    const reply = await cluster.rotate(large(fill));
    expect(reply.warnings).toEqual([
      expect.stringMatching(/dependent-failed.*422.*openshift-machine-api\/pull-secret/),
    ]);
    expect((await cluster.content('ci/whole')) === large(fill)).toBe(true);
  }
  must(await cluster.rotate());
  await eventually(async () => expect(await cluster.machineApiCopy()).toBe(await cluster.source()));
});

test('a secret of twenty thousand broken entries is denied, with a message of sane size', async () => {
  const broken = Array.from({ length: 20_000 }, (_, index) => [`r${index}.example.com`, { auth: '!' }]);
  const { status, message } = await cluster.rotate(Object.fromEntries(broken));
  expect([status, message.split('\n').length]).toEqual([403, 301]);
  expect(message).toContain('20000 problems');
});

test("a user's name and reason stay on their line of the log", async () => {
  const metadata = { annotations: { 'pullguard.dev/override': 'a\n{"verdict":"forged"}\u009b2J\u202e' } };
  must(await cluster.admin.patch(globalSecret(), { metadata }, { as: 'a"b' }));
  expect(cluster.log({ user: 'a"b' })).toMatchObject([
    { verdict: 'allowed', override: metadata.annotations['pullguard.dev/override'] },
  ]);
  expect(cluster.logText).toMatch(/^[ -~\n]*$/);
});
