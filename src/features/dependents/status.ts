import { weCreated, type Copy } from './core/copy.ts';
import { describeProblem } from './core/problems.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { memo } from '../../core/memo.ts';
import { GLOBAL_SECRET, label, MANAGED_BY, MCO_NAMESPACE, NODE_PULL_SECRET } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { judgeContent, platformUses } from '../pull-secret/core/global-secret.ts';
import { guardsLayering } from '../../core/settings.ts';
import { inLanes } from '../../runtime/limiter.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { planDelivery } from '../machine-os-config/delivery.ts';
import { known, type Facts } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { copiesOf, copyAt, dependentsOf, isClosed } from './copies.ts';
import { planCopy } from './copy-plan.ts';
import type { Surveyor } from '../../runtime/status.ts';

const OUR_SECRETS = { resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') };

export async function surveySource({ settings, facts, verifier }: Surveyor): Promise<Finding[]> {
  const source = await facts.get(secrets, GLOBAL_SECRET);
  if (!source) return [finding('secret-missing', `secret ${label(GLOBAL_SECRET)} does not exist`)];
  const platform = await readPlatform(settings, facts);
  return [
    ...judgeContent(undefined, source),
    ...platformUses(source, platform, Date.now()).findings,
    ...((await verifier?.globalSecret(source, platform)) ?? []),
  ];
}

const byLabel = memo(
  (listed: readonly Secret[]) => new Map(listed.map((each) => [label(each.metadata), each])),
);

/** One request serves all of a selector's copies, however many they are. */
const readCopy = async (copy: Copy, facts: Facts) =>
  copy.dependent.namespaceSelector
    ? byLabel(await facts.list({ resource: secrets, name: copy.name })).get(label(copy))
    : facts.get(secrets, copy);

async function surveyCopy(copy: Copy, { settings, facts }: Surveyor) {
  const name = label(copy);
  const seen = await readCopy(copy, facts);
  if (!seen && (await isClosed(copy.namespace, facts))) {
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
      ...plan.links.map(({ account }) => `link ${copy.name} to ServiceAccount ${label(account.metadata)}`),
    ],
  };
}

/** A MachineOSConfig is judged as if its delivery were made, so one that is not has to show here. */
async function surveyDelivery({ settings, facts }: Surveyor) {
  const due = guardsLayering(settings) ? await planDelivery(facts) : undefined;
  if (!due) return [];
  const name = label({ namespace: MCO_NAMESPACE, name: NODE_PULL_SECRET });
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

export async function surveyDependents(surveyor: Surveyor) {
  const { settings, facts } = surveyor;
  // One request for all of our own copies, which the reads below then find answered.
  await known(facts.list(OUR_SECRETS));
  const copies = await Promise.all(dependentsOf(settings).map((dependent) => copiesOf(dependent, facts)));
  const declared = await inLanes(copies.flat(), (copy) => surveyCopy(copy, surveyor));
  return [...declared, ...(await surveyDelivery(surveyor))];
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export async function surveyLeftBehind({ settings, facts }: Surveyor): Promise<string[]> {
  const ours = (await facts.list(OUR_SECRETS)).filter(weCreated);
  const isWanted = async ({ metadata: { namespace = '', name } }: Secret) =>
    (await copyAt({ namespace, name }, dependentsOf(settings), facts)) !== undefined;
  const wanted = await inLanes(ours, isWanted);
  return ours.filter((_, index) => !wanted[index]).map(({ metadata }) => label(metadata));
}
