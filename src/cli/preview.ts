/** What a change would set off in the cluster. It asks the reconciler's own planners, and carries nothing out. */
import { entriesOf } from '../core/credentials/auth-file.ts';
import { registryChanges, type RegistryChanges } from '../core/credentials/changes.ts';
import { namespacedName } from '../core/names.ts';
import { guardsMachineOSConfigs, sourceOf, type Settings } from '../core/settings.ts';
import { someOf } from '../core/text.ts';
import { previewImageService } from '../features/bare-metal/observation.ts';
import { copiesOf, isNamespaceGone } from '../features/dependents/copies.ts';
import { planCopy } from '../features/dependents/copy-plan.ts';
import { dependentsOf } from '../features/dependents/core/entry.ts';
import { describeProblem } from '../features/dependents/core/problems.ts';
import { shapeOf } from '../features/dependents/core/render.ts';
import { previewRestarts, type RestartPreview } from '../features/dependents/restart-facts.ts';
import { planDelivery } from '../features/machine-os-config/delivery.ts';
import { tryRead, type Facts } from '../runtime/facts.ts';
import { mapLimited } from '../runtime/limiter.ts';
import { withObjects } from '../runtime/overlay.ts';
import { secrets, validatingWebhooks } from '../runtime/resources.ts';
import { readStateOrBlank } from '../runtime/state.ts';
import type { Installation } from './installation.ts';

export interface Impact {
  /** If it is not, the rest is what installing it would do. */
  readonly installed: boolean;
  /** The keys of the source. */
  readonly registries: RegistryChanges;
  /** The secrets that would be written. */
  readonly dependents: readonly string[];
  /** Those that should follow, and would not. */
  readonly stuck: readonly { readonly name: string; readonly reason: string }[];
  /** The keys of what the nodes are given for built images, if that would change. */
  readonly nodeCredentials?: RegistryChanges;
  readonly restarts: readonly RestartPreview[];
}

async function planCopies(settings: Settings, stored: Facts, proposed: Facts) {
  const dependents = dependentsOf(settings);
  const copies = await Promise.all(dependents.map((dependent) => copiesOf(dependent, proposed)));
  const plans = await mapLimited(copies.flat(), async (copy) => {
    const seen = await proposed.get(secrets, copy);
    if (!seen && (await isNamespaceGone(copy.namespace, proposed))) return [];
    const [was, plan] = await Promise.all(
      [stored, proposed].map((facts) => planCopy(copy, seen, dependents, facts)),
    );
    return plan && (plan.action ?? plan.content !== was?.content) ? [{ copy, plan }] : [];
  });
  return plans.flat();
}

async function planRestarts(settings: Settings, { facts: stored, namespace }: Installation, proposed: Facts) {
  const context = {
    settings,
    dependents: dependentsOf(settings),
    state: await readStateOrBlank(stored, namespace),
  };
  const imageService = await previewImageService(context, stored, proposed);
  return [...(imageService ? [imageService] : []), ...(await previewRestarts(context, stored, proposed))];
}

/** Also returns the cluster as it would be once the copies have followed. */
export async function previewOf(
  settings: Settings,
  installation: Installation,
  proposed: Facts,
): Promise<{ impact: Impact; factsAfter: Facts }> {
  const stored = installation.facts;
  const source = sourceOf(settings);
  const [before, after] = await Promise.all(
    [stored, proposed].map(async (facts) => source && facts.get(secrets, source)),
  );
  const plans = await planCopies(settings, stored, proposed);
  const written = plans.filter(({ plan }) => plan.action === 'write');

  const copies = written.map(({ copy, plan }) => {
    const { type, key } = shapeOf(copy.dependent);
    return {
      metadata: { namespace: copy.namespace, name: copy.name },
      type,
      data: { [key]: plan.toWrite ?? '' },
    };
  });
  // A MachineOSConfig may deliver a secret that is itself a copy.
  const factsAfter = withObjects(
    proposed,
    secrets,
    new Map(copies.map((copy) => [namespacedName(copy.metadata), copy])),
  );
  const delivery = guardsMachineOSConfigs(settings) ? await planDelivery(factsAfter) : undefined;

  const restarts = written.length > 0 ? await planRestarts(settings, installation, proposed) : [];

  const webhooks = await tryRead(stored.get(validatingWebhooks, { name: 'pullguard' }));
  const impact = {
    installed: webhooks !== undefined,
    registries: registryChanges(entriesOf(before), entriesOf(after)),
    dependents: written.map(({ copy }) => namespacedName(copy)),
    stuck: plans
      .filter(({ plan }) => !plan.action && plan.state !== 'fresh' && plan.problems.length > 0)
      .map(({ copy, plan }) => ({
        name: namespacedName(copy),
        reason: plan.problems.map(describeProblem).join('; '),
      })),
    nodeCredentials: delivery?.write?.registries,
    restarts,
  };
  return { impact, factsAfter };
}

const MOST_NAMED = 10;

const describeKeys = (changes: RegistryChanges): string[] =>
  Object.entries(changes).flatMap(([verb, keys]) => (keys.length > 0 ? [`${verb} ${someOf(keys, 50)}`] : []));

/** The first few of a long list, and a count of the rest. */
const firstOf = (label: string, items: readonly string[]): string[] => [
  ...items.slice(0, MOST_NAMED).map((item) => `${label}: ${item}`),
  ...(items.length > MOST_NAMED ? [`${label}: ${items.length - MOST_NAMED} more, which -o json lists`] : []),
];

export const keyLines = (registries: RegistryChanges): string[] =>
  describeKeys(registries).map((line) => `keys ${line}`);

export function impactLines({
  installed,
  registries,
  dependents,
  stuck,
  nodeCredentials,
  restarts,
}: Impact): string[] {
  const effects = [
    ...firstOf(
      'would change',
      dependents.map((name) => `secret ${name}`),
    ),
    ...firstOf(
      'would not change',
      stuck.map(({ name, reason }) => `secret ${name}: ${reason}`),
    ),
    ...(nodeCredentials ? [`would deliver to the nodes: ${describeKeys(nodeCredentials).join('; ')}`] : []),
    ...firstOf(
      'would restart',
      restarts.map(({ workload, when }) => `${workload}, ${when}`),
    ),
  ];
  return [
    ...keyLines(registries),
    ...(effects.length > 0 && !installed
      ? ['pullguard is not installed, so none of the following would happen by itself.']
      : []),
    ...(effects.length > 0 ? effects : ['No dependent would change, and nothing would restart.']),
  ];
}
