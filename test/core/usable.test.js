import { whyUnusable } from '../../src/core/credentials/usable.ts';
import { authEntries, authFile, dockercfg, globalSecret, secret } from '../support/fixtures.js';

const LOGINS = { 'quay.io': 'user:pw' };
const PLAIN = JSON.stringify({ auths: { 'quay.io': { username: 'user', password: 'pw' } } });

// prettier-ignore
test.each([
  ['one credential', globalSecret(LOGINS), undefined],
  ['one credential beside a broken entry', globalSecret({ ...LOGINS, 'a.test': { auth: '!' } }), undefined],
  ['a .dockercfg', dockercfg('infra/registry', LOGINS), undefined],
  ['a username and password for the kubelet', secret('infra/registry', PLAIN), undefined],
  ["a username and password for OpenShift's nodes", globalSecret(PLAIN), 'holds no credential'],
  ['an empty object', globalSecret('{}'), 'holds no credential'],
  ['no entry', globalSecret(authFile({})), 'holds no credential'],
  ['only a broken entry', secret('infra/registry', { 'a.test': { auth: '!', username: 'a', password: 'b' } }), 'holds no credential'],
  ['a list of entries', globalSecret('{"auths":[]}'), 'cannot be parsed: "auths" is not a JSON object'],
  ['entries without their wrapper', globalSecret(JSON.stringify(authEntries(LOGINS))), 'has no "auths" object'],
  ['no data', { ...globalSecret(), data: {} }, 'cannot be parsed: it has no key .dockerconfigjson'],
])('a source with %s is judged as a whole', (_, source, reason) => {
  expect(whyUnusable(source)).toBe(reason);
});
