import type { LinkChange } from '../core/links.ts';
import { serviceAccounts } from './resources.ts';
import type { Runtime } from './runtime.ts';

export async function changeLink({ cluster, recorderFor }: Runtime, change: LinkChange): Promise<void> {
  const { account, secret, linked, patch } = change;
  await cluster.patch(serviceAccounts, account, patch);
  const message = `${linked ? 'Linked' : 'Unlinked'} the image pull secret ${secret}`;
  recorderFor(serviceAccounts, account).log(linked ? 'account-linked' : 'account-unlinked', message);
}
