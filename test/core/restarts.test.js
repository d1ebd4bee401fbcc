import * as fc from 'fast-check';
import { sampleCluster } from '../../lab/lab.ts';
import { fileFacts } from '../../src/features/check/file-facts.ts';
import { Unreadable } from '../../src/core/fact.ts';
import { previewImageService } from '../../src/features/bare-metal/observation.ts';
import { imageServiceStatus } from '../../src/features/bare-metal/status.ts';
import { dependentsOf } from '../../src/features/dependents/core/entry.ts';
import { planRestart, publish } from '../../src/features/dependents/core/restart-plan.ts';
import { previewRestarts } from '../../src/features/dependents/restart-facts.ts';
import { parseValues } from '../../src/core/values/parse.ts';
import { hosts, RESOURCES } from '../../src/runtime/resources.ts';
import { readStateOrBlank } from '../../src/runtime/state.ts';
import {
  authFile,
  base64,
  globalSecret,
  imageServicePod,
  KEY,
  MACHINE_API,
  namespace,
  SAMPLE_LOGINS,
  secret,
  workload,
} from '../support/fixtures.js';
import { forAll } from '../support/seeded.js';

const installation = { namespace: 'pullguard' };
const REVISIONS = 'pullguard.dev/credential-revisions';
const RESTARTED_AT = 'pullguard.dev/restarted-at';

test('whatever exports are applied, and whenever a replica dies, each change is one restart', () => {
  const change = fc.record({
    content: fc.nat(2),
    dies: fc.boolean(),
    skew: fc.integer({ min: -1e9, max: 1e9 }),
  });
  return forAll(
    [fc.array(fc.oneof(change, fc.record({ applies: fc.nat() })), { maxLength: 30 })],
    (events) => {
      let app = { metadata: { uid: 'uid', generation: 1 } };
      let [record, content, restarts, changes] = [undefined, 0, 0, 0];
      const exports = [app];
      const reconcile = ({ dies, skew = 0 } = {}) => {
        const wanted = { name: 'copy', content: `aaaaaa.${String(content).repeat(20)}` };
        const step = planRestart({
          workload: app,
          record,
          copies: [{ name: 'copy', wanted, fresh: true }],
          now: 1e12 + skew,
        });
        record = step.record;
        if (!step.restart) return;
        restarts++;
        app = {
          metadata: { ...app.metadata, annotations: { [REVISIONS]: publish(step.restart) } },
          spec: {
            template: {
              metadata: { annotations: { [RESTARTED_AT]: new Date(step.restart.restartedAt).toISOString() } },
            },
          },
        };
        exports.push(app);
        if (!dies) record = step.restart;
      };
      reconcile();
      for (const event of events) {
        if ('applies' in event) app = exports[event.applies % exports.length];
        else if (event.content !== content) [content, changes] = [event.content, changes + 1];
        reconcile(event);
        reconcile();
        expect(restarts).toBe(changes);
      }
    },
  );
});

const restart = ['builder', 'paused', 'absent'].map((name) => ({ kind: 'Deployment', name }));
const settings = parseValues(
  JSON.stringify({ dependents: [{ name: 'regcred', namespaces: ['ci'], registries: ['quay.io'], restart }] }),
  'values',
);
const source = (logins) =>
  globalSecret(typeof logins === 'string' ? logins : { ...SAMPLE_LOGINS, ...logins });
const createdAt = (time, object) => ({
  ...object,
  metadata: { ...object.metadata, creationTimestamp: new Date(time).toISOString() },
});
const machineApiCopy = secret(
  `${MACHINE_API}/pull-secret`,
  {},
  { type: 'Opaque', data: { [KEY]: base64(base64(authFile(SAMPLE_LOGINS))) } },
);

function factsWith(...more) {
  const paused = workload('Deployment', 'ci/paused');
  const objects = [
    ...sampleCluster().filter(({ kind }) => kind !== 'Secret'),
    source(),
    createdAt(10_000, machineApiCopy),
    createdAt(20_000, imageServicePod('service', 20_000)),
    namespace('ci'),
    workload('Deployment', 'ci/builder'),
    { ...paused, spec: { ...paused.spec, paused: true } },
    ...more,
  ];
  const manifests = objects.map((object) => ({
    resource: RESOURCES.find(({ kind }) => kind === object.kind),
    object,
  }));
  return fileFacts(manifests, { get: async () => undefined, list: async () => [] });
}

test.each([
  ['no change', {}, []],
  ['garbage', '{"auths":[]}', []],
  ['a change to another registry', { 'other.example.com': 'a:b' }, [/^the image service.*when no host/]],
  [
    "a change to the agent's and the workloads' registry",
    { 'quay.io': 'a:b' },
    [
      /^the image service.*at once/,
      /^Deployment ci.builder at once/,
      /^Deployment ci.paused when it is resumed/,
    ],
  ],
])('a preview of %s names what would restart', async (_, logins, expected) => {
  const [stored, proposed] = [factsWith(), factsWith(source(logins))];
  const context = {
    settings,
    dependents: dependentsOf(settings),
    state: await readStateOrBlank({ facts: stored, installation }),
  };
  const found = [
    await previewImageService(context, stored, proposed),
    ...(await previewRestarts(context, stored, proposed)),
  ];
  expect(found.filter(Boolean).map((each) => `${each.workload} ${each.when}`)).toEqual(
    expected.map((pattern) => expect.stringMatching(pattern)),
  );
});

describe("with no recorded history, the image service's status", () => {
  const healthIn = async (facts) => {
    return (await imageServiceStatus.read({ settings, facts, installation })).rows.map(
      ({ health }) => health,
    );
  };

  test.each([
    ["is ok if its pod is newer than the copy's last write", [], 'ok'],
    ['cannot tell if its pod is older', [createdAt(5000, imageServicePod('service', 20_000))], 'unknown'],
    ['is failing if the copy is stale', [source({ 'quay.io': 'a:b' })], 'failing'],
  ])('%s', async (_, objects, health) => {
    expect(await healthIn(factsWith(...objects))).toEqual([health]);
  });

  test('is judged even if the hosts may not be read', async () => {
    const facts = factsWith(source({ 'quay.io': 'a:b' }));
    const list = (scope) =>
      scope.resource === hosts ? Promise.reject(new Unreadable('403')) : facts.list(scope);
    expect(await healthIn({ ...facts, list })).toEqual(['failing']);
  });
});
