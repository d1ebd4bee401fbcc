/** Installs over what each release really stored. The fixtures say how they were made. */
import { readFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { nextSecond, setInstances } from '../../lab/machines.ts';
import { Group } from '../support/cluster-api.js';
import { base64, bootstrapSecret, machinePool, namespace, secret } from '../support/fixtures.js';
import {
  crdsWithMachines,
  decoded,
  eventually,
  must,
  sampleCluster,
  steadily,
  useLab,
} from '../support/lab.js';

const stored = (name) => JSON.parse(readFileSync(new URL(`../fixtures/${name}.json`, import.meta.url)));

async function restore({ admin }, objects) {
  const uids = [];
  for (const each of objects.filter(({ kind }) => kind !== 'Secret')) {
    const { metadata } = await admin.apply({ ...each, metadata: { ...each.metadata, uid: undefined } });
    if (each.metadata.uid) uids.push([each.metadata.uid, metadata.uid]);
  }
  // The records name the objects by their UIDs, or by the start of those, and the API server has made new ones.
  const renamed = (text) =>
    uids.reduce(
      (all, [old, now]) => all.replaceAll(old, now).replaceAll(old.slice(0, 8), now.slice(0, 8)),
      text,
    );
  function withNewUids([key, value]) {
    if (key.endsWith('.json')) return [key, base64(renamed(decoded(value)))];
    if (!key.endsWith('.gz')) return [key, value];
    return [key, gzipSync(renamed(`${gunzipSync(Buffer.from(value, 'base64'))}`)).toString('base64')];
  }
  // The secrets were written later than the workloads, and Kubernetes records that to the second.
  await nextSecond();
  for (const each of objects.filter(({ kind }) => kind === 'Secret')) {
    await admin.apply({ ...each, data: Object.fromEntries(Object.entries(each.data).map(withNewUids)) });
  }
}

describe.each([1, 2])('from format %i', (format) => {
  const { values, objects } = stored(`stored-format-${format}`);
  const ofKind = (...kinds) => objects.filter(({ kind }) => kinds.includes(kind));
  const named = (kind, name) => ofKind(kind).find(({ metadata }) => metadata.name === name);
  const WORKLOADS = ofKind('Deployment', 'StatefulSet', 'DaemonSet');
  const [POD] = ofKind('Pod');

  const useRestoredLab = () =>
    useLab({
      values: null,
      seed: [...sampleCluster(), namespace('ci'), namespace('capi')],
      prepare: (cluster) => restore(cluster, objects),
    });

  const disruptionsIn = (cluster) =>
    ['workload-restarted', 'pool-rolled', 'image-service-restarted']
      .flatMap((action) => cluster.log({ action }).map(({ object }) => `${object.kind} ${object.name}`))
      .sort();

  describe('with nothing changed', () => {
    const cluster = useRestoredLab();
    const specs = () =>
      Promise.all(
        [...WORKLOADS, ...ofKind('AWSMachinePool'), POD].map(
          async (each) => (await cluster.read(each))?.spec,
        ),
      );

    test('an upgrade restarts and rolls nothing, and misses no later change', async () => {
      const expected = [];
      async function disrupts(...more) {
        expected.push(...more);
        await eventually(() => expect(disruptionsIn(cluster)).toEqual(expected.sort()));
      }
      const before = await specs();
      await cluster.lab.install(values);
      await steadily(async () => expect(await specs()).toEqual(before), 3000);
      await disrupts();
      for (const each of [...WORKLOADS, named('MachinePool', 'rolled'), named('MachinePool', 'waiting')]) {
        const kept = Object.entries(each.metadata.annotations).filter(
          ([key]) => !key.endsWith('/bootstrap-state'),
        );
        expect((await cluster.read(each)).metadata.annotations).toMatchObject(Object.fromEntries(kept));
      }

      const resume = { metadata: { annotations: { 'cluster.x-k8s.io/paused': null } } };
      must(await cluster.admin.patch(named('MachinePool', 'waiting'), resume));
      await disrupts('MachinePool waiting');

      const pools = ofKind('MachinePool').map(({ metadata }) => metadata.name);
      for (const name of pools) {
        const data = decoded(named('Secret', name).data.value).replace(/first|second/, 'third');
        await cluster.admin.apply(bootstrapSecret(`capi/${name}`, data));
      }
      await disrupts(...pools.map((name) => `MachinePool ${name}`));

      must(await cluster.rotate({ 'quay.io': 'release:after-the-upgrade' }));
      await disrupts('Deployment builder', 'StatefulSet builder', 'DaemonSet builder', 'Pod service');
      await cluster.admin.apply(secret('ci/extra', { 'extra.example.com': 'extra:second' }));
      await disrupts('Deployment merging');
      await steadily(disrupts);

      expect(cluster.log().filter(({ action }) => action?.startsWith('record-'))).toEqual([]);
      for (const history of ofKind('ConfigMap')) {
        const entriesIn = ({ data }) => JSON.parse(data['history.json']).entries;
        expect(entriesIn(await cluster.read(history))).toEqual(expect.arrayContaining(entriesIn(history)));
      }
    });
  });

  describe('while no replica runs', () => {
    const cluster = useRestoredLab();

    test('a change that is made during the upgrade is not missed either', async () => {
      await cluster.admin.apply(secret('ci/extra', { 'extra.example.com': 'extra:second' }));
      const data = decoded(named('Secret', 'untouched').data.value).replace('first', 'third');
      await cluster.admin.apply(bootstrapSecret('capi/untouched', data));
      await cluster.lab.install(values);
      await eventually(() =>
        expect(disruptionsIn(cluster)).toEqual(['Deployment merging', 'MachinePool untouched']),
      );
    });
  });
});

describe.each([1, 2])('from format %i, in the middle of a roll', (format) => {
  const { values, objects } = stored(`mid-roll-format-${format}`);
  const cluster = useLab({
    values: null,
    seed: [namespace('capi'), namespace('pullguard')],
    crds: crdsWithMachines(),
    prepare: (restored) => restore(restored, objects),
  });
  const logged = (action) => cluster.log({ action }).map(({ object }) => object.name);
  const replace = (joined) =>
    setInstances(cluster.admin, machinePool('capi/rolling'), ['i-3', 'i-4'], joined);

  test('nothing rolls anew, not even a MachineDeployment that has the annotation and older content', async () => {
    const group = await new Group(cluster, 'annotated').start();
    await group.stop();
    await group.setContent('second');
    await replace(false);
    await cluster.lab.install(values);
    await steadily(() => expect([...logged('pool-rolled'), ...logged('roll-done')]).toEqual([]), 3000);
    expect(logged('bootstrap-recorded')).toEqual(['annotated']);

    // Format 1 has no record of a roll, and did not make one pool wait for another.
    await replace(true);
    const expected = format === 1 ? [[], []] : [['rolling'], ['queued']];
    const outcome = () => expect([logged('roll-done'), logged('pool-rolled')]).toEqual(expected);
    await eventually(outcome);
    await steadily(outcome, 2000);
  });
});
