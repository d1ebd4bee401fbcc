import { readFileSync } from 'node:fs';
import { digesterFor } from '../../src/core/digest.ts';
import { fingerprintOf } from '../../src/features/machine-pools/core/fingerprint.ts';
import { groupAsPool } from '../../src/features/machine-pools/core/machine-group.ts';
import { machinePoolAsPool } from '../../src/features/machine-pools/core/machine-pool.ts';
import { annotationsOf, isRolling } from '../../src/features/machine-pools/core/pool-record.ts';
import { planRoll } from '../../src/features/machine-pools/core/roll-plan.ts';
import { generatedData } from '../support/cluster-api.js';
import { awsMachinePool, cloudConfig, machinePool } from '../support/fixtures.js';

const STATE = 'pullguard.dev/bootstrap-state';
const print = (data) => fingerprintOf(Buffer.from(data), digesterFor(Buffer.from('a fixed key')));
const [A, B] = ['a', 'b'].map((content) => print(cloudConfig('abcdef.0123456789abcdef', content)));

/** One pool, and a replica that dies after each request for a roll, before it can record it. */
function poolWith(annotations) {
  const pool = machinePool('capi/pool');
  Object.assign(pool.metadata.annotations, annotations);
  pool.spec.replicas = 1;
  const object = awsMachinePool('capi/pool');
  object.metadata.generation = 1;
  const world = { pool: machinePoolAsPool(pool), infra: { rolls: 'when asked', object }, record: undefined };
  world.step = (fingerprint, { heldMs = 10, now = 1000 } = {}) => {
    const step = planRoll({ ...world, fingerprint, settleMs: 10, stallMs: 100, heldMs, idleMs: 0, now });
    world.record = step.record;
    if (step.ask) world.setTag(step.ask.request);
    return step;
  };
  world.setTag = (request) => {
    world.infra.request = request;
    object.metadata.generation++;
  };
  world.rolls = (...fingerprints) => fingerprints.map((each) => Boolean(world.step(each).ask));
  return world;
}

test('a replica that dies between the tag and its record causes no second roll', () => {
  const { step } = poolWith();
  const steps = [step(A), step(B), step(B, { heldMs: 4 }), step(B), step(B), step(B)];
  expect(steps.map(({ ask }) => Boolean(ask))).toEqual([false, false, false, true, false, false]);
  expect(steps[4].events).toMatchObject([
    { action: 'pool-rolled', changed: ['/etc/containerd/registries.toml'] },
  ]);
});

test.each([-3_600_000, 3_600_000])(
  "a change settles for as long when the other replica's clock is %i ms off",
  (skew) => {
    const { step } = poolWith();
    const now = 1e12;
    step(A, { now });
    step(B, { now: now + skew });
    expect(step(B, { now, heldMs: 4 })).toMatchObject({ waitMs: 6 });
    expect(step(B, { now, heldMs: 10 }).ask).toBeDefined();
  },
);

test('an old tag that is put back does not hide a return to its data', () => {
  const world = poolWith();
  expect(world.rolls(A, B, B, B)).toEqual([false, false, true, false]);
  const { request } = world.infra;
  expect(world.rolls(A, A, A)).toEqual([false, true, false]);
  world.setTag(request);
  expect(world.rolls(A, A, B, B)).toEqual([false, false, false, true]);
  expect(world.infra.request).not.toBe(request);
});

test('a claimed tag that may have been written and stripped waits for the record of that', () => {
  const world = poolWith();
  world.rolls(A, B);
  expect(world.step(B).ask.delayMs).toBe(0);
  world.setTag(undefined);
  expect(world.step(B).ask.delayMs).toBeGreaterThan(0);
});

describe('with no record of our own', () => {
  const released = (current) => ({
    [STATE]: JSON.stringify({ version: 1, subject: 'pool AWSMachinePool pool', current }),
  });
  const copy = annotationsOf(poolWith().step(A).record);

  test.each([
    ["version 0.1's annotation shows a change, which rolls", released(A), undefined, B, true],
    ['that annotation is from an export, and the tag shows the roll', released(A), `${B.value}-5`, B, false],
    [
      'version 0.1 could not fingerprint the data',
      released(A),
      undefined,
      print('version: v1alpha1\n'),
      false,
    ],
    ['the annotation is a copy, from any old export', copy, undefined, B, false],
  ])('%s', (_, annotations, tag, data, rolls) => {
    const world = poolWith(annotations);
    world.setTag(tag);
    expect(world.rolls(data, data, data)).toEqual([false, rolls, false]);
  });
});

