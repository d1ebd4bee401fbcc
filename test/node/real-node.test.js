/** The project's image and chart under a real kubelet, containerd, kube-proxy, scheduler and controller manager. */
import { stateFile } from '../../lab/node/host.ts';
import { SHELL_IMAGE } from '../../lab/node/images.ts';
import { PRIVATE_REGISTRY, setPassword } from '../../lab/node/registry.ts';
import { base64, KEY, MACHINE_API, namespace, object, secret } from '../support/fixtures.js';
import { must, steadily } from '../support/lab.js';
import { pullguard } from '../support/programs.js';
import { inTime, REPLICAS, useNode } from './cluster.js';

const TEAM = { team: 'yes' };
const APP_REGISTRY = 'app.example.com';
setPassword('stand-in', 'never-rotated');
const standInLogin = (name) => secret(`${name}/stand-in`, { [PRIVATE_REGISTRY]: 'stand-in:never-rotated' });

const cluster = useNode({
  seed: [namespace('ci'), namespace('infra'), standInLogin('ci'), standInLogin(MACHINE_API)],
  values: {
    dependents: [
      { name: 'regcred', namespaces: ['ci'], registries: ['*'], serviceAccounts: ['default'] },
      {
        name: 'team-pull',
        namespaceSelector: { matchLabels: TEAM },
        registries: ['*'],
        serviceAccounts: ['*'],
      },
      {
        name: 'app',
        namespaces: ['ci'],
        registries: [APP_REGISTRY],
        restart: [{ kind: 'Deployment', name: 'app' }],
      },
    ],
  },
});

/** A pod that prints a secret as it is when its container starts, and then waits. */
const readsAtStart = (name, secretName, env) => ({
  terminationGracePeriodSeconds: 1,
  imagePullSecrets: [{ name: 'stand-in' }],
  containers: [
    {
      name,
      env,
      image: SHELL_IMAGE,
      command: ['sh', '-c', 'cat /secret; echo; exec sleep 86400'],
      volumeMounts: [{ name: 'secret', mountPath: '/secret', subPath: KEY }],
    },
  ],
  volumes: [{ name: 'secret', secret: { secretName } }],
});

const startedWith = (deployment, content) =>
  inTime(async () => {
    const [pod] = await cluster.settled(deployment);
    expect(await cluster.logOf(pod)).toBe(`${content}\n`);
  });

/** The kubelet's Event about a new pod's first pull. The pod gets its secret through its ServiceAccount. */
async function firstPull(name) {
  const container = { name, image: SHELL_IMAGE, imagePullPolicy: 'Always', command: ['sleep', '0'] };
  const pod = object('v1', 'Pod', `ci/${name}`, {
    spec: { restartPolicy: 'Never', containers: [container] },
  });
  expect(must(await cluster.admin.create(pod)).spec.imagePullSecrets).toEqual([{ name: 'regcred' }]);
  let outcome;
  await inTime(async () => {
    const { items } = must(
      await cluster.admin.send(
        'GET',
        `/api/v1/namespaces/ci/events?fieldSelector=involvedObject.name=${name}`,
      ),
    );
    outcome =
      items.find(({ reason }) => reason === 'Failed') ?? items.find(({ reason }) => reason === 'Pulled');
    expect(outcome).toBeDefined();
  });
  must(await cluster.admin.delete(pod));
  return `${outcome.reason}: ${outcome.message}`;
}

test('make deploy installs by digest, and helm test passes', async () => {
  const [pod] = await cluster.settled(REPLICAS);
  expect(pod.spec.containers[0].image).toMatch(/^127\.0\.0\.1:5000\/tools\/pullguard@sha256:[0-9a-f]{64}$/);
  expect(await cluster.helm('test', 'pullguard', '--logs')).toContain('Admission works');
});

