/** Signs that the rotation is being made in the wrong place. */
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { keysWithin, normaliseKey } from '../../core/credentials/lookup.ts';
import { orThrow } from '../../core/fact.ts';
import { finding, type Finding } from '../../core/findings.ts';
import { MCO_NAMESPACE, namespacedName, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { sh } from '../../core/text.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { secrets } from '../../runtime/resources.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { secretsNamedBy } from '../machine-os-config/core/model.ts';
import { storedModels } from '../machine-os-config/facts.ts';

/** A write to a secret that something keeps is undone, and the old credential is then in use again. */
export async function whyKept(secret: Secret, context: CommandContext): Promise<Finding[]> {
  const keeper = await readKeeper(secret, context);
  if (!keeper) return [];
  const name = namespacedName(secret.metadata);
  const origin = keeper.state === 'ours' ? 'rotate the secret that it is made from' : keeper.fix;
  const fixes = [origin, 'to write it all the same, add --force'];
  return [
    finding('secret-kept', `${keeper.name} keeps secret ${name}, and would put the old credential back`, {
      secret: name,
      fixes,
    }),
  ];
}

/** The secrets that pullguard knows the purpose of. */
async function readKnownSecrets({ settings, facts }: CommandContext): Promise<{ ref: Ref; role: string }[]> {
  const models = orThrow(await storedModels(settings, facts));
  return [
    ...models.flatMap((model) =>
      secretsNamedBy(model).map((name) => ({
        ref: { namespace: MCO_NAMESPACE, name },
        role: `${name === model.pushSecret.value ? 'the push secret' : 'a secret'} of MachineOSConfig ${model.name}`,
      })),
    ),
    ...settings.dependents.flatMap(({ name, mergeWith }) =>
      mergeWith.map((ref) => ({ ref, role: `which the dependent ${name} merges with` })),
    ),
  ];
}

/** Merged into the source, a push credential would go to every node. */
export async function keysOfOtherSecrets(
  context: CommandContext,
  source: Secret,
  after: Secret,
): Promise<Finding[]> {
  const own = new Set(entriesOf(source).keys().map(normaliseKey));
  const added = [...entriesOf(after).keys()].filter((key) => !own.has(normaliseKey(key)));
  const findings = new Map<string, Finding>();
  for (const { ref, role } of added.length > 0 ? await readKnownSecrets(context) : []) {
    const entries = entriesOf(await context.facts.get(secrets, ref));
    for (const key of added.filter((each) => entries.has(each) || keysWithin(entries, each).length > 0)) {
      const [registry, secret, name] = [showKey(key), namespacedName(ref), namespacedName(source.metadata)];
      const message = `${name} has no key ${registry}, but secret ${secret} has, ${role}`;
      const fixes = [
        `to rotate that secret, add ${sh`--secret ${secret}`}`,
        `to give the credential to all that has ${name}, add ${sh`--secret ${name}`}`,
      ];
      findings.set(
        `${key} ${secret}`,
        findings.get(`${key} ${secret}`) ??
          finding('key-of-another-secret', message, { secret, registry, fixes }),
      );
    }
  }
  return [...findings.values()];
}
