import { FaultyProxy } from '../support/faulty-proxy.js';
import { authFile, dockercfg, namespace, secret } from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';
import { statusOfCopy } from '../support/status.js';

const login = (password) => ({ 'registry.example.com': { password, username: 'user' } });
const TOKEN = { name: 'token', namespaces: ['ci'], mergeWith: [{ namespace: 'infra', name: 'token' }] };
const REGCRED = { name: 'regcred', namespaces: ['ci'], registries: ['*'] };

const proxy = new FaultyProxy();
const requests = [];
proxy.fault = (url) => void requests.push(url);
const cluster = useLab({
  interpose: (plane) => proxy.start(plane),
  crds: [],
  seed: [
    ...['infra', 'ci'].map((name) => namespace(name)),
    secret('infra/registry', login('first')),
    dockercfg('infra/legacy', login('legacy')),
    secret('infra/token', login('token')),
  ],
  values: { openshift: false },
});

const follow = (name, ...dependents) =>
  cluster.lab.install(
    {
      drainSeconds: 0,
      openshift: false,
      pullSecret: { source: name && { namespace: 'infra', name } },
      dependents,
    },
    'upgrade',
  );
const holds = (ref, password) =>
  eventually(async () => expect(await cluster.content(ref)).toBe(authFile(login(password))));

test('a dependent of mergeWith alone needs no source, and outlasts the secret being recreated', async () => {
  await follow(undefined, TOKEN);
  await holds('ci/token', 'token');
  must(await cluster.admin.delete(secret('infra/token')));
  await eventually(async () => expect(await cluster.metric('pullguard_stale_dependents')).toEqual([1, 1]));
  await holds('ci/token', 'token');
  await cluster.admin.apply(secret('infra/token', login('refreshed')));
  await holds('ci/token', 'refreshed');
});

test.each([
  ['registry', secret],
  ['legacy', dockercfg],
])(
  "a rotation of the source %s is synchronous, and nothing of OpenShift's is asked for",
  async (name, make) => {
    await follow(name, REGCRED);
    const next = make(`infra/${name}`, login(`rotated ${name}`));
    expect((await cluster.admin.patch(next, next)).warnings).toEqual([]);
    expect(await cluster.content('ci/regcred')).toBe(authFile(login(`rotated ${name}`)));
    expect(await statusOfCopy(cluster, 'ci/regcred')).toMatchObject({ code: 0, state: 'fresh' });
    expect(requests.filter((url) => /openshift|metal3/.test(url))).toEqual([]);
  },
);