test('the controller manager finds no type error in the admission policy', async () => {
  const policy = object('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'pullguard');
  await inTime(async () => expect((await cluster.read(policy)).status.typeChecking).toEqual({}));
});

test('make deploy without a file of values keeps the installed ones', async () => {
  const installed = async () => JSON.parse(await cluster.helm('get', 'values', 'pullguard', '--output=json'));
  const before = await installed();
  await cluster.deploy();
  expect(await installed()).toEqual({ ...before, image: { ...before.image, digest: expect.any(String) } });
});

describe('when the registry revokes the old password as soon as a rotation returns', () => {
  async function rotateAndRevoke() {
    setPassword('tenant', (await cluster.rotate(PRIVATE_REGISTRY, 'tenant')).password);
  }

  test('a new pod pulls through a dependent at its first try', async () => {
    for (const round of [1, 2, 3]) {
      await rotateAndRevoke();
      expect(await firstPull(`with-${round}`)).toMatch(/^Pulled: Successfully pulled/);
    }
  });

  test('without pullguard, that pull fails', async () => {
    await rotateAndRevoke();
    await cluster.scale(REPLICAS, 0);
    try {
      await rotateAndRevoke();
      expect(await firstPull('without')).toMatch(/^Failed: .*401 Unauthorized/);
    } finally {
      await cluster.scale(REPLICAS, 2);
      await cluster.helm('test', 'pullguard');
    }
  });
});

const pulling = (image = SHELL_IMAGE) => ({
  restartPolicy: 'Never',
  containers: [{ name: 'app', image, imagePullPolicy: 'Always', command: ['sleep', '0'] }],
});

test("a new namespace's first pod pulls, twenty times of twenty", async () => {
  setPassword('tenant', (await cluster.rotate(PRIVATE_REGISTRY, 'tenant')).password);
  const teams = Array.from({ length: 20 }, (_, index) => `team-${index}`);
  const job = (team) =>
    object('batch/v1', 'Job', `${team}/first`, { spec: { backoffLimit: 0, template: { spec: pulling() } } });
  for (const team of teams) {
    must(await cluster.admin.create(namespace(team, TEAM)));
    must(await cluster.admin.create(job(team)));
  }
  for (const team of teams) {
    await inTime(async () => expect((await cluster.read(job(team))).status.succeeded).toBe(1));
  }
}, 240_000);

test('explain pod agrees with the kubelet', async () => {
  const [login, host] = ['stand-in:never-rotated', PRIVATE_REGISTRY];
  const auth = base64(login);
  const oddLogin = 'odd:never-rotated';
  setPassword(...oddLogin.split(':'));
  const cases = {
    plain: [{ [host]: login }],
    scheme: [{ [`https://${host}/v2/`]: login }],
    path: [{ [`http://${host}/apps`]: login }],
    'other-path': [{ [`https://${host}/billing`]: login }],
    'half-segment': [{ [`${host}/ap`]: login }],
    wildcard: [{ '127.0.*.1:5000': login }],
    'wildcard-over-dots': [{ '*.1:5000': login }],
    'no-port': [{ '127.0.0.1': login }],
    tag: [{ [SHELL_IMAGE]: login }],
    fields: [{ [host]: { username: 'stand-in', password: 'never-rotated' } }],
    unpadded: [{ [host]: { auth: base64(oddLogin).replace(/=+$/, '') } }],
    token: [{ [host]: { identitytoken: 'never-rotated' } }],
    'bad-neighbour': [{ [host]: login, 'a.test': { auth: '!' } }],
    'no-colon': [{ [host]: login, 'a.test': { auth: base64('word') } }],
    'no-wrapper': [JSON.stringify({ [host]: { auth } })],
    opaque: [{ [host]: login }, { type: 'Opaque' }],
    'wrapped-dockercfg': [
      {},
      {
        type: 'kubernetes.io/dockercfg',
        data: { '.dockercfg': base64(JSON.stringify({ auths: { [host]: { auth } } })) },
      },
    ],
    missing: [],
  };
  must(await cluster.admin.create(namespace('explained')));
  await inTime(() => cluster.read(object('v1', 'ServiceAccount', 'explained/default')));
  const pod = (name, spec) =>
    object('v1', 'Pod', `explained/${name}`, {
      spec: { ...pulling(), imagePullSecrets: [{ name }], ...spec },
    });
  const values = stateFile('plain.json', { openshift: false });
  const flags = ['-n', 'explained', '--values', values, '--kubeconfig', cluster.kubeconfig];
  const [predicted, seen] = [{}, {}];
  for (const [name, [content, more]] of Object.entries(cases)) {
    if (content) must(await cluster.admin.create(secret(`explained/${name}`, content, more)));
    // Held back from the node, so that the verdict cannot come from the pod's status.
    must(await cluster.admin.create(pod(name, { schedulingGates: [{ name: 'example.com/wait' }] })));
    predicted[name] = (await pullguard(['explain', `pod/${name}`, ...flags])).code === 0;
    must(await cluster.admin.patch(pod(name), { spec: { schedulingGates: null } }));
  }
  for (const name of Object.keys(cases)) {
    await inTime(async () => {
      const [{ imageID, state }] = (await cluster.read(pod(name))).status.containerStatuses;
      expect(imageID || state.waiting.reason).toMatch(/sha256|ErrImagePull|ImagePullBackOff|base64/);
      seen[name] = Boolean(imageID);
    });
    expect([name, (await pullguard(['explain', `pod/${name}`, ...flags])).code]).toEqual([
      name,
      seen[name] ? 0 : 1,
    ]);
  }
  expect(predicted).toEqual(seen);
  must(await cluster.admin.delete(namespace('explained')));
}, 240_000);

test("the pod runs under an arbitrary UID, with a read-only root and the kubelet's token", async () => {
  // As OpenShift's admission would.
  const securityContext = { runAsUser: 1000680000, runAsGroup: 0, fsGroup: 1000680000 };
  must(await cluster.admin.patch(REPLICAS, { spec: { template: { spec: { securityContext } } } }));
  const [{ metadata }] = await cluster.settled(REPLICAS);
  const look = `
    const fs = require('node:fs');
    const token = fs.readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/token', 'utf8');
    console.log(JSON.stringify({
      uid: fs.statSync('/proc/1').uid,
      root: /^\\S+ \\/ \\S+ (r[ow])/m.exec(fs.readFileSync('/proc/1/mounts', 'utf8'))[1],
      boundTo: JSON.parse(Buffer.from(token.split('.')[1], 'base64url'))['kubernetes.io'].pod.name,
    }));`;
  const seen = await cluster.kubectl(
    'exec',
    '--namespace=pullguard',
    metadata.name,
    '--',
    'node',
    '--eval',
    look,
  );
  expect(JSON.parse(seen)).toEqual({ uid: 1000680000, root: 'ro', boundTo: metadata.name });

  const { content } = await cluster.rotate('other.example.com');
  expect(await cluster.content('ci/regcred')).toBe(content);
});

describe('rotations in a loop all stay synchronous', () => {
  /** Rotates until the disruption has replaced that many replicas, and the old ones are gone. */
  async function expectSynchronousThrough(disruption, replaced) {
    const names = async () => (await cluster.settled(REPLICAS)).map(({ metadata }) => metadata.name);
    const before = await names();
    let running = true;
    const outcomes = [];
    const loop = async () => {
      while (running) {
        const { content } = await cluster.rotate('other.example.com');
        const copies = await Promise.all(['ci/regcred', `${MACHINE_API}/pull-secret`].map(cluster.content));
        outcomes.push(
          copies[0] === content && copies[1] === base64(content)
            ? 'fresh'
            : `stale at ${new Date().toISOString()}`,
        );
      }
    };
    const disrupt = () =>
      disruption(before)
        .then(names)
        .finally(() => (running = false));
    const [after] = await Promise.all([disrupt(), loop()]);
    expect(after.filter((name) => !before.includes(name))).toHaveLength(replaced);
    expect(outcomes.length).toBeGreaterThan(20);
    expect(outcomes.filter((outcome) => outcome !== 'fresh')).toEqual([]);
  }

  test('through an upgrade and its rollback', async () => {
    await expectSynchronousThrough(() => cluster.upgrade('--set=watchSeconds=50'), 2);
    await expectSynchronousThrough(() => cluster.helm('rollback', 'pullguard'), 2);
  }, 240_000);

  test('through an eviction', async () => {
    const evict = async ([name]) =>
      must(
        await cluster.admin.send(
          'POST',
          `/api/v1/namespaces/pullguard/pods/${name}/eviction`,
          object('policy/v1', 'Eviction', `pullguard/${name}`),
        ),
      );
    await expectSynchronousThrough(evict, 1);
  });
});

test('a workload restarts once for a change of its secret, and not for a change of another registry', async () => {
  await cluster.rotate(APP_REGISTRY);
  const labels = { app: 'app' };
  const app = object('apps/v1', 'Deployment', 'ci/app', {
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: readsAtStart('app', 'app') },
    },
  });
  must(await cluster.admin.create(app));
  await startedWith(app, await cluster.content('ci/app'));

  await cluster.rotate(APP_REGISTRY);
  await startedWith(app, await cluster.content('ci/app'));
  await cluster.rotate('other.example.com');
  await steadily(
    async () => expect(await cluster.admin.list(object('apps/v1', 'ReplicaSet', 'ci/any'))).toHaveLength(2),
    5000,
  );
});

