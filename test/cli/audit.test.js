import { parseLine } from '../../src/features/audit/timeline.ts';
import { folderWith, pullguard } from '../support/programs.js';
import { anyJson, forAll } from '../support/seeded.js';

const SOURCE = { kind: 'Secret', namespace: 'openshift-config', name: 'pull-secret' };
const at = (minute) => `2026-05-01T09:0${minute}:00.000Z`;
const decision = (minute, user, verdict, more) => ({
  time: at(minute),
  type: 'decision',
  user,
  operation: 'UPDATE',
  object: SOURCE,
  verdict,
  ...more,
});
const stored = {
  time: at(4),
  type: 'action',
  action: 'source-stored',
  object: SOURCE,
  revision: '7',
  msg: 'New content is stored',
};
const lines = (...entries) => entries.map((entry) => `${JSON.stringify(entry)}\n`).join('');
const FIRST = lines(
  { time: at(0), msg: 'Started' },
  decision(3, 'admin', 'overridden', { override: 'leak\x1b[2J\nfake', registries: { removed: ['quay.io'] } }),
  stored,
);
const SECOND = lines(
  decision(1, 'ci', 'denied', {
    object: { kind: 'MachineOSConfig', name: 'worker' },
    codes: ['secret-missing'],
  }),
  stored,
  { time: at(9), msg: 'Draining' },
);
const audit = (...args) =>
  pullguard(['audit', 'a', 'b', ...args], { cwd: folderWith({ a: FIRST, b: SECOND }) });

test("two replicas' logs become one timeline, which states its period", async () => {
  expect((await audit()).stdout.split('\n')).toEqual([
    `The log covers ${at(0)} to ${at(9)}.`,
    `${at(1)}  denied      ci update MachineOSConfig worker; secret-missing`,
    `${at(3)}  overridden  admin update Secret openshift-config/pull-secret; override "leak\\u001b[2J\\nfake"; removed quay.io`,
    `${at(4)}    then      source-stored Secret openshift-config/pull-secret: New content is stored`,
    '',
  ]);
});

test.each([
  [['--user', 'ci'], [1]],
  [['--verdict', 'overridden'], [3]],
  [
    ['--object', 'openshift-config/pull-secret'],
    [3, 4],
  ],
  [['--object', 'machineosconfig/worker'], [1]],
  [['--since', at(2), '--until', at(3)], [3]],
  [['--since', '1h'], []],
])('%j keeps the minutes %j', async (args, minutes) => {
  const { entries, period } = JSON.parse((await audit('-o', 'json', ...args)).stdout);
  expect(entries.map(({ time }) => time)).toEqual(minutes.map(at));
  expect(period).toEqual({ from: at(0), to: at(9) });
});

test('prefixes, CRLF and UTF-16 are read, and lines of something else are counted', async () => {
  const saved =
    `\ufeff${FIRST.replace(/^\{/gm, '[pod/pullguard-1/pullguard] 2026-05-01T09:00:00Z {')}{"time":"cut off`.replaceAll(
      '\n',
      '\r\n',
    );
  const { stdout } = await pullguard(['audit', '-', '-o', 'json'], { input: Buffer.from(saved, 'utf16le') });
  expect(JSON.parse(stdout)).toMatchObject({
    skippedLines: 1,
    entries: [{ user: 'admin' }, { revision: '7' }],
  });
});

test('a file that is no log could not be read', async () => {
  expect(await pullguard(['audit', '-'], { input: 'hello\n' })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("pullguard's log"),
  });
});

test('JSON of any other shape is no line of the log', () =>
  forAll([anyJson], (text) => expect(parseLine(text)).toBeUndefined()));

test('it says so when --since reaches further back than the saved logs', async () => {
  const note = '--since reaches further back than the log, so earlier events may be missing.';
  expect((await audit('--since', '2026-04-01T00:00:00Z')).stdout).toContain(note);
  expect((await audit('--since', at(0))).stdout).not.toContain(note);
});
