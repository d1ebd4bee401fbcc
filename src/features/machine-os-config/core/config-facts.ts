import { Unknown, type Known } from '../../../core/fact.ts';
import { meansGlobalSecret, type Field, type Layering } from './model.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import type { Platform } from '../../../core/platform.ts';
import { namedHolder, takenAsItIs, type Holder } from '../../../core/coverage/credential-source.ts';

/** Everything that judging one MachineOSConfig takes. */
export interface LayeringFacts {
  readonly platform: Platform;
  readonly global: Known<Secret | undefined>;
  /** From the operator's namespace, by name. */
  readonly secrets: ReadonlyMap<string, Known<Secret | undefined>>;
  /** The image pull secrets of `machine-os-puller`, without ours. */
  readonly linked: Known<readonly string[]>;
  /** The other MachineOSConfigs that build into the same repository. */
  readonly sharing: Known<readonly Layering[]>;
  readonly dryRun: boolean;
  readonly now: number;
}

export const globalHolder = ({ global }: LayeringFacts, field?: string): Holder =>
  takenAsItIs(GLOBAL_SECRET, global, field);

export const secretNamed = ({ secrets }: LayeringFacts, name: string): Known<Secret | undefined> =>
  secrets.has(name) ? secrets.get(name) : new Unknown('it was not read');

/** The secret that a field names; undefined if it names none. */
export function holderIn(
  { path, value: name }: Field<string | undefined>,
  layering: Layering,
  facts: LayeringFacts,
  registry = layering.builtImage?.repository ?? 'REGISTRY',
): Holder | undefined {
  if (name === undefined) return undefined;
  if (meansGlobalSecret(layering, name)) return globalHolder(facts, path);
  return namedHolder({ namespace: MCO_NAMESPACE, name }, secretNamed(facts, name), {
    field: path,
    registry,
    dryRun: facts.dryRun,
  });
}