test('an image service that reads a subPath mount at start ends with the new content, after two quick rotations too', async () => {
  const service = object('apps/v1', 'Deployment', `${MACHINE_API}/metal3-image-customization`);
  const [{ name, env }] = (await cluster.read(service)).spec.template.spec.containers;
  const spec = readsAtStart(name, 'pull-secret', env);
  must(await cluster.admin.patch(service, { spec: { replicas: 1, template: { spec } } }));
  try {
    await startedWith(service, await cluster.content(`${MACHINE_API}/pull-secret`));
    await startedWith(service, base64((await cluster.rotate('quay.io')).content));

    const [old] = await cluster.settled(service);
    await cluster.rotate('quay.io');
    // The second rotation comes while the replacement is starting, which is when its mount can be behind.
    await inTime(async () =>
      expect((await cluster.podsOf(service)).some(({ metadata }) => metadata.uid !== old.metadata.uid)).toBe(
        true,
      ),
    );
    await startedWith(service, base64((await cluster.rotate('quay.io')).content));
  } finally {
    await cluster.scale(service, 0);
  }
}, 300_000);

test('without OpenShift, a pod pulls through a dependent of any secret, with only a username and a password', async () => {
  const source = (password) =>
    secret('infra/registry', { [PRIVATE_REGISTRY]: { username: 'plain', password } });
  await cluster.admin.apply(source('first'));
  await cluster.upgrade(
    '--set=openshift=false,pullSecret.source.namespace=infra,pullSecret.source.name=registry',
  );
  try {
    await cluster.settled(REPLICAS);
    expect(await cluster.helm('test', 'pullguard', '--logs')).toContain('Admission works');
    await cluster.admin.apply(source('second'));
    setPassword('plain', 'second');
    expect(await firstPull('plain')).toMatch(/^Pulled: Successfully pulled/);
  } finally {
    await cluster.helm('rollback', 'pullguard');
    await cluster.settled(REPLICAS);
  }
});
