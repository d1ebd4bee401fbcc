import { weCreated } from '../../core/dependents/copy.ts';
import { describeProblem } from '../../core/dependents/problems.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { GLOBAL_SECRET, label, MANAGED_BY, MCO_NAMESPACE, NODE_PULL_SECRET } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { judgeContent, platformUses } from '../../core/rules/global-secret.ts';
import { guardsLayering, type Dependent } from '../../core/settings.ts';
import { inLanes } from '../../engine/lanes.ts';
import { readPlatform } from '../../engine/platform-facts.ts';
import { planDelivery } from '../../machine-os-config/delivery.ts';
import type { Facts } from '../../ports/facts.ts';
import { secrets } from '../../ports/resources.ts';
import { copiesOf, copyAt, dependentsOf, isClosed } from '../../pull-secret/copies.ts';
import { planCopy } from '../../pull-secret/copy-plan.ts';
import type { Surveyor } from './surveyor.ts';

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

async function surveyDependent(dependent: Dependent, facts: Facts) {
  const copies = await copiesOf(dependent, facts);
  // One request for a selector's copies, however many they are.
  const listed =
    dependent.namespaceSelector && (await facts.list({ resource: secrets, name: dependent.name }));
  const byNamespace = listed && new Map(listed.map((secret) => [secret.metadata.namespace, secret]));
  return inLanes(copies, async (copy) => {
    const seen = byNamespace ? byNamespace.get(copy.namespace) : await facts.get(secrets, copy);
    if (!seen && (await isClosed(copy.namespace, facts))) {
      return {
        name: label(copy),
        state: 'no-namespace',
        notes: ['its namespace is terminating or does not exist'],
        wouldChange: [],
      };
    }
    const {
      state = 'unknown',
      action,
      links,
      problems,
      waitMs,
    } = await planCopy(copy, seen, [dependent], facts);
    const wouldChange = [
      ...(action ? [`${seen ? 'rewrite' : 'create'} secret ${label(copy)}`] : []),
      ...links.map(({ account }) => `link ${copy.name} to ServiceAccount ${label(account.metadata)}`),
    ];
    return {
      name: label(copy),
      state: waitMs ? 'rotating' : state,
      notes: problems.map(describeProblem),
      wouldChange,
    };
  });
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
  const declared = dependentsOf(surveyor.settings).map((dependent) =>
    surveyDependent(dependent, surveyor.facts),
  );
  return (await Promise.all([...declared, surveyDelivery(surveyor)])).flat();
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export async function surveyLeftBehind({ settings, facts }: Surveyor): Promise<string[]> {
  const ours = (
    await facts.list({ resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') })
  ).filter(weCreated);
  const isWanted = async ({ metadata: { namespace = '', name } }: Secret) =>
    (await copyAt({ namespace, name }, dependentsOf(settings), facts)) !== undefined;
  const wanted = await inLanes(ours, isWanted);
  return ours.filter((_, index) => !wanted[index]).map(({ metadata }) => label(metadata));
}
