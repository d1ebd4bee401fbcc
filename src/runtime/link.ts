import type { LinkChange } from '../core/links.ts';
import { serviceAccounts } from './resources.ts';
import type { Runtime } from './runtime.ts';

export async function changeLink(
  { cluster, recorder }: Runtime,
  { account, secret, linked, patch }: LinkChange,
): Promise<void> {
  await cluster.patch(serviceAccounts, account, patch);
  recorder.log({
    action: linked ? 'account-linked' : 'account-unlinked',
    resource: serviceAccounts,
    object: account,
    message: `${linked ? 'Linked' : 'Unlinked'} the image pull secret ${secret}`,
  });
}
