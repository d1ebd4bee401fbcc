/** With the real Deployment, ReplicaSet and disruption controllers. The tests play the kubelet's part. */
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { CHART } from '../../lab/lab.ts';
import { end, launch } from '../../lab/processes.ts';
import { tool } from '../../lab/tools.ts';
import { namespace, object } from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';

const PLACE = 'drained';
const STATUSES = {
  ready: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] },
  // Also a pod that ran once, and now cannot pull its image again.
  crashing: { phase: 'Running', conditions: [{ type: 'Ready', status: 'False' }] },
  pulling: { phase: 'Pending', conditions: [{ type: 'Ready', status: 'False' }] },
};

const cluster = useLab({ values: null, seed: [namespace(PLACE)], crds: [] });
let controllers;
beforeAll(() => {
  const { dir, plane } = cluster.lab;
  const args = ['--controllers=deployment,replicaset,disruption', '--leader-elect=false', '--secure-port=0'];
  const log = join(dir, 'kube-controller-manager.log');
  controllers = launch(tool('kube-controller-manager'), [...args, `--kubeconfig=${plane.kubeconfig}`], log);
});
afterAll(() => end(controllers));

/** Applies the chart's Deployment and budget in a namespace that the lab's kubelet does not look at. */
async function deploy(...flags) {
  const { gitVersion } = must(await cluster.admin.send('GET', '/version'));
  const rendered = loadAll(
    await cluster.lab.helm('template', CHART, `--kube-version=${gitVersion}`, ...flags),
  );
  const budget = object('policy/v1', 'PodDisruptionBudget', `${PLACE}/pullguard`);
  await cluster.admin.delete(budget);
  for (const manifest of rendered.filter((each) => ['Deployment', budget.kind].includes(each?.kind))) {
    await cluster.admin.apply({ ...manifest, metadata: { ...manifest.metadata, namespace: PLACE } });
  }
  return (await cluster.read(budget)) && budget;
}

/** What the API server would answer to evicting each of two pods in these states. */
async function evictions(budget, states) {
  let pods;
  await eventually(async () => {
    pods = await cluster.admin.list(object('v1', 'Pod', `${PLACE}/any`));
    expect(pods).toHaveLength(2);
  }, 30_000);
  const paths = pods.map(({ metadata }) => `/api/v1/namespaces/${PLACE}/pods/${metadata.name}`);
  for (const [index, path] of paths.entries()) {
    must(await cluster.admin.send('PATCH', `${path}/status`, { status: STATUSES[states[index]] }));
  }
  if (budget) {
    const currentHealthy = states.filter((state) => state === 'ready').length;
    await eventually(async () =>
      expect((await cluster.read(budget)).status).toMatchObject({ expectedPods: 2, currentHealthy }),
    );
  }
  const evict = ({ metadata: { name } }, index) =>
    cluster.admin.send(
      'POST',
      `${paths[index]}/eviction?dryRun=All`,
      object('policy/v1', 'Eviction', `${PLACE}/${name}`),
    );
  return (await Promise.all(pods.map(evict))).map(({ status }) => status);
}

test.each([
  ['ready', 'ready'],
  ['ready', 'pulling'],
  ['ready', 'crashing'],
  ['pulling', 'pulling'],
  ['crashing', 'crashing'],
])('by default no drain stalls, with one replica %s and the other %s', async (first, second) => {
  const budget = await deploy();
  expect(await evictions(budget, [first, second])).toEqual([201, 201]);
});

test('keepOne holds the last replica that is ready, and no other', async () => {
  const budget = await deploy('--set=podDisruptionBudget.keepOne=true');
  expect(await evictions(budget, ['ready', 'pulling'])).toEqual([429, 201]);
  expect(await evictions(budget, ['ready', 'ready'])).toEqual([201, 201]);
});
