/** Pods that cannot pull, because they never got a copy that their ServiceAccount is to link. */
import { entriesOf, loginOf, sameCredential, type Entries } from '../../core/credentials/auth-file.ts';
import { kubeletLookUp } from '../../core/credentials/kubelet-lookup.ts';
import { parseImage } from '../../core/images.ts';
import { linkedSecrets } from '../../core/links.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { isBeingDeleted, type Pod } from '../../core/objects.ts';
import { accountOf, listsOwnSecrets, pullSecretsOf, pullsOf, recreatePod } from '../../core/pods.ts';
import { clientFor } from '../../core/values/settings.ts';
import { namespacesToScan, type CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Row, Section } from '../../runtime/report.ts';
import { pods, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copiesIn, copiesOf } from './copies.ts';
import { dependentsOf, includesAccount } from './core/entry.ts';

const failingImages = (pod: Pod) =>
  pullsOf(pod).flatMap(({ state, reference }) => (state === 'failing' && parseImage(reference)) || []);

/** On OpenShift every pod is offered the global secret, so a link to the same credential would change nothing. */
function addsTo(global: Entries, copy: Entries, repository: string): boolean {
  const loginsIn = (entries: Entries) =>
    kubeletLookUp(entries, repository).map(({ entry }) => loginOf(entry));
  return loginsIn(copy).some((login) => !loginsIn(global).some((other) => sameCredential(login, other)));
}

async function describe(pod: Pod, { settings, facts }: CommandContext): Promise<Row[]> {
  const ref = accountOf(pod);
  const lacking = await copiesIn(
    ref.namespace,
    dependentsOf(settings),
    facts,
    (entry) => includesAccount(entry.serviceAccounts, ref.name) && !pullSecretsOf(pod).includes(entry.name),
  );
  const global = entriesOf(settings.openshift ? await facts.get(secrets, GLOBAL_SECRET) : undefined);
  for (const copy of lacking) {
    const entries = entriesOf(await facts.get(secrets, copy));
    if (!failingImages(pod).some(({ repository }) => addsTo(global, entries, repository))) continue;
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
    const linking = dependentsOf(context.settings).filter((entry) => entry.serviceAccounts.length > 0);
    const copies = await Promise.all(linking.map((entry) => copiesOf(entry, context.facts)));
    const named = new Set(copies.flat().map(({ namespace }) => namespace));
    const stuck: Pod[] = [];
    const visit = (pod: Pod) => !isBeingDeleted(pod) && failingImages(pod).length > 0 && stuck.push(pod);
    await Promise.all(
      namespacesToScan([...named]).map((namespace) => context.api.scan({ resource: pods, namespace }, visit)),
    );
    const rows = (await mapLimited(stuck, (pod) => describe(pod, context))).flat();
    return {
      rows,
      json: { stuckPods: rows.map(({ name, state }) => ({ name: name.replace('pod ', ''), state })) },
    };
  },
};
