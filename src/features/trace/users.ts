/** The ServiceAccounts and the pods that use some secrets. */
import { Unreadable, type Fact } from '../../core/fact.ts';
import { linkedSecrets } from '../../core/links.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject } from '../../core/objects.ts';
import { hasFinished, pullSecretsOf, secretsReadBy } from '../../core/pods.ts';
import { someOf } from '../../core/text.ts';
import type { UserApi } from '../../runtime/command.ts';
import type { Key } from '../../runtime/facts.ts';
import { pods, serviceAccounts } from '../../runtime/resources.ts';

export interface Users {
  readonly serviceAccounts: string[];
  readonly pods: string[];
  /** Something reads it other than to pull, as a build does in order to push. */
  mayPush: boolean;
}

/** Past this many namespaces, one list of the whole cluster is quicker than one for each. */
const MOST_NAMESPACES = 10;

/** By each secret's `namespace/name`. */
export async function readUsers(keys: readonly Key[], api: UserApi): Promise<Map<string, Users>> {
  const users = new Map(
    keys.map((key): [string, Users] => [
      namespacedName(key),
      { serviceAccounts: [], pods: [], mayPush: false },
    ]),
  );
  const note = (
    kind: 'serviceAccounts' | 'pods',
    { metadata }: KubeObject,
    toPull: string[],
    toRead: string[],
  ) => {
    for (const name of new Set([...toPull, ...toRead])) {
      const own = users.get(namespacedName({ ...metadata, name }));
      own?.[kind].push(metadata.name);
      if (own && toRead.includes(name)) own.mayPush = true;
    }
  };
  const namespaces = [...new Set(keys.map(({ namespace }) => namespace))];
  for (const namespace of namespaces.length > MOST_NAMESPACES ? [undefined] : namespaces) {
    await Promise.all([
      api.scan({ resource: serviceAccounts, namespace }, (account) =>
        note(
          'serviceAccounts',
          account,
          linkedSecrets(account),
          (account.secrets ?? []).flatMap(({ name }) => name ?? []),
        ),
      ),
      api.scan({ resource: pods, namespace }, (pod) => {
        if (!hasFinished(pod)) note('pods', pod, pullSecretsOf(pod), secretsReadBy(pod));
      }),
    ]);
  }
  return users;
}

export function describeUsers(users: Fact<Users | undefined>): string[] {
  if (users instanceof Unreadable) return [`what uses it could not be read (${users.message})`];
  const { serviceAccounts: accounts = [], pods: running = [] } = users ?? {};
  return [
    ...(accounts.length > 0 ? [`ServiceAccounts ${someOf(accounts, 3)}`] : []),
    ...(running.length > 0 ? [`pods ${someOf(running, 3)}`] : []),
  ];
}
