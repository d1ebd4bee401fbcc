import { weCreated, type Copy } from './core/copy.ts';
import { describeProblem } from './core/problems.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { memo } from '../../core/memo.ts';
import {
  GLOBAL_SECRET,
  namespacedName,
  MANAGED_BY,
  MCO_NAMESPACE,
  NODE_PULL_SECRET,
} from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { judgeContent, platformRequirements } from '../pull-secret/core/global-secret.ts';
import { guardsMachineOSConfigs } from '../../core/settings.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { planDelivery } from '../machine-os-config/delivery.ts';
import { tryRead, type Facts } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { copiesOf, copyAt, dependentsOf, isNamespaceGone } from './copies.ts';
import { planCopy } from './copy-plan.ts';
import type { StatusContext } from '../../runtime/status.ts';

const OUR_SECRETS = { resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') };

export async function surveySource({ settings, facts, verifier }: StatusContext): Promise<Finding[]> {
  const source = await facts.get(secrets, GLOBAL_SECRET);
  if (!source) return [finding('secret-missing', `secret ${namespacedName(GLOBAL_SECRET)} does not exist`)];
  const platform = await readPlatform(settings, facts);
  return [
    ...judgeContent(undefined, source),
    ...platformRequirements(source, platform, Date.now()).findings,
    ...((await verifier?.globalSecret(source, platform)) ?? []),
  ];
}

const byLabel = memo(
  (listed: readonly Secret[]) => new Map(listed.map((each) => [namespacedName(each.metadata), each])),
);

/** One request serves all of a selector's copies, however many they are. */
const readCopy = async (copy: Copy, facts: Facts) =>
  copy.dependent.namespaceSelector
    ? byLabel(await facts.list({ resource: secrets, name: copy.name })).get(namespacedName(copy))
    : facts.get(secrets, copy);

async function surveyCopy(copy: Copy, { settings, facts }: StatusContext) {
  const name = namespacedName(copy);
  const seen = await readCopy(copy, facts);
  if (!seen && (await isNamespaceGone(copy.namespace, facts))) {
    const notes = ['its namespace is terminating or does not exist'];
    return { name, state: 'no-namespace', notes, wouldChange: [] };
  }
  const plan = await planCopy(copy, seen, dependentsOf(settings), facts);
  return {
    name,
    state: plan.waitMs ? 'rotating' : (plan.state ?? 'unknown'),
    notes: plan.problems.map(describeProblem),
    wouldChange: [
      ...(plan.action ? [`${seen ? 'rewrite' : 'create'} secret ${name}`] : []),
      ...plan.links.map(
        ({ account }) => `link ${copy.name} to ServiceAccount ${namespacedName(account.metadata)}`,
      ),
    ],
  };
}

/** A MachineOSConfig is judged as if its delivery were made, so one that is not has to show here. */
async function surveyDelivery({ settings, facts }: StatusContext) {
  const due = guardsMachineOSConfigs(settings) ? await planDelivery(facts) : undefined;
  if (!due) return [];
  const name = namespacedName({ namespace: MCO_NAMESPACE, name: NODE_PULL_SECRET });
  const notes = ['the nodes do not have what the MachineOSConfigs ask for'];
  return [
    {
      name,
      state: due.seen ? 'stale' : 'missing',
      notes,
      wouldChange: [`deliver node credentials in secret ${name}`],
    },
  ];
}

export async function surveyDependents(surveyor: StatusContext) {
  const { settings, facts } = surveyor;
  // One request for all of our own copies, which the reads below then find answered.
  await tryRead(facts.list(OUR_SECRETS));
  const copies = await Promise.all(dependentsOf(settings).map((dependent) => copiesOf(dependent, facts)));
  const declared = await mapLimited(copies.flat(), (copy) => surveyCopy(copy, surveyor));
  return [...declared, ...(await surveyDelivery(surveyor))];
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export async function surveyLeftBehind({ settings, facts }: StatusContext): Promise<string[]> {
  const ours = (await facts.list(OUR_SECRETS)).filter(weCreated);
  const isWanted = async ({ metadata: { namespace = '', name } }: Secret) =>
    (await copyAt({ namespace, name }, dependentsOf(settings), facts)) !== undefined;
  const wanted = await mapLimited(ours, isWanted);
  return ours.filter((_, index) => !wanted[index]).map(({ metadata }) => namespacedName(metadata));
}
