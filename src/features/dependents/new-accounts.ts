/** Links a ServiceAccount as it is created. A pod gets its account's links only once, and cannot precede the account. */
import { orNothing } from '../../core/fact.ts';
import { linkChange } from '../../core/links.ts';
import type { ServiceAccount } from '../../core/objects.ts';
import { READ_TIMEOUT_MS, type Mutator } from '../../runtime/admission.ts';
import { secrets, serviceAccounts } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { copiesIn } from './copies.ts';
import type { Values } from './copy-reconciler.ts';
import { isObstacle, stateOf } from './core/copy.ts';
import { includesAccount } from './core/entry.ts';

export const linkNewAccounts = (
  { cluster, recorderFor }: Runtime,
  values: Values,
): Mutator<ServiceAccount> => ({
  resource: serviceAccounts,
  async mutate({ before, after, dryRun }) {
    if (before || !after) return undefined;
    const { namespace = '', name } = after.metadata;
    // Live, since the namespace is often only milliseconds old.
    const copies = await copiesIn(
      namespace,
      values.current().dependents,
      cluster.live(READ_TIMEOUT_MS),
      (dependent) => includesAccount(dependent.serviceAccounts, name),
    );
    let account = after;
    for (const copy of copies) {
      // The copy may come later, since the kubelet reads it at each try. Someone else's secret is never linked.
      const seen = await orNothing(cluster.cached().get(secrets, copy));
      const change = isObstacle(stateOf(copy, seen, undefined))
        ? undefined
        : linkChange(account, copy.name, true);
      if (!change) continue;
      const { imagePullSecrets, metadata } = change.patch;
      const annotations = { ...account.metadata.annotations, ...metadata.annotations } as Record<
        string,
        string
      >;
      account = { metadata: { ...account.metadata, annotations }, imagePullSecrets };
      const message = `Linked the image pull secret ${copy.name} as the account was created`;
      if (!dryRun) recorderFor(serviceAccounts, account).log('account-linked', message);
    }
    const { metadata, imagePullSecrets } = account;
    return account === after
      ? undefined
      : { '/metadata/annotations': metadata.annotations, '/imagePullSecrets': imagePullSecrets };
  },
});
