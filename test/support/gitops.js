/** The ways in which admins and their tools write whole manifests back. */
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { tool } from '../../lab/tools.ts';
import { eventually } from './lab.js';
import { run } from './programs.js';

/** The real kubectl or oc, which has to succeed. */
export function useClient(cluster, name) {
  const client = async (args, input) => {
    const env = { KUBECONFIG: cluster.lab.plane.kubeconfig, HOME: cluster.lab.dir };
    let result;
    // `replace` reads the resourceVersion itself, and loses to a controller that writes in between.
    do result = await run(tool(name), args, { input, env });
    while (result.stderr.includes('the object has been modified'));
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };
  /** As it would be committed to Git: with its annotations, and without what only the server sets. */
  client.exported = async ({ apiVersion, kind, metadata: { namespace, name } }) => {
    const type = [kind, ...apiVersion.split('/').reverse()].join('.');
    const { metadata, spec } = JSON.parse(await client(['-n', namespace, 'get', type, name, '-o', 'json']));
    return JSON.stringify({
      apiVersion,
      kind,
      metadata: { namespace, name, annotations: metadata.annotations },
      spec,
    });
  };
  return client;
}

/** Puts the manifest back as soon as what `watched` picks from the object differs from it. */
export function selfHeal(cluster, manifest, watched) {
  let [running, healedAt] = [true, Date.now()];
  const gitOps = {
    heals: 0,
    quiet: () => eventually(() => expect(Date.now() - healedAt).toBeGreaterThan(1000), 20_000),
    stop: () => ((running = false), loop),
  };
  const loop = (async () => {
    for (; running; await sleep(5)) {
      const live = await cluster.read(manifest);
      if (isDeepStrictEqual(watched(live), watched(manifest))) continue;
      const metadata = { ...manifest.metadata, resourceVersion: live.metadata.resourceVersion };
      if ((await cluster.admin.replace({ ...manifest, metadata })).ok) gitOps.heals++;
      healedAt = Date.now();
    }
  })();
  return gitOps;
}
