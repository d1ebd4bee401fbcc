import {
  namedSource,
  unjudgedSource,
  type CredentialSource,
} from '../../../core/coverage/credential-source.ts';
import { judgeFields } from '../../../core/credentials/refused-fields.ts';
import { Unreadable, type Fact } from '../../../core/fact.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import { releaseIn, type Platform } from '../../../core/platform.ts';
import { meansGlobalSecret, type Field, type MachineOSConfigModel } from './model.ts';

/** Everything that judging one MachineOSConfig takes. */
export interface ConfigFacts {
  readonly platform: Platform;
  readonly global: Fact<Secret | undefined>;
  /** From the operator's namespace, by name. */
  readonly secrets: ReadonlyMap<string, Fact<Secret | undefined>>;
  /** The image pull secrets of `machine-os-puller`, without ours. */
  readonly linked: Fact<readonly string[]>;
  /** The other MachineOSConfigs that build into the same repository. */
  readonly sharing: Fact<readonly MachineOSConfigModel[]>;
  readonly dryRun: boolean;
  readonly now: number;
}

export const globalSource = ({ global }: ConfigFacts, field?: string): CredentialSource =>
  unjudgedSource(GLOBAL_SECRET, global, field);

export const secretNamed = ({ secrets }: ConfigFacts, name: string): Fact<Secret | undefined> =>
  secrets.has(name) ? secrets.get(name) : new Unreadable('it was not read');

/** The secret that a field names; undefined if it names none. */
export function sourceNamedIn(
  { path, value: name }: Field<string | undefined>,
  model: MachineOSConfigModel,
  facts: ConfigFacts,
  registry = model.builtImage?.repository ?? 'REGISTRY',
): CredentialSource | undefined {
  if (name === undefined) return undefined;
  if (meansGlobalSecret(model, name)) return globalSource(facts, path);
  return namedSource({ namespace: MCO_NAMESPACE, name }, secretNamed(facts, name), {
    field: path,
    registry,
    dryRun: facts.dryRun,
  });
}

/** The same for a secret that the operator decodes itself, in order to build. */
export function buildSourceNamedIn(
  field: Field<string | undefined>,
  model: MachineOSConfigModel,
  facts: ConfigFacts,
  registry?: string,
): CredentialSource | undefined {
  const source = sourceNamedIn(field, model, facts, registry);
  // The global secret's fields have a rule of their own.
  if (source?.state !== 'readable' || !source.secret || source.ref === GLOBAL_SECRET) return source;
  const { ref, secret } = source;
  const strict = releaseIn(facts.platform).decodesStrictly;
  return { ...source, findings: judgeFields({ ref, secret, strict, field: field.path }) };
}
