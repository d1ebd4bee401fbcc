import { releaseOf } from '../../src/core/platform.ts';
import { hostRule } from '../../src/features/bare-metal/rule.ts';
import { bootReason } from '../../src/features/bare-metal/core/agent-boot.ts';
import { assess, EMPTY_HISTORY } from '../../src/features/bare-metal/core/image-service-history.ts';
import { globalSecret, host, hostIn, MACHINE_API, secret } from '../support/fixtures.js';
import { judge, verdicts } from '../support/rules.js';

const PAUSED = { 'baremetalhost.metal3.io/paused': '' };
const DETACHED = { 'baremetalhost.metal3.io/detached': '' };
const IMAGE = { image: { url: 'https://images.example.com/a.qcow2' } };
const DEPLOY = { customDeploy: { method: 'install_coreos' } };
const FORCE = { 'reboot.metal3.io': '{"force":true}' };
const NO_CLEANING = { automatedCleaningMode: 'disabled' };
const at = (state, spec, annotations, has) =>
  host('h', spec, { metadata: { annotations }, status: hostIn(state, has) });

// prettier-ignore
test.each([
  ['creating a host', undefined, at(''), 'inspection'],
  ['creating it without a BMC', undefined, at('', { bmc: undefined }), undefined],
  ['adding the BMC', at('unmanaged', { bmc: undefined }), at('unmanaged'), 'inspection'],
  ['creating it externally provisioned', undefined, at('', { externallyProvisioned: true, ...DEPLOY }), undefined],
  ['creating it with inspection off', undefined, at('', {}, { 'inspect.metal3.io': 'disabled' }), undefined],
  ['creating it with out-of-band inspection', undefined, at('', { inspectionMode: 'fast' }), undefined],
  ['creating it paused', undefined, at('', {}, PAUSED), undefined],
  ['creating it detached', undefined, at('', {}, DETACHED), 'inspection'],
  ['asking for an inspection', at('available'), at('available', {}, { 'inspect.metal3.io': '' }), 'inspection'],
  ['asking a provisioned host for one', at('provisioned'), at('provisioned', {}, { 'inspect.metal3.io': '' }), undefined],
  ['setting an image', at('available'), at('available', IMAGE), 'provisioning'],
  ['setting a custom deploy', at('available'), at('available', DEPLOY), 'provisioning'],
  ['setting a live ISO', at('available'), at('available', { image: { ...IMAGE.image, format: 'live-iso' } }), undefined],
  ['setting an image while offline', at('available'), at('available', { ...IMAGE, online: false }), undefined],
  ['then powering on', at('available', { ...IMAGE, online: false }), at('available', IMAGE), 'provisioning'],
  ['powering on a provisioned host', at('provisioned', { ...IMAGE, online: false }), at('provisioned', IMAGE), undefined],
  ['setting an image while detached', at('available', {}, DETACHED), at('available', IMAGE, DETACHED), undefined],
  ['unpausing with an image waiting', at('available', IMAGE, PAUSED), at('available', IMAGE), 'provisioning'],
  ['unpausing with nothing waiting', at('provisioned', IMAGE, PAUSED, IMAGE), at('provisioned', IMAGE, {}, IMAGE), undefined],
  ['scaling down', at('provisioned', DEPLOY), at('provisioned', { online: false }), 'deprovisioning'],
  ['scaling down without cleaning', at('provisioned', DEPLOY), at('provisioned', NO_CLEANING), undefined],
  ['deleting a provisioned host', at('provisioned', DEPLOY), undefined, 'deprovisioning'],
  ['deleting it without cleaning', at('provisioned', NO_CLEANING), undefined, undefined],
  ['deleting an available host', at('available'), undefined, undefined],
  ['changing RAID', at('available'), at('available', { raid: { hardwareRAIDVolumes: [] } }), 'preparation'],
  ['changing firmware', at('available'), at('available', { firmware: { sriovEnabled: true } }), 'preparation'],
  ['clearing externallyProvisioned', at('externally provisioned', { externallyProvisioned: true }), at('externally provisioned'), 'inspection'],
  ['forcing a reboot', at('inspecting'), at('inspecting', {}, FORCE), 'reboot'],
  ['forcing a provisioned host to reboot', at('provisioned', DEPLOY), at('provisioned', DEPLOY, FORCE), undefined],
  ['forcing a reboot while it deprovisions', at('deprovisioning'), at('deprovisioning', {}, FORCE), undefined],
  ['changing RAID on a provisioned host', at('provisioned', DEPLOY), at('provisioned', { ...DEPLOY, raid: {} }), undefined],
  ['removing an image that was never deployed', at('available', { ...IMAGE, online: false }), at('available', { online: false }), undefined],
  ['setting an image without a BMC', at('unmanaged', { bmc: undefined }), at('unmanaged', { ...IMAGE, bmc: undefined }), undefined],
  ['asking for a plain reboot', at('provisioned'), at('provisioned', {}, { 'reboot.metal3.io': '' }), undefined],
  ['adding an annotation', at('provisioned', DEPLOY), at('provisioned', DEPLOY, { note: '' }), undefined],
])('%s', (_, before, after, reason) => {
  expect(bootReason({ before, after }, releaseOf('4.22.0'))).toBe(reason);
});

