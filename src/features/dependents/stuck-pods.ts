/** Pods that cannot pull, because they never got a copy that their ServiceAccount is to link. */
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { kubeletLookUp } from '../../core/credentials/kubelet-lookup.ts';
import { parseImage } from '../../core/images.ts';
import { linkedSecrets } from '../../core/links.ts';
import { namespacedName } from '../../core/names.ts';
import { isBeingDeleted, type Pod } from '../../core/objects.ts';
import { accountOf, listsOwnSecrets, pullSecretsOf, pullsOf, recreatePod } from '../../core/pods.ts';
import { clientFor } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { pods, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copiesIn } from './copies.ts';
import { dependentsOf, includesAccount } from './core/entry.ts';

/** With more, one request for the whole cluster is cheaper. */
const MOST_NAMESPACES = 10;

const failingImages = (pod: Pod) =>
  pullsOf(pod).flatMap(({ state, reference }) => (state === 'failing' && parseImage(reference)) || []);

async function describe(pod: Pod, { settings, facts }: CommandContext): Promise<Row[]> {
  const ref = accountOf(pod);
  const lacking = await copiesIn(
    ref.namespace,
    dependentsOf(settings),
    facts,
    (entry) => includesAccount(entry.serviceAccounts, ref.name) && !pullSecretsOf(pod).includes(entry.name),
  );
  for (const copy of lacking) {
    const entries = entriesOf(await facts.get(secrets, copy));
    if (!failingImages(pod).some(({ repository }) => kubeletLookUp(entries, repository).length > 0)) continue;
    const account = await facts.get(serviceAccounts, ref);
    const name = `pod ${namespacedName(pod.metadata)}`;
    if (listsOwnSecrets(pod, account)) {
      const detail = `it cannot pull, and lists pull secrets of its own, so it does not get ${copy.name}`;
      return [
        {
          health: 'note',
          state: 'not linked',
          name,
          detail,
          fix: `add ${copy.name} to the imagePullSecrets in its manifest or template`,
        },
      ];
    }
    const unless =
      pullSecretsOf(pod).length > 0
        ? `. If its template lists pull secrets, add ${copy.name} there instead`
        : '';
    const detail = `it cannot pull: it was made before ServiceAccount ${ref.name} linked ${copy.name}, and so never gets it${unless}`;
    const once = linkedSecrets(account).includes(copy.name) ? '' : 'once the link is made, ';
    return [
      { health: 'failing', state: 'stuck', name, detail, fix: once + recreatePod(pod, clientFor(settings)) },
    ];
  }
  return [];
}

export const stuckPodsStatus: Section = {
  title: 'Pods',
  async read(context) {
    const linking = context.settings.dependents.filter((entry) => entry.serviceAccounts.length > 0);
    const named = new Set(linking.flatMap(({ namespaces }) => namespaces ?? [undefined]));
    const stuck: Pod[] = [];
    const visit = (pod: Pod) => !isBeingDeleted(pod) && failingImages(pod).length > 0 && stuck.push(pod);
    await Promise.all(
      (named.has(undefined) || named.size > MOST_NAMESPACES ? [undefined] : [...named]).map((namespace) =>
        context.api.scan({ resource: pods, namespace, phase: 'Pending' }, visit),
      ),
    );
    const rows = (await mapLimited(stuck, (pod) => describe(pod, context))).flat();
    return {
      rows,
      json: { stuckPods: rows.map(({ name, state }) => ({ name: name.replace('pod ', ''), state })) },
    };
  },
};
