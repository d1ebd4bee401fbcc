/** `trace` on many objects of many kinds, beside kubectl's listing of the same kinds. */
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Manifest } from '../lab/admin.ts';
import { minimalCrd } from '../lab/crds.ts';
import { Lab, sampleCluster } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import * as make from '../lab/objects.ts';
import { BUNDLE } from '../lab/replica.ts';
import { tool } from '../lab/tools.ts';
import { configMaps, type Resource } from '../src/runtime/resources.ts';
import { NAMESPACES, someSecret } from './commands.ts';
import { measureProgram, nextLogins, printHeader, printRow, show, times } from './measure.ts';

const CUSTOM_KINDS = times(97, (index): Resource => ({
  ...configMaps,
  kind: `Kind${index}`,
  plural: `kind${index}s`,
  group: `group${index % 20}.example.com`,
}));

/** A fifth each are Secrets, ConfigMaps and pods, and the rest are of the custom kinds. */
function someObject(index: number): Manifest {
  const own = Math.floor(index / 5);
  const ref = `team-${own % NAMESPACES}/object-${index}`;
  const image = `registry.example.com/team/app-${own % 200}@sha256:${randomBytes(32).toString('hex')}`;
  const settings = times(20, (line) => ({
    name: `SETTING_${line}`,
    value: `https://service-${line}.example.com/v1`,
  }));
  const metadata = { labels: { 'app.kubernetes.io/name': `app-${own % 200}` } };
  if (index % 5 === 0) return someSecret(own);
  if (index % 5 === 1) {
    return make.object('v1', 'ConfigMap', ref, {
      metadata,
      data: { 'app.json': JSON.stringify(settings, null, 2) },
    });
  }
  if (index % 5 === 2) {
    return make.object('v1', 'Pod', ref, {
      metadata,
      spec: { containers: [{ name: 'app', image, env: settings.slice(10) }] },
    });
  }
  const { group = '', kind = '' } = CUSTOM_KINDS[index % CUSTOM_KINDS.length] ?? {};
  return make.object(`${group}/v1`, kind, ref, { metadata, spec: { image, settings: settings.slice(10) } });
}

export async function search(dir: string): Promise<void> {
  printHeader('objects of 100 kinds', '`trace`', 'kubectl', 'as fast');
  const [old, current] = [0, 1].map(() => make.authFile(nextLogins())) as [string, string];
  const teams = times(NAMESPACES, (index) => make.namespace(`team-${index}`));
  const crds = CUSTOM_KINDS.map((resource) => minimalCrd(resource));
  const lab = await Lab.start({ dir, seed: [...sampleCluster(), ...teams, ...crds] });
  await lab.admin.apply(make.globalSecret(current));
  writeFileSync(join(dir, 'old.json'), old);
  const there = ['--kubeconfig', lab.plane.kubeconfig];
  const kinds = ['secrets', 'configmaps', 'pods', ...CUSTOM_KINDS.map(({ plural }) => plural)].join();
  let made = 0;
  for (const count of [10_000, 100_000]) {
    await applyAll(
      lab.admin,
      times(count - made, (index) => someObject(made + index)),
    );
    made = count;
    const ours = await measureProgram(process.execPath, [BUNDLE, 'trace', join(dir, 'old.json'), ...there]);
    const theirs = await measureProgram(tool('kubectl'), [
      'get',
      kinds,
      '-A',
      '-o',
      'json',
      `--cache-dir=${dir}/cache`,
      ...there,
    ]);
    printRow(
      show(count),
      ...[ours, theirs].map(({ ms, mib }) => `${show(ms)} ms, ${show(mib)} MiB`),
      `${show(theirs.ms / ours.ms)}x`,
    );
  }
  await lab.stop();
}
