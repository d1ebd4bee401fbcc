import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { BUNDLE } from '../../lab/replica.ts';
import { claimNetwork } from '../../lab/network.ts';
import { ROOT, tool } from '../../lab/tools.ts';
import { eventually } from '../support/lab.js';
import { folderWith, run } from '../support/programs.js';

test('npm run lab gets ready, restarts a replica that dies, and stops everything on SIGTERM', async () => {
  const dir = folderWith({ 'values.yaml': 'pullSecret: {mode: warn}' });
  const lab = spawn('npm', ['run', 'lab', '--', '--dir', dir, '--values', join(dir, 'values.yaml')], {
    cwd: ROOT,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const pids = () => readFileSync(join(dir, 'pids'), 'utf8').split('\n').filter(Boolean).map(Number);
  const kubectl = (...args) =>
    run(tool('kubectl'), args, { env: { KUBECONFIG: join(dir, 'kubeconfig'), HOME: dir } });
  let last;
  try {
    for await (const line of createInterface({ input: lab.stdout })) if (line === 'ready') break;
    const { stderr } = await kubectl(
      '-n',
      'openshift-config',
      'patch',
      'secret',
      'pull-secret',
      '-p',
      '{"stringData":{".dockerconfigjson":"{}"}}',
    );
    expect(stderr).toContain('Warning: [secret-unparseable]');
    expect(readFileSync(join(dir, 'pullguard.log'), 'utf8')).toContain(
      '"codes":["secret-unparseable","dependent-held"]',
    );

    const [first] = pids();
    process.kill(first, 'SIGKILL');
    await eventually(() => expect(pids().filter((pid) => pid !== first)).toHaveLength(2), 1000);
    last = pids();
  } finally {
    lab.kill('SIGTERM');
    await once(lab, 'exit');
  }
  for (const pid of last) expect(() => process.kill(pid, 0)).toThrow('ESRCH');
  expect((await kubectl('get', 'namespaces')).stderr).toContain('refused');
});

test('the image would run the file that the lab runs, which needs nothing beside it', async () => {
  const dockerfile = readFileSync(join(ROOT, 'Dockerfile'), 'utf8');
  const [, copied, target] = /^COPY --from=build \/build\/(\S+\.mjs) (\S+)$/m.exec(dockerfile);
  expect(join(ROOT, copied)).toBe(BUNDLE);
  expect(dockerfile).toMatch(/^USER [1-9]\d*$/m);
  expect(JSON.parse(/^ENTRYPOINT (.*)$/m.exec(dockerfile)[1])).toEqual(['node', target]);
  const cwd = folderWith({ 'pullguard.mjs': readFileSync(BUNDLE), 'auth.json': '{"auths":{}}' });
  expect(await run(process.execPath, ['pullguard.mjs', 'check', 'auth.json'], { cwd })).toMatchObject({
    code: 0,
  });
});

test('two labs that draw the same network do not share it', async () => {
  const claims = await Promise.all([claimNetwork(7), claimNetwork(7)]);
  for (const claim of claims) claim.release();
  expect(claims[0].prefix).not.toBe(claims[1].prefix);
});
