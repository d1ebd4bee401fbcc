/** The commands that are suggested for a copy. Each is meant to be pasted as it stands. */
import type { Ref } from '../../../core/names.ts';
import { sh } from '../../../core/text.ts';
import type { Settings } from '../../../core/values/settings.ts';

const clientIn = ({ openshift }: Settings, namespace: string) =>
  sh`${openshift ? 'oc' : 'kubectl'} -n ${namespace}`;

/** The links go first, so that none is left to a deleted secret. */
export function deleteCopy(
  settings: Settings,
  { namespace, name }: Ref,
  accounts: readonly string[],
): string {
  const client = clientIn(settings, namespace);
  const withoutLink = `del(.imagePullSecrets[]? | select(.name == "${name}"))`;
  const unlink = (account: string) =>
    `${client} ${sh`get serviceaccount ${account} -o json | jq ${withoutLink}`} | ${client} replace -f -`;
  return [...accounts.map(unlink), `${client} ${sh`delete secret ${name}`}`].join(' && ');
}

export const createAccount = (settings: Settings, { namespace, name }: Ref): string =>
  `${clientIn(settings, namespace)} ${sh`create serviceaccount ${name}`}`;

export const ROLE_LOST =
  'pullguard has lost its Role in this namespace, as happens when a namespace is recreated';
