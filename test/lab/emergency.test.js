/** Runs the commands of docs/operations.md as they are printed there. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, tool } from '../../lab/tools.ts';
import { object } from '../support/fixtures.js';
import { eventually, isOldest, must, useLab } from '../support/lab.js';
import { folderWith, run } from '../support/programs.js';

const cluster = useLab();

const section = readFileSync(join(ROOT, 'docs/operations.md'), 'utf8').split('## In an emergency')[1];
const [switchOff, switchOn] = [...section.matchAll(/```sh\n([^`]*)```/g)].map(([, commands]) => commands);

async function shell(commands) {
  const wrapper = (name) => `#!/bin/sh\nexec '${tool(name)}' "$@"\n`;
  const home = folderWith({ oc: wrapper('oc'), helm: wrapper('helm') });
  const env = { KUBECONFIG: cluster.lab.plane.kubeconfig, HOME: home, PATH: `${home}:${process.env.PATH}` };
  return run('sh', ['-ec', commands], { cwd: ROOT, env });
}

async function expectSwitchedOn() {
  await cluster.lab.ready();
  expect(cluster.replicas).toHaveLength(2);
  expect(await cluster.machineApiCopy()).toBe(await cluster.source());
  expect(await cluster.rotate('{"auths":[]}', { dryRun: true })).toMatchObject({ status: 403 });
}

test('the documented commands switch pullguard off, and on again with its values', async () => {
  expect(await shell(switchOff)).toMatchObject({ code: 0 });
  await eventually(() => expect(cluster.replicas).toEqual([]), 15_000);
  must(await cluster.rotate());
  expect(await cluster.machineApiCopy()).not.toBe(await cluster.source());

  expect(await shell(switchOn)).toMatchObject({ code: 0 });
  await expectSwitchedOn();
  expect(JSON.parse(await cluster.lab.helm('get', 'values', 'pullguard', '-o', 'json'))).toEqual({
    drainSeconds: 0,
  });
});

test('after scaling to zero by hand, Helm 4 refuses an upgrade until the Deployment is scaled back', async () => {
  await cluster.scale(0);
  const first = await shell(switchOn);
  expect(first).toMatchObject(
    isOldest ? { code: 0 } : { code: 1, stderr: expect.stringMatching(/conflict.*\.spec\.replicas/) },
  );

  must(
    await cluster.admin.patch(object('apps/v1', 'Deployment', 'pullguard/pullguard'), {
      spec: { replicas: 2 },
    }),
  );
  expect(await shell(switchOn)).toMatchObject({ code: 0 });
  await expectSwitchedOn();
});
