import { fileURLToPath } from 'node:url';
import { pullguard } from '../support/programs.js';

const cwd = fileURLToPath(new URL('../fixtures/verdicts', import.meta.url));

test.each([
  ['canonical-copy/original-good.yaml', 0, []],
  ['canonical-copy/original-bad.yaml', 1, [['push-credential-missing', 'operator/push has no credential']]],
  ['entry-without-auth/auth.json', 0, [['auth-missing', '"username" and "password" but no "auth"']]],
  ['mirror-without-credential', 0, [['mirror-credential-missing', 'mirror.corp.example:8443/vendor']]],
  [
    'image-config-blocks-registry',
    1,
    [
      ['registry-blocked', 'stops the push'],
      ['registry-blocked', 'stops the nodes'],
    ],
  ],
])('check %s exits %i', async (path, code, expected) => {
  const result = await pullguard(['check', path, '-o', 'json'], { cwd });
  const findings = JSON.parse(result.stdout).results.flatMap((each) => each.findings);
  expect([result.code, findings.filter((found) => found.code !== 'not-checked')]).toMatchObject([
    code,
    expected.map(([found, words]) => ({ code: found, message: expect.stringContaining(words) })),
  ]);
});
