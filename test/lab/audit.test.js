import { once } from 'node:events';
import { createServer } from 'node:https';
import { namespace, object } from '../support/fixtures.js';
import { useLab } from '../support/lab.js';
import { pullguard } from '../support/programs.js';

const LINE = { time: '2026-05-01T09:00:00.000Z', type: 'decision', user: 'admin', verdict: 'allowed' };
/** The HTTP status that the node gives for each log. */
let statuses;
/** What every replica has logged. */
let actions;
beforeEach(() => {
  [statuses, actions] = [{}, []];
});

const cluster = useLab({
  values: null,
  async prepare({ admin, lab }) {
    const kubelet = createServer(lab.plane.identity, ({ url }, reply) => {
      const log = `${url.split('/')[3]}${url.includes('previous=true') ? ' previous' : ''}`;
      reply
        .writeHead(statuses[log] ?? 200)
        .end([{ ...LINE, user: log }, ...actions].map((line) => `${JSON.stringify(line)}\n`).join(''));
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
const audit = (...args) =>
  pullguard(['audit', '-n', 'tools', '-o', 'json', '--kubeconfig', cluster.lab.plane.kubeconfig, ...args]);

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

describe('with a history', () => {
  const source = { kind: 'Secret', namespace: 'openshift-config', name: 'pull-secret' };
  const action = (name, time, more) => ({
    time: `2026-${time}.000Z`,
    type: 'action',
    action: name,
    object: source,
    msg: 'Done',
    ...more,
  });
  const entries = [
    action('override-stored', '04-02T09:00:00', { id: 'a', user: 'jo', override: 'outage' }),
    action('source-stored', '05-01T09:01:01', { id: 'b', revision: '7', user: 'al', reason: 'it leaked' }),
    action('source-deleted', '05-01T09:02:01', { id: 'c', revision: '8', user: 'al' }),
  ];
  const history = (content) =>
    object('v1', 'ConfigMap', 'tools/pullguard-history', { data: { 'history.json': content } });
  const json = async (...args) => JSON.parse((await audit(...args)).stdout);
  const withoutId = (entry) => ({ ...entry, id: undefined });

  beforeEach(() =>
    cluster.admin.apply(history(JSON.stringify({ version: 1, since: '2026-04-01T00:00:00.000Z', entries }))),
  );
  afterEach(() => cluster.admin.delete(history()));

  test("each change is told once, in the history's words if it has them", async () => {
    actions = [
      action('source-stored', '05-01T09:01:00', { revision: '7' }),
      action('source-deleted', '05-01T09:02:00', { replaces: '7' }),
      action('source-stored', '05-01T09:03:00', { revision: '9' }),
      action('source-deleted', '05-01T09:04:00', { replaces: '9' }),
    ];
    const told = (await json()).entries.filter(({ type }) => type === 'action');
    expect(told).toEqual([...entries.map(withoutId), ...actions.slice(2)]);
    expect((await audit('-o', 'text')).stdout).toContain('Done; by al; reason "it leaked"\n');
  });

  test('--user and --verdict select its entries', async () => {
    expect((await json('--user', 'al')).entries).toEqual(entries.slice(1).map(withoutId));
    expect((await json('--verdict', 'overridden')).entries).toEqual([withoutId(entries[0])]);
  });

  test('it is enough when no log can be read', async () => {
    statuses = { 'restarted previous': 500, restarted: 500, steady: 500 };
    expect(await json()).toMatchObject({ period: null, entries: { length: 3 }, notRead: { length: 3 } });
  });

  test('audit names it if it cannot be read', async () => {
    await cluster.admin.apply(history('{"version":2}'));
    expect(await json()).toMatchObject({
      historySince: null,
      notRead: [expect.stringContaining('pullguard-history')],
    });
  });

  test.each([
    ['2026-05-02T00:00:00Z', []],
    ['2026-04-15T00:00:00Z', ['log']],
    ['2026-03-01T00:00:00Z', ['log', 'history']],
  ])('--since %s reaches further back than %j', async (since, tooShortForSince) => {
    expect(await json('--since', since)).toMatchObject({ tooShortForSince });
  });
});
