/** What uses each credential. */
import { entryFor } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { kubeletLookUp } from '../../core/credentials/kubelet-lookup.ts';
import { orNothing, orThrow, Unreadable } from '../../core/fact.ts';
import { groupBy } from '../../core/group-by.ts';
import { parseImage } from '../../core/images.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE, namespacedName, parseRef } from '../../core/names.ts';
import { KubeObject, type Pod, type Secret } from '../../core/objects.ts';
import { imagesOf, pullSecretsOf, secretsReadBy } from '../../core/pods.ts';
import type { CommandContext, UserApi } from '../../runtime/command.ts';
import { buildConfigs, cronJobs, workloads } from '../../runtime/resources.ts';
import { configsOf, readMachineConfigPools } from '../machine-config-pools/facts.ts';
import { entriesRenderedIn } from '../machine-config-pools/rendered.ts';
import { secretsNamedBy } from '../machine-os-config/core/model.ts';
import { storedModels } from '../machine-os-config/facts.ts';
import { readMachines } from '../machines/machines.ts';
import { questionAbout } from '../machines/question.ts';
import { loginsIn } from '../search/old-credentials.ts';
import { readUsers } from '../trace/users.ts';
import { Holdings, type Held } from './holdings.ts';

export interface Use {
  pods: number;
  /** A ServiceAccount, a workload or a build names a secret that has it, so it may be used at any time. */
  isNamed: boolean;
}

/** The pull secrets of what may start a pod at any time, though it has none now. */
async function readWouldPull(api: UserApi): Promise<string[]> {
  const names = new Set<string>();
  const note = ({ metadata }: KubeObject, references: readonly ({ name?: string } | undefined)[] = []) => {
    for (const each of references) names.add(namespacedName({ ...metadata, name: each?.name ?? '' }));
  };
  await Promise.all([
    ...Object.values(workloads).map((resource) =>
      api.scan({ resource }, (each) => note(each, each.spec?.template?.spec?.imagePullSecrets)),
    ),
    api.scan({ resource: cronJobs }, (job) =>
      note(job, job.spec?.jobTemplate?.spec?.template?.spec?.imagePullSecrets),
    ),
    // Only OpenShift has them.
    orNothing(
      api.scan({ resource: buildConfigs }, (config) =>
        note(
          config,
          Object.values(config.spec?.strategy ?? {}).map((each) => each.pullSecret),
        ),
      ),
    ),
  ]);
  return [...names];
}

/** A pod uses the credentials that its kubelet would try for its images, and any in a secret that it reads. */
export async function readUse(
  all: readonly Held[],
  namespace: string | undefined,
  { api, settings, facts }: CommandContext,
): Promise<Map<Held, Use>> {
  const use = new Map(all.map((held) => [held, { pods: 0, isNamed: false }]));
  const bySecret = groupBy(
    all.flatMap((held) => [...held.holdings].map(([name, holding]) => ({ name, held, holding }))),
    ({ name }) => name,
  );
  const global = settings.openshift ? [namespacedName(GLOBAL_SECRET)] : [];
  const onPod = (pod: Pod) => {
    const own = (names: string[]) => names.map((name) => namespacedName({ ...pod.metadata, name }));
    const repositories = imagesOf(pod).flatMap((image) => parseImage(image)?.repository ?? []);
    const pulling = [...own(pullSecretsOf(pod)), ...global]
      .flatMap((name) => bySecret.get(name) ?? [])
      .filter(({ held, holding }) => {
        const entries = new Map(holding.keys.map((key) => [key, entryFor(held.login)]));
        return repositories.some((repository) => kubeletLookUp(entries, repository).length > 0);
      });
    const reading = own(secretsReadBy(pod)).flatMap((name) => bySecret.get(name) ?? []);
    for (const own of new Set([...pulling, ...reading].map(({ held }) => use.get(held)))) if (own) own.pods++;
  };
  const [wouldPull, users, models] = await Promise.all([
    namespace === undefined ? readWouldPull(api) : [],
    readUsers([...bySecret.keys()].map(parseRef), api, { isWide: namespace === undefined, onPod }),
    namespace === undefined ? storedModels(settings, facts) : [],
  ]);
  const named = [
    ...wouldPull,
    ...[...users]
      .filter(([, { serviceAccounts, mayPush }]) => mayPush || serviceAccounts.length > 0)
      .map(([name]) => name),
    ...orThrow(models)
      .flatMap(secretsNamedBy)
      .map((name) => namespacedName({ namespace: MCO_NAMESPACE, name })),
  ];
  for (const { held } of named.flatMap((name) => bySecret.get(name) ?? [])) {
    Object.assign(use.get(held) ?? {}, { isNamed: true });
  }
  return use;
}

/** Adds the credentials that only nodes still have, and returns all that the nodes' configurations have. */
export async function addRendered(holdings: Holdings, { facts }: CommandContext): Promise<Held[]> {
  const configs = (await readMachineConfigPools(facts)).flatMap(configsOf).map(orThrow);
  return configs.flatMap((config) =>
    [...entriesRenderedIn(config)].flatMap(([key, entry]) =>
      loginsIn(entry).map((login) => holdings.note(key, login)),
    ),
  );
}

/** How many machines have it, by the same model as `trace`. */
export async function countMachines(
  { login, keys }: Held,
  source: Secret | undefined,
  context: CommandContext,
): Promise<number> {
  const retired = [{ key: showKey([...keys][0] ?? ''), login }];
  const { machines, unseen } = await readMachines(context, questionAbout(source, retired));
  if (unseen[0]) throw new Unreadable(`${unseen[0].name}: ${unseen[0].detail ?? ''}`);
  return machines.filter(({ credentials }) => credentials?.length).length;
}
