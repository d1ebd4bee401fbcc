import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../lab/processes.ts';
import { ROOT, tool } from '../../lab/tools.ts';
import { eventually, useLab } from '../support/lab.js';
import { folderWith, run } from '../support/programs.js';

const cluster = useLab({ values: null });

describe.each([
  [
    'npm pack',
    async (source, into) =>
      join(
        into,
        (
          await run('npm', ['pack', '--silent', '--pack-destination', into], {
            cwd: source,
            env: process.env,
          })
        ).stdout.trim(),
      ),
  ],
  ['a git URL', async (source) => `git+file://${source}`],
])('the package from %s', (_, packageIn) => {
  test('runs check, status and serve outside the checkout', async () => {
    const [source, cwd] = [folderWith(), folderWith({ 'package.json': '{}', 'auth.json': '{"auths":[]}' })];
    for (const name of readdirSync(ROOT).filter((each) => !/^(\.|node_modules|dist|bench|test)/.test(each))) {
      cpSync(join(ROOT, name), join(source, name), { recursive: true });
    }
    const git =
      'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test';
    expect(
      await run('sh', ['-c', `${git} && ln -s "$0/node_modules" .`, ROOT], { cwd: source }),
    ).toMatchObject({ code: 0 });
    expect(
      await run('npm', ['install', '--prefer-offline', '--no-audit', await packageIn(source, cwd)], {
        cwd,
        env: process.env,
      }),
    ).toMatchObject({ code: 0 });

    const bin = join(cwd, 'node_modules/.bin');
    const env = { KUBECONFIG: cluster.lab.plane.kubeconfig, PATH: `${bin}:${process.env.PATH}` };
    expect(await run(join(bin, 'pullguard'), ['check', 'auth.json'], { cwd })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('secret-unparseable'),
    });
    expect(await run(tool('oc'), ['pullguard', 'status'], { cwd, env })).toMatchObject({
      stdout: expect.stringContaining('Dependents'),
    });

    const port = await freePort('127.0.0.1');
    const server = spawn(join(bin, 'pullguard'), ['serve', '--port=0', `--metrics-port=${port}`], {
      cwd,
      env,
      stdio: 'ignore',
    });
    try {
      await eventually(
        async () => expect((await fetch(`http://127.0.0.1:${port}/readyz`)).status).toBe(200),
        20_000,
      );
      expect(existsSync(join(cwd, 'certs/ca.crt'))).toBe(true);
    } finally {
      server.kill('SIGTERM');
    }
    expect(await once(server, 'exit')).toEqual([0, null]);
  }, 300_000);
});