test('from 4.23, clearing externallyProvisioned boots nothing', () => {
  const before = at('externally provisioned', { externallyProvisioned: true });
  expect(bootReason({ before, after: at('externally provisioned') }, releaseOf('4.23.0'))).toBeUndefined();
});

describe('the host rule', () => {
  const oci = (url = 'oci://images.example.com:5000/os/disk:1', more) =>
    at('', { image: { url, ociAuthSecretName: 'disk' }, ...more });
  const disk = (logins) => secret(`${MACHINE_API}/disk`, logins);
  // prettier-ignore
  test.each([
    ['the key is the host and port', oci(), [disk({ 'images.example.com:5000': { username: 'a', password: 'b' } })], []],
    ['the key has a path, which nodes would accept', oci(), [disk({ 'images.example.com:5000/os': 'a:b' })], ['deny oci-credential-missing']],
    ["the key is Docker Hub's", oci('oci://docker.io/os/disk'), [disk({ 'https://index.docker.io/v1/': 'a:b' })], []],
    ['the key is only docker.io', oci('oci://docker.io/os/disk'), [disk({ 'docker.io': 'a:b' })], ['deny oci-credential-missing']],
    ['the secret is missing', oci(), [], ['deny secret-missing']],
    ['the host is offline', oci(undefined, { online: false }), [], ['warn secret-missing']],
    ['the image is not an OCI one', oci('https://images.example.com/disk'), [], []],
    ['the agent image has no credential', at(''), [globalSecret({})], ['warn agent-credential-missing']],
  ])('when %s', async (_, after, objects, expected) => {
    expect(verdicts(await judge(hostRule, { after }, objects))).toEqual(expected);
  });
});

