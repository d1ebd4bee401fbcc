import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../lab/processes.ts';
import { BUNDLE } from '../../lab/replica.ts';
import { ROOT, tool } from '../../lab/tools.ts';
import { eventually, useLab } from '../support/lab.js';
import { folderWith, run } from '../support/programs.js';

const cluster = useLab({ values: null });

const npm = (args, cwd) => run('npm', [...args, '--prefer-offline', '--no-audit'], { cwd, env: process.env });

/** A repository of the working tree. It has no node_modules, unless it borrows ours. */
async function checkout({ borrow }) {
  const source = folderWith();
  for (const name of readdirSync(ROOT).filter((each) => !/^(\.|node_modules|dist|bench|test)/.test(each))) {
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  }
  const git =
    'git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test';
  expect(await run('sh', ['-c', git], { cwd: source })).toMatchObject({ code: 0 });
  if (borrow) symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  return source;
}

describe.each([
  [
    'a tarball',
    { borrow: true },
    async (source) => [(await npm(['pack', '--silent'], source)).stdout.trim()],
  ],
  ['a git URL', { borrow: false }, (source) => [`git+file://${source}`]],
  ["a checkout, by the README's command", { borrow: true }, () => ['--install-links', '.']],
])('the package from %s', (_, options, argumentsFor) => {
  test('installs one program, which runs check, status and serve once the checkout is gone', async () => {
    const [source, cwd] = [await checkout(options), folderWith({ 'auth.json': '{"auths":[]}' })];
    const prefix = join(cwd, 'global');
    const install = ['install', '--global', `--prefix=${prefix}`, ...(await argumentsFor(source))];
    expect(await npm(install, source)).toMatchObject({ code: 0 });
    rmSync(source, { recursive: true });
    expect(readdirSync(join(prefix, 'lib/node_modules'), { recursive: true }).sort()).toEqual(
      [
        '',
        '/LICENSE',
        '/README.md',
        '/dist',
        '/dist/NOTICES.txt',
        '/dist/pullguard.mjs',
        '/package.json',
      ].map((path) => `pullguard${path}`),
    );

    const bin = join(prefix, 'bin');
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

test('a crash is logged with a stack trace that names our function', async () => {
  // The server crashes where it first sets a signal's handler.
  const plant = `process.on('newListener', (event) => {
    if (event !== 'SIGTERM') return;
    const error = new Error('planted');
    setImmediate(() => { throw error; });
  }); Error.stackTraceLimit = 30;`;
  const { code, stdout } = await run(
    process.execPath,
    [
      `--import=data:text/javascript,${encodeURIComponent(plant)}`,
      BUNDLE,
      'serve',
      '--port=0',
      '--metrics-port=0',
    ],
    { cwd: folderWith(), env: { KUBECONFIG: cluster.lab.plane.kubeconfig } },
  );
  const { level, stack } = JSON.parse(stdout.trim().split('\n').at(-1));
  expect([code, level, stack]).toEqual([1, 'fatal', expect.stringMatching(/at (async )?serve /)]);
});
