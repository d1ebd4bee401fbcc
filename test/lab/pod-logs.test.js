import { once } from 'node:events';
import { createServer } from 'node:https';
import { namespace, object } from '../support/fixtures.js';
import { useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';

const LINE = { time: '2026-05-01T09:00:00.000Z', type: 'decision', user: 'admin', verdict: 'allowed' };
/** The HTTP status that the node gives for each log. */
let statuses;

const cluster = useLab({
  values: null,
  async prepare({ admin, lab }) {
    const kubelet = createServer(lab.plane.identity, ({ url }, reply) => {
      const log = `${url.split('/')[3]}${url.includes('previous=true') ? ' previous' : ''}`;
      reply.writeHead(statuses[log] ?? 200).end(`${JSON.stringify({ ...LINE, user: log })}\n`);
    });
    await once(kubelet.listen(0, '127.0.0.1').unref(), 'listening');
    await admin.apply(namespace('tools'));
    await admin.apply(
      object('v1', 'Node', 'worker', {
        status: {
          addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
          daemonEndpoints: { kubeletEndpoint: { Port: kubelet.address().port } },
        },
      }),
    );
    for (const [name, restartCount] of Object.entries({ restarted: 1, steady: 0 })) {
      await admin.apply(
        object('v1', 'Pod', `tools/${name}`, {
          metadata: { labels: { 'app.kubernetes.io/name': 'pullguard' } },
          spec: { nodeName: 'worker', containers: [{ name: 'pullguard', image: 'pullguard' }] },
          status: { containerStatuses: [{ name: 'pullguard', restartCount }] },
        }),
      );
    }
  },
});
const audit = () =>
  pullguard(['audit', '-n', 'tools', '-o', 'json', '--kubeconfig', cluster.lab.plane.kubeconfig]);

test.each([
  [{}, ['restarted previous', 'restarted', 'steady'], []],
  [{ 'restarted previous': 400 }, ['restarted', 'steady'], []],
  [
    { 'restarted previous': 500, restarted: 500 },
    ['steady'],
    ['previous log of pod restarted', 'the log of pod restarted'],
  ],
  [
    { 'restarted previous': 500, steady: 500 },
    ['restarted'],
    ['previous log of pod restarted', 'the log of pod steady'],
  ],
])('audit prints the logs that it can read, and names the rest: %j', async (failing, read, notRead) => {
  statuses = failing;
  const { code, stdout } = await audit();
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    entries: read.map((user) => ({ user })),
    notRead: notRead.map((what) => expect.stringContaining(what)),
  });
});

test('audit exits 2 when it can read no log', async () => {
  statuses = { 'restarted previous': 400, restarted: 500, steady: 500 };
  expect(await audit()).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cannot read the log of pod'),
  });
});
