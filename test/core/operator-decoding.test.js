import { readFileSync } from 'node:fs';
import { referencedSecretRule } from '../../src/features/machine-os-config/secret-rule.ts';
import { judgeFields } from '../../src/core/credentials/refused-fields.ts';
import { pullSecretRule } from '../../src/features/pull-secret/rule.ts';
import { clusterVersion, globalSecret, machineOSConfig, MCO, secret } from '../support/fixtures.js';
import { judge, verdicts } from '../support/rules.js';

// Each with the verdict of the Machine Config Operator 4.20's own decoder.
const cases = JSON.parse(readFileSync(new URL('../fixtures/operator-decoding.json', import.meta.url)));
const LOGINS = { 'quay.io': 'u:p' };
const write = (file, version, options) =>
  judge(
    pullSecretRule,
    { before: globalSecret(LOGINS), after: globalSecret(JSON.stringify(file)) },
    [clusterVersion(version)],
    options,
  );
const denials = (findings) => verdicts(findings).filter((each) => each.startsWith('deny'));

describe.each(cases)('$name', ({ file, accepted }) => {
  const expected = accepted ? [] : ['deny field-refused'];

  test("gets the operator's verdict in the global secret", async () => {
    expect(denials(await write(file, '4.20.0'))).toEqual(expected);
  });

  test("gets the operator's verdict in a push secret", async () => {
    const [before, after] = [LOGINS, JSON.stringify(file)].map((content) => secret(`${MCO}/push`, content));
    const objects = [clusterVersion('4.20.0'), machineOSConfig('worker', 'quay.io/acme/os:1', 'push')];
    expect(denials(await judge(referencedSecretRule, { before, after }, objects))).toEqual(expected);
  });

  test('draws at most a warning on 4.19, and where the operator does not decode it', async () => {
    for (const findings of [
      await write(file, '4.19.9'),
      await write(file, '4.20.0', { without: ['ClusterOperator'] }),
    ]) {
      expect(denials(findings)).toEqual([]);
      expect(accepted || verdicts(findings).includes('warn field-refused')).toBe(true);
    }
  });
});

test.each([
  ['an entry pasted outside auths', 'the registry "mirror.example.com" pasted outside "auths"'],
  ['an entry pasted inside another', 'the registry "mirror.example.com" pasted inside the entry "quay.io"'],
])('%s is called that', async (name, words) => {
  const { file } = cases.find((each) => each.name === name);
  expect(await write(file, '4.20.0')).toMatchObject([{ message: expect.stringContaining(words) }]);
});

test('a field that was there is tolerated, and a further one is not', async () => {
  const having = (...names) =>
    globalSecret({ 'quay.io': { auth: 'dTpw', ...Object.fromEntries(names.map((name) => [name, 'x'])) } });
  const change = async (before, after) =>
    verdicts(await judge(pullSecretRule, { before, after }, [clusterVersion('4.20.0')]));
  expect(await change(having('identitytoken'), having('identitytoken', 'email'))).toEqual([
    'warn field-refused',
  ]);
  expect(await change(having('identitytoken'), having('identitytoken', 'serveraddress'))).toContain(
    'deny field-refused',
  );
});

test("the fix for an identitytoken never deletes an entry's only credential", () => {
  const fixFor = (password) => {
    const secret = globalSecret({
      'acr.example.com': { auth: btoa(`user:${password}`), identitytoken: 't' },
    });
    return String(judgeFields({ ref: secret.metadata, secret, strict: true })[0].fixes[0]);
  };
  expect([fixFor('password'), fixFor('')]).toEqual([
    expect.stringContaining('del('),
    expect.stringContaining('do not just remove it'),
  ]);
});