describe('the history of the image service', () => {
  const held = (name, writtenAt) => ({ content: name, agent: name[0], writtenAt });
  /** Each step is [stored, copy, containers]. Content whose name starts with the same letter has the same agent credential. */
  const play = (steps, busyHosts = []) =>
    steps.reduce(
      ({ record }, [stored, copy, containers = []]) =>
        assess(record, { stored, copy, containers, busyHosts }),
      { record: EMPTY_HISTORY },
    );
  const [A, A2, B, X] = [held('a1', 10), held('a2', 30), held('b1', 30), held('x1', 20)];
  const pod = (startedAt, seenWith) => [{ id: 'pod', startedAt, seenWith }];
  const mounted = (mountedAt, startedAt) => [{ id: 'pod', mountedAt, startedAt }];

  // prettier-ignore
  test.each([
    ['started after the last write', [[A, A, pod(11)]], 'fresh', []],
    ['started before it', [[A, A, pod(9)]], 'unsure', ['pod']],
    ['started in its very second', [[A, A, pod(10)]], 'unsure', ['pod']],
    ['has a copy that is still stale', [[B, A, pod(11)]], 'agent', []],
    ['missed a change', [[A, A, pod(11)], [A2, A2, pod(11)]], 'other', ['pod']],
    ['was seen before a lost write of the same second', [[A, A], [A, X, pod(20, 'a1')], [A, held('a1', 24), pod(20)]], 'fresh', []],
    ['started during a lost write', [[A, A], [A, X], [A, held('a1', 24), pod(22)]], 'agent', ['pod']],
    ['started while the copy changed and changed back unseen', [[A, A], [A, held('a1', 40), pod(35)]], 'unsure', ['pod']],
    ['started after a change, on a mount from before it', [[A, A], [B, B], [B, B, mounted(25, 40)]], 'agent', ['pod']],
    ['started after a change, on a mount from after it', [[A, A], [B, B], [B, B, mounted(35, 40)]], 'fresh', []],
    ['replaces one that was deleted, whatever its times', [[A, A, pod(11)], [B, B, pod(11)], [B, B, [{ id: 'next', mountedAt: 1, startedAt: 2 }]]], 'fresh', []],
    ['has no copy to be compared with', [[A, undefined, pod(11)]], 'unsure', []],
  ])('a container that %s', (_, steps, staleness, restart) => {
    expect(play(steps)).toMatchObject({ staleness, restart });
  });

  test('a pod that had not started when another was restarted is still judged by its mount', () => {
    const { record } = play([[A, A, pod(11)]]);
    const now = { stored: B, copy: B, busyHosts: [] };
    const first = assess(record, {
      ...now,
      containers: pod(11),
      waitingPods: [{ pod: 'late', mountedAt: 20 }],
    });
    const containers = [{ id: 'late 40', pod: 'late', mountedAt: 20, startedAt: 40 }];
    expect([first.restart, assess(first.record, { ...now, containers }).restart]).toEqual([
      ['pod'],
      ['late 40'],
    ]);
  });

  test('garbage restarts nothing and puts no host at risk, even once the operator has copied it', () => {
    const seen = { containers: pod(11), busyHosts: [{ id: 'booting', startedAt: 15 }] };
    const during = assess(play([[A, A, pod(11)]]).record, { ...seen, stored: X, copy: X, held: true });
    const mended = held('a1', 40);
    const after = assess(during.record, { ...seen, stored: mended, copy: mended });
    for (const each of [during, after]) {
      expect(each).toMatchObject({ policy: undefined, restart: [], newlyAtRisk: [] });
    }
  });

  test('a host is at risk only if it began to boot before the change', () => {
    const hosts = [
      { id: 'before', startedAt: 25 },
      { id: 'after', startedAt: 35 },
    ];
    expect(
      play(
        [
          [A, A],
          [B, B],
        ],
        hosts,
      ).newlyAtRisk,
    ).toEqual(['before']);
    expect(
      play(
        [
          [A, A],
          [A2, A2],
        ],
        hosts,
      ).newlyAtRisk,
    ).toEqual([]);
  });
});

describe('the wait of a restart', () => {
  const MINUTE = 60_000;
  const [old, stored] = ['a1', 'a2'].map((content, index) => ({
    content,
    agent: 'a',
    writtenAt: index * MINUTE,
  }));
  const containers = [{ id: 'pod', startedAt: 1000 }];

  test('ends after an hour, even if one host after another boots', () => {
    let { record } = assess(EMPTY_HISTORY, { stored: old, copy: old, containers, busyHosts: [], now: 0 });
    const restarts = [1, 31, 60, 61].map((minutes) => {
      const now = minutes * MINUTE;
      const next = assess(record, {
        stored,
        copy: stored,
        containers,
        busyHosts: [{ id: `${now}`, startedAt: now }],
        now,
      });
      record = next.record;
      return next.restart.length;
    });
    expect(restarts).toEqual([0, 0, 0, 1]);
  });

  test('ends at once for a service whose mirrors leave the agent out of reach, when the masters have the sets', () => {
    const restartsWith = (record, node) =>
      assess(record, {
        stored: old,
        copy: old,
        containers: [{ ...containers[0], node }],
        busyHosts: [{ id: 'h' }],
        now: 0,
      });
    const early = restartsWith(EMPTY_HISTORY, {
      digest: '',
      isBehind: true,
      strandsAgent: true,
      poolStrandsAgent: true,
    });
    const halfway = restartsWith(early.record, { digest: 'new', poolStrandsAgent: true });
    const done = restartsWith(halfway.record, { digest: 'new' });
    expect([early, halfway, done].map(({ restart }) => restart)).toEqual([[], [], ['pod']]);
  });

  test('an upgrade restarts nothing, though nothing shows which mirrors the service read', () => {
    const seen = { stored: old, copy: old, busyHosts: [], now: 0 };
    const { record } = assess(EMPTY_HISTORY, { ...seen, containers });
    const onNode = (digest) => [{ ...containers[0], node: { digest, tookAt: 2000 } }];
    const upgraded = assess(record, { ...seen, containers: onNode('first') });
    expect(upgraded).toMatchObject({ mirrors: 'unsure', restart: [] });
    expect(assess(upgraded.record, { ...seen, containers: onNode('second') }).restart).toEqual(['pod']);
  });
});
