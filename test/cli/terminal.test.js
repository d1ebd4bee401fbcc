import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { BUNDLE } from '../../lab/replica.ts';
import { tool } from '../../lab/tools.ts';
import { sectionLines } from '../../src/cli/rows.ts';
import { render } from '../../src/cli/terminal.ts';
import { splitFix } from '../../src/core/fixes/fix.ts';
import { folderWith, pullguard, run } from '../support/programs.js';

const COLOUR = '\x1b[31mdenied';
const CLEAR_LINE = '\r\x1b[K';

/** Node gives no colour where CI is set, whatever the terminal. */
const PLAIN_TERMINAL = {
  SHELL: '/bin/sh',
  TERM: 'xterm',
  CI: undefined,
  NO_COLOR: undefined,
  FORCE_COLOR: undefined,
};

/** `script` gives the command a real terminal. */
async function onTerminal(command, env) {
  const cwd = folderWith({ 'auth.json': '{"auths":[]}', 'entry.json': '{"auths":{"quay.io":{"auth":"!"}}}' });
  const pullguard = `pullguard() { "$NODE" "$BUNDLE" "$@"; }; ${command}`;
  return run('script', ['--quiet', '--return', '--command', pullguard, '/dev/null'], {
    cwd,
    env: { ...PLAIN_TERMINAL, NODE: process.execPath, BUNDLE, ...env },
  });
}

test('a terminal gets colour, unless NO_COLOR is set', async () => {
  expect(await onTerminal('pullguard check auth.json')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(COLOUR),
  });
  expect((await onTerminal('pullguard check auth.json', { NO_COLOR: '1' })).stdout).toContain(': denied [');
});

test('slow work shows its progress, which is gone before the result and stays out of a pipe', async () => {
  const { stdout } = await onTerminal(
    'mkfifo slow; { exec 3>slow; sleep 1; cat auth.json >&3; } & pullguard check slow | sed "s/^/piped: /"',
  );
  const [progress, result] = [stdout.split(CLEAR_LINE).slice(0, -1), stdout.split(CLEAR_LINE).at(-1)];
  expect(progress).toContain('Reading slow...');
  expect(result).toMatch(/^piped: slow:1: Secret openshift-config\/pull-secret: denied \[/);
});

test('lines fit the terminal, except a command, which is as whole as in a pipe', async () => {
  const [narrow, piped] = await Promise.all(
    ['stty cols 60; pullguard check entry.json', 'stty cols 60; pullguard check entry.json | cat'].map(
      async (command) => stripVTControlCharacters((await onTerminal(command)).stdout).split(/[\r\n]+/),
    ),
  );
  expect(narrow.filter((line) => line.length > 60)).toEqual(piped.filter((line) => line.includes('fix: d=')));
  expect(narrow.length).toBeGreaterThan(piped.length);
  expect(narrow.join('').replaceAll(' ', '')).toBe(piped.join('').replaceAll(' ', ''));
});

test("every part of a row shows a cluster's control characters as text", () => {
  const text = '\x1b[2J\n';
  const findings = [
    { code: 'not-checked', message: text, field: text, fixes: [`oc ${text}`], afterFix: text },
  ];
  const row = { health: 'ok', state: text, name: text, detail: text, fix: text, findings };
  for (const line of sectionLines(text, [row, row], 1)) expect(render(line, {})).not.toMatch(/\p{Cc}/u);
});

test.each([
  ['oc patch x: y', '', 'oc patch x: y'],
  ['d=$(mktemp -d) && podman login', '', 'd=$(mktemp -d) && podman login'],
  ['find the cause with: oc describe x', 'find the cause with: ', 'oc describe x'],
  ['add this: {"name":"a"}', 'add this: ', '{"name":"a"}'],
  ['make it read {"auths": {"REGISTRY": {}}}', 'make it read {"auths": {"REGISTRY": {}}}', ''],
  ['wait: pullguard restarts it', 'wait: pullguard restarts it', ''],
])('in the fix %j, only the advice may be wrapped', (fix, advice, command) => {
  expect(splitFix(fix)).toEqual({ advice, command });
});

test.each([
  ['status -o json', 'no cluster is configured'],
  ['status --upgrade-to soon --output=json', 'Give a version'],
  ['trace -ojson', 'give either the old auth file'],
  ['rotate absent.json -o json', 'no such file'],
  ['explain Not/An/Image -o json', 'not an image'],
  ['check absent.yaml -o json', 'no such file'],
  ['audit absent.log -o json', 'no such file'],
])('%s cannot run, and says so in JSON', async (args, reason) => {
  const { code, stdout, stderr } = await pullguard(args.split(' '), { env: { KUBERNETES_SERVICE_HOST: '' } });
  expect([code, stderr]).toEqual([2, expect.stringContaining(reason)]);
  expect(JSON.parse(stdout)).toEqual({ answer: 'cannot tell', reason: expect.stringContaining(reason) });
});

describe.each(['oc', 'kubectl'])('%s completes', (client) => {
  test.each([
    [['rot'], ['rotate']],
    [['status', '--up'], ['--upgrade-to']],
    [
      ['check', '-o', ''],
      ['text', 'json', 'sarif'],
    ],
    [['trace', ''], []],
  ])('%j with %j, and leaves file names to the shell', async (words, offered) => {
    const bin = folderWith();
    for (const name of ['kubectl-pullguard', `${client}_complete-pullguard`]) {
      symlinkSync(BUNDLE, join(bin, name));
    }
    const env = { PATH: `${bin}:${process.env.PATH}` };
    const { stdout } = await run(tool(client), ['__complete', 'pullguard', ...words], { env });
    expect(stdout.match(/^\S+/gm)).toEqual([...offered, ':0']);
  });
});

test('the completion script for bash asks the program, and else offers file names', async () => {
  const { code, stdout } = await pullguard(['completion', 'bash']);
  expect([code, stdout]).toEqual([0, expect.stringContaining('pullguard complete --')]);
  const loaded = await run('bash', [], { input: `${stdout}\ncomplete -p pullguard` });
  expect(loaded).toMatchObject({ code: 0, stdout: expect.stringContaining('-o default') });
});
