/** What applying the files would set off in the cluster. */
import { agentCredentialIn, IMAGE_SERVICE_PODS } from '../features/bare-metal/observation.ts';
import { contentOf } from '../core/credentials/auth-file.ts';
import { MACHINE_API_DEPENDENT } from '../features/dependents/core/render.ts';
import { GLOBAL_SECRET, IMAGE_SERVICE, namespacedName } from '../core/names.ts';
import type { Settings } from '../core/settings.ts';
import { readPlatform } from '../runtime/platform-facts.ts';
import type { Facts } from '../runtime/facts.ts';
import { secrets } from '../runtime/resources.ts';
import { copiesOf, dependentsOf, renderWith } from '../features/dependents/copies.ts';

export interface Impact {
  readonly dependents: string[];
  readonly restarts: { readonly workload: string; readonly when: string }[];
}

export async function impactOf(settings: Settings, stored: Facts, proposed: Facts): Promise<Impact> {
  const impact: Impact = { dependents: [], restarts: [] };
  const [before, after] = await Promise.all([
    stored.get(secrets, GLOBAL_SECRET),
    proposed.get(secrets, GLOBAL_SECRET),
  ]);
  if (!after) return impact;

  for (const dependent of dependentsOf(settings)) {
    const old = before && (await renderWith(stored, before, dependent));
    const { content } = await renderWith(proposed, after, dependent);
    if (content === undefined || content === old?.content) continue;
    const copies = await copiesOf(dependent, proposed);
    for (const copy of copies) {
      impact.dependents.push(namespacedName(copy));
      for (const { kind, name } of dependent.restart) {
        const workload = `${kind} ${namespacedName({ namespace: copy.namespace, name })}`;
        if (!impact.restarts.some((restart) => restart.workload === workload)) {
          impact.restarts.push({ workload, when: 'at once' });
        }
      }
    }
    if (
      dependent === MACHINE_API_DEPENDENT &&
      copies.length > 0 &&
      (await stored.list(IMAGE_SERVICE_PODS)).length > 0
    ) {
      const platform = await readPlatform(settings, proposed);
      const [was, is] = [before, after].map((source) => agentCredentialIn(contentOf(source) ?? '', platform));
      const when =
        was === is
          ? 'when no host is running the agent'
          : "at once, since the agent image's credential changes";
      impact.restarts.push({ workload: `the image service, ${namespacedName(IMAGE_SERVICE)}`, when });
    }
  }
  return impact;
}
