/** What a change would set off in the cluster. It asks the reconciler's own planners, and carries nothing out. */
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { registryChanges, type RegistryChanges } from '../../core/credentials/changes.ts';
import { namespacedName } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { guardsMachineOSConfigs, sourceOf, type Settings } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { withObjects } from '../../runtime/overlay.ts';
import { secrets } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { previewImageService } from '../bare-metal/observation.ts';
import { copiesOf, isNamespaceGone } from '../dependents/copies.ts';
import { planCopy } from '../dependents/copy-plan.ts';
import { dependentsOf } from '../dependents/core/entry.ts';
import { describeProblem } from '../dependents/core/problems.ts';
import { shapeOf } from '../dependents/core/render.ts';
import { previewRestarts, type RestartPreview } from '../dependents/restart-facts.ts';
import { planDelivery } from '../machine-os-config/delivery.ts';

export interface Impact {
  /** If it is not, the rest is what installing it would do. */
  readonly installed: boolean;
  /** Completes "pullguard …", if none of it would happen as things are. */
  readonly whyIdle?: string;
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

async function planRestarts(command: CommandContext, proposed: Facts) {
  const { settings, facts: stored } = command;
  const context = { settings, dependents: dependentsOf(settings), state: await readStateOrBlank(command) };
  const imageService = await previewImageService(context, stored, proposed);
  return [...(imageService ? [imageService] : []), ...(await previewRestarts(context, stored, proposed))];
}

/** Also returns the cluster as it would be once the copies have followed. */
export async function previewOf(
  context: CommandContext,
  proposed: Facts,
): Promise<{ impact: Impact; factsAfter: Facts }> {
  const { settings, facts: stored, installation } = context;
  const source = sourceOf(settings);
  const [before, after] = await Promise.all(
    [stored, proposed].map(async (facts) => source && facts.get(secrets, source)),
  );
  const plans = await planCopies(settings, stored, proposed);
  const written = plans.filter(({ plan }) => plan.action === 'write');

  const copies = written.map(({ copy: { namespace, name, dependent }, plan }): [string, Secret] => {
    const { type, key } = shapeOf(dependent);
    return [
      `${namespace}/${name}`,
      { metadata: { namespace, name }, type, data: { [key]: plan.toWrite ?? '' } },
    ];
  });
  // A MachineOSConfig may deliver a secret that is itself a copy.
  const factsAfter = withObjects(proposed, secrets, new Map(copies));
  const delivery = guardsMachineOSConfigs(settings) ? await planDelivery(factsAfter) : undefined;
  const impact = {
    installed: installation.state !== 'absent',
    whyIdle: installation.whyIdle,
    registries: registryChanges(entriesOf(before), entriesOf(after)),
    dependents: written.map(({ copy }) => namespacedName(copy)),
    stuck: plans
      .filter(({ plan }) => !plan.action && plan.state !== 'fresh' && plan.problems.length > 0)
      .map(({ copy, plan }) => ({
        name: namespacedName(copy),
        reason: plan.problems.map(describeProblem).join('; '),
      })),
    nodeCredentials: delivery?.write?.registries,
    restarts: written.length > 0 ? await planRestarts(context, proposed) : [],
  };
  return { impact, factsAfter };
}