describe('a roll whose old instances have gone, as the real controllers left it', () => {
  const recorded = (name) =>
    JSON.parse(readFileSync(new URL(`../fixtures/cluster-api/${name}.json`, import.meta.url)));
  const healthy = recorded('machinepool-healthy-after-roll');
  const asV1beta1 = ({ status: { deprecated, ...status }, ...pool }) => ({
    ...pool,
    apiVersion: 'cluster.x-k8s.io/v1beta1',
    status: { ...status, readyReplicas: deprecated.v1beta1.readyReplicas },
  });

  function isDone(pool) {
    const facts = {
      pool,
      infra: { rolls: 'when asked' },
      fingerprint: A,
      settleMs: 10,
      stallMs: 100,
      idleMs: 0,
    };
    const record = { ...planRoll(facts).record, roll: { by: 'pullguard', instances: ['gone'] } };
    return planRoll({ ...facts, record }).events.some(({ action }) => action === 'roll-done');
  }

  test.each([
    ['machinepool-healthy-after-roll', true],
    ['machinepool-one-replica-no-node-joined', false],
    ['machinepool-two-replicas-no-node-joined', false],
  ])('%s is done: %s', (name, done) => {
    expect([recorded(name), asV1beta1(recorded(name))].map(machinePoolAsPool).map(isDone)).toEqual([
      done,
      done,
    ]);
  });

  test('is not done while its status is still about the list before', () => {
    expect(isDone(machinePoolAsPool({ ...healthy, metadata: { ...healthy.metadata, generation: 20 } }))).toBe(
      false,
    );
  });

  test('of a MachineDeployment is not done while none of its Machines is available', () => {
    const machines = ['a', 'b'].map((name) => ({ metadata: { name } }));
    expect(isDone(groupAsPool(recorded('machinedeployment-rolling-after-rollout-after'), machines))).toBe(
      false,
    );
  });
});

