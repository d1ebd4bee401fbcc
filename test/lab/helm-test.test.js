/** The lab runs no containers, so this runs the command of the chart's test pod as a process. test/node runs the pod. */
import { join } from 'node:path';
import { load } from 'js-yaml';
import { object } from '../support/fixtures.js';
import { must, useLab } from '../support/lab.js';
import { folderWith, run } from '../support/programs.js';

const cluster = useLab();

async function runTestPod() {
  const { spec } = load(await cluster.lab.helm('get', 'hooks', 'pullguard'));
  const [{ command, args }] = spec.containers;
  const { server, identity } = cluster.lab.plane;
  const path = `/api/v1/namespaces/pullguard/serviceaccounts/${spec.serviceAccountName}/token`;
  const { token } = must(await cluster.admin.send('POST', path, { spec: {} })).status;
  const account = folderWith({ token, namespace: 'pullguard', 'ca.crt': identity.cert });
  const { hostname, port } = new URL(server);
  const env = {
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
    ACCOUNT_DIR: account,
    NODE_EXTRA_CA_CERTS: join(account, 'ca.crt'),
    WAIT_SECONDS: '0',
  };
  return run(command[0], [...command.slice(1), ...args], { env });
}

test('it passes while pullguard answers, and stores and logs nothing', async () => {
  expect(await runTestPod()).toMatchObject({ code: 0, stdout: expect.stringContaining('Admission works') });
  expect(cluster.log({ type: 'decision', name: 'pullguard-state' })).toEqual([]);
  const { metadata } = await cluster.read(object('v1', 'Secret', 'pullguard/pullguard-state'));
  expect(metadata.labels).not.toHaveProperty(['pullguard.dev/self-test']);
});

test('it fails when the webhooks fail open', async () => {
  await cluster.scale(0);
  const outcome = await runTestPod();
  await cluster.scale(2);
  expect(outcome).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('without an answer from pullguard'),
  });
});
