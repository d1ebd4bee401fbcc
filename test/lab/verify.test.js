import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { freePort } from '../../lab/processes.ts';
import {
  authFile,
  clusterVersion,
  globalSecret,
  machineOSConfig,
  MCO,
  object,
  secret,
} from '../support/fixtures.js';
import { useLab } from '../support/lab.js';
import { folderWith, pullguard } from '../support/programs.js';
import { listening, loopbackIdentity, startRegistry } from '../support/registry.js';

const cluster = useLab({ values: null });
let registry;
beforeAll(async () => {
  registry = await startRegistry('Bearer', ['pusher', 'reader', 'stranger']);
  expect(await registry.push('release:1', authFile({ [registry.host]: 'pusher:right' }))).toBe(true);
});
afterAll(() => registry?.stop());

const pushSecret = (login) => secret(`${MCO}/push`, { [registry.host]: login });
const store = ({ push, pull }) =>
  cluster.given(
    clusterVersion('4.19.0', `${registry.host}/release:1`),
    globalSecret({ [registry.host]: pull }),
    pushSecret(push),
    machineOSConfig('worker', `${registry.host}/team/os:1`, 'push'),
  );

async function verify(args, input) {
  // A dead proxy, so that no registry of the sample cluster's could be reached even by mistake.
  const env = {
    KUBECONFIG: cluster.lab.plane.kubeconfig,
    HTTPS_PROXY: `http://127.0.0.1:${await freePort('127.0.0.1')}`,
    NO_PROXY: '127.0.0.1',
  };
  const flags = ['--verify', '--registry-ca', registry.caFile, '-o', 'json'];
  const { code, stdout } = await pullguard([...args, ...flags], { env, input });
  expect(stdout).not.toContain('registry-unreachable');
  return { code, ...JSON.parse(stdout) };
}

const refused = (findings) =>
  findings.filter(({ code }) => code === 'credential-refused').map(({ message }) => message);

test.each([
  [{ push: 'pusher:right', pull: 'reader:right' }, { push: 'ok', node: 'ok' }, []],
  [{ push: 'reader:right', pull: 'reader:right' }, { push: 'failing', node: 'ok' }, []],
  [{ push: 'pusher:right', pull: 'reader:wrong' }, { push: 'ok', node: 'failing' }, [/ for 127[^/]* was/]],
  [{ push: 'pusher:right', pull: 'stranger:right' }, { push: 'ok', node: 'failing' }, [/pull of .*release/]],
])('status --verify tries what is stored: %j', async (logins, roles, ofSource) => {
  await store(logins);
  const { machineOSConfigs, pullSecret } = await verify(['status']);
  expect(machineOSConfigs).toMatchObject([{ roles }]);
  expect(refused(pullSecret.findings)).toEqual(ofSource.map((pattern) => expect.stringMatching(pattern)));
});

describe('check --cluster --verify tries a proposed secret on what the cluster uses it for', () => {
  beforeAll(() => store({ push: 'pusher:right', pull: 'reader:right' }));
  const check = async (input) => {
    const { code, results } = await verify(['check', '--cluster', '-'], input);
    return [code, refused(results.flatMap(({ findings }) => findings)).join('\n')];
  };

  test('a push secret', async () => {
    expect(await check(JSON.stringify(pushSecret('pusher:right')))).toEqual([0, '']);
    expect(await check(JSON.stringify(pushSecret('reader:right')))).toEqual([
      1,
      expect.stringContaining(`a push of ${registry.host}/team/os`),
    ]);
  });

  test("the global secret, which the nodes' pulls rest on", async () => {
    expect(await check(authFile({ [registry.host]: 'pusher:right' }))).toEqual([0, '']);
    const [code, text] = await check(authFile({ [registry.host]: 'stranger:right' }));
    expect([code, text]).toEqual([1, expect.stringContaining(`a pull of ${registry.host}/release`)]);
    expect(text).toContain(`a pull of ${registry.host}/team/os`);
  });
});

test('a platform image with no credential is safe once --verify has pulled it without one', async () => {
  const identity = await loopbackIdentity();
  const open = await listening(createServer(identity, (_, reply) => reply.end('{}')));
  const image = `${open}/okd/content:1`;
  await store({ push: 'pusher:right', pull: 'reader:right' });
  await cluster.given(
    clusterVersion('4.19.0', image),
    object('v1', 'ConfigMap', `${MCO}/machine-config-osimageurl`, {
      data: { baseOSContainerImage: image, baseOSExtensionsContainerImage: image },
    }),
  );
  const values = join(folderWith({ values: 'bareMetal: {enabled: false}' }), 'values');
  const env = { KUBECONFIG: cluster.lab.plane.kubeconfig };
  const ca = join(folderWith({ ca: identity.cert + readFileSync(registry.caFile, 'utf8') }), 'ca');
  expect((await pullguard(['status', '--values', values], { env })).code).toBe(1);
  expect(
    await pullguard(['status', '--values', values, '--verify', '--registry-ca', ca], { env }),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/Verified[^]*open +a pull of/),
  });
});
