/** The ServiceAccounts and the pods that use some secrets. */
import { orNothing, Unreadable, type Fact } from '../../core/fact.ts';
import { linkedSecrets } from '../../core/links.ts';
import { namespacedName } from '../../core/names.ts';
import type { KubeObject, Pod } from '../../core/objects.ts';
import { hasFinished, pullSecretsOf, secretsReadBy } from '../../core/pods.ts';
import { someOf } from '../../core/text.ts';
import { namespacesToScan, type UserApi } from '../../runtime/command.ts';
import type { Key } from '../../runtime/facts.ts';
import { buildConfigs, cronJobs, pods, serviceAccounts } from '../../runtime/resources.ts';

export interface Users {
  readonly serviceAccounts: string[];
  readonly pods: string[];
  /** Something reads it other than to pull, as a build does in order to push. */
  mayPush: boolean;
}

/** By each secret's `namespace/name`. `onPod` sees each running pod of their namespaces, or with `isWide` of all. */
export async function readUsers(
  keys: readonly Key[],
  api: UserApi,
  { isWide = false, onPod }: { isWide?: boolean; onPod?: (pod: Pod) => void } = {},
): Promise<Map<string, Users>> {
  const users = new Map(
    keys.map((key): [string, Users] => [
      namespacedName(key),
      { serviceAccounts: [], pods: [], mayPush: false },
    ]),
  );
  const usersOf = ({ metadata }: KubeObject, names: readonly (string | undefined)[]) =>
    [...new Set(names)].flatMap((name = '') => users.get(namespacedName({ ...metadata, name })) ?? []);
  const noteReader = (object: KubeObject, names: readonly (string | undefined)[]) => {
    for (const own of usersOf(object, names)) own.mayPush = true;
  };
  const note = (kind: 'serviceAccounts' | 'pods', object: KubeObject, toPull: string[], toRead: string[]) => {
    for (const own of usersOf(object, [...toPull, ...toRead])) own[kind].push(object.metadata.name);
    noteReader(object, toRead);
  };
  const namespaces = [...new Set(keys.map(({ namespace }) => namespace))];
  for (const namespace of namespacesToScan(namespaces, isWide)) {
    await Promise.all([
      api.scan({ resource: cronJobs, namespace }, ({ metadata, spec }) =>
        noteReader({ metadata }, secretsReadBy({ metadata, spec: spec?.jobTemplate?.spec?.template?.spec })),
      ),
      // Only OpenShift has them.
      orNothing(
        api.scan({ resource: buildConfigs, namespace }, (config) =>
          noteReader(config, [config.spec?.output?.pushSecret?.name]),
        ),
      ),
      api.scan({ resource: serviceAccounts, namespace }, (account) =>
        note(
          'serviceAccounts',
          account,
          linkedSecrets(account),
          (account.secrets ?? []).flatMap(({ name }) => name ?? []),
        ),
      ),
      api.scan({ resource: pods, namespace }, (pod) => {
        if (hasFinished(pod)) return;
        note('pods', pod, pullSecretsOf(pod), secretsReadBy(pod));
        onPod?.(pod);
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