describe('a pool with instances', () => {
  /** `see` plans until nothing more changes, and returns the actions. */
  function rolling(...ids) {
    const base = machinePoolAsPool(machinePool('capi/pool'));
    const infra = {
      rolls: 'when asked',
      object: awsMachinePool('capi/pool'),
      launch: { value: 'ami-1' },
      commandFor: (request) => `ask ${request}`,
    };
    const world = {
      infra,
      fingerprint: A,
      settleMs: 60_000,
      stallMs: 1e6,
      heldMs: 1e6,
      idleMs: 0,
      now: 1000,
      writtenAt: 1000,
    };
    world.has = (instances, ready = instances.length) => {
      world.pool = {
        ...base,
        instances,
        replicas: instances.length,
        ready,
        isWorking: ready === instances.length,
      };
      return world;
    };
    world.see = (more) => {
      Object.assign(world, more);
      return [1, 2, 3].flatMap(() => {
        const step = planRoll(world);
        if (step.ask) Object.assign(infra, { request: step.ask.request, accepted: step.ask.request });
        world.record = (step.ask?.after ?? step).record;
        world.message = step.events.at(-1)?.message ?? world.message;
        return [...step.events, ...(step.ask?.after.events ?? [])].map(({ action }) => action);
      });
    };
    world.has(ids).see();
    return world;
  }

  test('whose roll is asked for again is followed until the instances of that time have gone', () => {
    const world = rolling('a', 'b');
    world.see({ fingerprint: B });
    expect(world.has(['b', 'c']).see({ idleMs: 2e6 })).toEqual(['roll-stalled']);
    world.infra.request = world.infra.accepted = world.message.split('ask ')[1];
    world.see({ idleMs: 0 });
    expect([world.has(['c', 'd']).see(), world.has(['d', 'e']).see()]).toEqual([[], ['roll-done']]);
  });

  test.each([
    ['has no old instance left', ['d', 'e', 'f'], 2],
    ['has new instances that do not join, and old ones that work', ['b', 'c', 'd'], 2],
  ])('that %s is not told to try again', (_, instances, ready) => {
    const world = rolling('a', 'b', 'c');
    world.see({ fingerprint: B });
    expect(world.has(instances, ready).see({ idleMs: 2e6 })).toEqual(['roll-stalled']);
    expect(world.message).not.toContain('ask ');
  });

  test('that is scaled down in the middle still makes progress with each instance', () => {
    const world = rolling(...'abcdefgh');
    world.see({ fingerprint: B });
    const progress = ['bcdefghi', 'cdij', 'dijk'].map(
      (ids) => (world.has([...ids]).see(), world.record.roll.progress),
    );
    expect(progress).toEqual([...new Set(progress)].sort((a, b) => a - b));
  });

  test('that broke and was scaled to zero holds the others until some data has made a node', () => {
    const world = rolling('a');
    world.see({ fingerprint: B });
    world.has(['b'], 0).see();
    expect(world.has([]).see({ fingerprint: A })).toEqual(['bootstrap-changed', 'pool-rolled']);
    expect(isRolling(world.record)).toBe(true);
    expect(world.has(['c']).see()).toEqual(['roll-done']);
  });

  test("is not done with its provider's refresh just because the list that it started from was old", () => {
    const world = rolling('a', 'b');
    world.infra.launch = { value: 'ami-2', at: 1000 };
    expect(world.see({ fingerprint: B })).toEqual(['roll-by-provider']);
    expect([...world.has(['c', 'd']).see(), ...world.see({ idleMs: 6000 })]).toEqual([]);
    expect(world.has(['e', 'f']).see()).toEqual(['roll-done']);
  });

  test('that is made from an export of the middle of a roll is not rolled for later data', () => {
    const world = rolling('a');
    world.see({ fingerprint: B });
    Object.assign(world.pool.object.metadata, { uid: 'new', annotations: annotationsOf(world.record) });
    expect(world.has(['z']).see({ fingerprint: A })).toEqual(['roll-done', 'bootstrap-recorded']);
  });

  test('that is made from such an export after a later roll waits for no instance', () => {
    const world = rolling('a');
    world.see({ fingerprint: B });
    const annotations = annotationsOf(world.record);
    world.has(['b']).see({ fingerprint: A, now: 2000 });
    Object.assign(world.has(['c']).pool.object.metadata, { uid: 'new', annotations });
    expect([world.see(), world.record.roll]).toEqual([['roll-done', 'bootstrap-recorded'], undefined]);
  });

  test('that is a MachineDeployment and is moved in the middle of a roll is asked again, once its Machines are there', () => {
    const [first, second, moved] = ['a.1', 'a.2', 'b.2'].map((value) => ({
      value,
      parts: [['auth/key', value]],
      ofReferences: true,
    }));
    const world = rolling('a', 'b');
    world.see({ record: undefined, fingerprint: first });
    world.see({ fingerprint: second, outdated: ['a', 'b'] });
    Object.assign(world.pool.object.metadata, { uid: 'new', annotations: annotationsOf(world.record) });
    world.pool = { ...world.pool, instances: undefined, isWorking: false };
    const arriving = world.see({
      fingerprint: moved,
      outdated: [],
      obstacle: 'the cluster is paused',
      now: 2000,
    });
    expect(new Set(arriving)).toEqual(new Set(['bootstrap-changed', 'roll-waiting']));
    expect(world.has(['b', 'c']).see({ outdated: ['b'], obstacle: undefined })).toEqual(['pool-rolled']);
  });

  test('whose second refresh fails while its nodes work is told to try again', () => {
    const world = rolling('a', 'b');
    world.see({ fingerprint: B });
    world.has(['b', 'c'], 1).see({ fingerprint: A });
    world.has(['b', 'c']).see();
    expect([world.see({ idleMs: 2e6 }), world.message]).toEqual([
      ['roll-stalled'],
      expect.stringContaining('Fix: ask '),
    ]);
  });

  test.each([
    ['false', ['roll-not-needed']],
    ['true', ['bootstrap-changed', 'pool-rolled']],
  ])('whose join file gets a new version, with a flag that was false and is %s', (flag, actions) => {
    const withArguments = (version, lines) =>
      print(
        generatedData({}, { version }).replace(
          /(kubeletExtraArgs:\n)[^]*?a=b/,
          `$1${lines.map((line) => `          ${line}`).join('\n')}`,
        ),
      );
    const world = rolling('a');
    world.see({
      record: undefined,
      fingerprint: withArguments('v1beta3', ['a: "true"', 'b: "false"', 'c: "false"']),
    });
    const lines = Object.entries({ c: flag, b: 'false', a: 'true' }).map(
      ([name, value]) => `- { name: ${name}, value: "${value}" }`,
    );
    expect(world.see({ fingerprint: withArguments('v1beta4', lines) })).toEqual(actions);
  });
});
