/** The running pods that could not pull their images again once a key is gone. */
import { coverageOf, isAnonymous, pullAccess } from '../../core/coverage/coverage.ts';
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { kubeletLookUp } from '../../core/credentials/kubelet-lookup.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { groupBy } from '../../core/group-by.ts';
import { commonScope, hostOf, parseImage, type Image } from '../../core/images.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { routesOf } from '../../core/platform.ts';
import { hasFinished, imagesOf, pullSecretsOf } from '../../core/pods.ts';
import { plural, someOf } from '../../core/text.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { CommandContext, UserApi } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { pods, secrets } from '../../runtime/resources.ts';

interface Pull {
  readonly namespace: string;
  readonly image: Image;
  readonly pullSecrets: readonly string[];
  readonly pods: string[];
}

/** The kubelet offers the pod's secrets and the global one. For mirrors, CRI-O reads the global one itself. */
async function hasCredential(
  { namespace, image, pullSecrets }: Pull,
  settings: Settings,
  facts: Facts,
): Promise<boolean> {
  const own = await Promise.all(pullSecrets.map((name) => facts.get(secrets, { namespace, name })));
  const global = settings.openshift ? await facts.get(secrets, GLOBAL_SECRET) : undefined;
  if ([...own, global].some((secret) => kubeletLookUp(entriesOf(secret), image.repository).length > 0)) {
    return true;
  }
  if (!global) return isAnonymous(image.repository, settings.anonymousRegistries);
  const routes = routesOf(await readPlatform(settings, facts), Date.now());
  return coverageOf(entriesOf(global), image, pullAccess(image), routes).covered;
}

async function readPulls(api: UserApi): Promise<Pull[]> {
  const pulls = new Map<string, Pull>();
  await api.scan({ resource: pods }, (pod) => {
    const { namespace = '' } = pod.metadata;
    const pullSecrets = pullSecretsOf(pod);
    const images = hasFinished(pod) ? [] : imagesOf(pod).flatMap((reference) => parseImage(reference) ?? []);
    for (const image of images) {
      const key = [
        pullSecrets.length > 0 && namespace,
        pullSecrets,
        image.repository,
        pullAccess(image),
      ].join(' ');
      const pull = pulls.get(key) ?? { namespace, image, pullSecrets, pods: [] };
      pull.pods.push(namespacedName(pod.metadata));
      pulls.set(key, pull);
    }
  });
  return [...pulls.values()];
}

/** `proposed` has the new source, and the copies as they would follow it. */
export async function strandedPods(
  { settings, api, facts: stored }: CommandContext,
  proposed: Facts,
): Promise<Finding[]> {
  const losing = await mapLimited(await readPulls(api), async (pull) =>
    !(await hasCredential(pull, settings, proposed)) && (await hasCredential(pull, settings, stored))
      ? [pull]
      : [],
  );
  return [...groupBy(losing.flat(), ({ image }) => hostOf(image.repository)).values()].map((pulls) => {
    const registry = commonScope(pulls.map(({ image }) => image.repository));
    const names = [...new Set(pulls.flatMap((pull) => pull.pods))];
    const message = `${plural(names.length, 'running pod')} would have no credential for ${registry} at the next pull: ${someOf(names, 10)}`;
    return finding('pods-lose-credential', message, { registry });
  });
}
