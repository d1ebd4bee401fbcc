import { BUNDLE } from '../../lab/replica.ts';
import { folderWith, run } from '../support/programs.js';

const COLOUR = '\x1b[31mdenied';
const CLEAR_LINE = '\r\x1b[K';

/** `script` gives the command a real terminal. */
async function onTerminal(command, env) {
  const cwd = folderWith({ 'auth.json': '{"auths":[]}' });
  const pullguard = `pullguard() { "$NODE" "$BUNDLE" "$@"; }; ${command}`;
  return run('script', ['--quiet', '--return', '--command', pullguard, '/dev/null'], {
    cwd,
    env: { SHELL: '/bin/sh', TERM: 'xterm', NO_COLOR: '', NODE: process.execPath, BUNDLE, ...env },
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
