/** Guards the secrets that stored MachineOSConfigs rely on. */
import { isManaged } from '../../core/coverage/credential-source.ts';
import { guardCoverage } from '../../core/coverage/guard.ts';
import {
  authFileOf,
  contentOf,
  dataKeyOf,
  entriesOf,
  formatOf,
  Unparseable,
} from '../../core/credentials/auth-file.ts';
import { newTrailingNewlines } from '../../core/credentials/newline.ts';
import { judgeFields } from '../../core/credentials/refused-fields.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { denies, finding, onePerEntry, type Finding } from '../../core/findings.ts';
import { CORRECT_THE_FILE } from '../../core/fixes/commands.ts';
import { MCO_NAMESPACE, namespacedName, NODE_PULL_SECRET, PULLER_ACCOUNT } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { releaseIn } from '../../core/platform.ts';
import { someOf } from '../../core/text.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Write } from '../../core/verdict.ts';
import type { Rule } from '../../runtime/admission.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { secretsNamedBy } from './core/model.ts';
import { judgeStoredWith, readLinked, storedModels } from './facts.ts';

const concerns = (secret: Secret): boolean =>
  secret.metadata.namespace === MCO_NAMESPACE && formatOf(secret) !== undefined;

/** Decided without reading the content. What OpenShift or we keep is not ours to judge, only to miss when it goes. */
function isCandidate({ before, after }: Write<Secret>): boolean {
  if (!before || !concerns(before)) return false;
  if (!after) return true;
  return (
    contentOf(before) !== contentOf(after) && !isManaged(before) && before.metadata.name !== NODE_PULL_SECRET
  );
}

async function usersOf({ metadata: { name } }: Secret, settings: Settings, facts: Facts): Promise<string[]> {
  const [stored, linked] = await Promise.all([storedModels(settings, facts), readLinked(facts)]);
  return [
    ...factOr(stored, [])
      .filter((model) => secretsNamedBy(model).includes(name))
      .map((model) => `MachineOSConfig ${model.name}`),
    ...(factOr(linked, [] as string[]).includes(name) ? [`ServiceAccount ${PULLER_ACCOUNT}`] : []),
  ];
}

/** The operator decodes what it builds with, and what it merges for the nodes. It never sees an annotated secret. */
async function isDecodedStrictly(name: string, settings: Settings, facts: Facts): Promise<boolean> {
  const [platform, stored, linked] = await Promise.all([
    readPlatform(settings, facts),
    storedModels(settings, facts),
    readLinked(facts),
  ]);
  const builds = factOr(stored, []).some(({ pushSecret, baseSecret }) =>
    [pushSecret.value, baseSecret.value].includes(name),
  );
  const merges = platform.hasImageRegistry === true && factOr(linked, [] as string[]).includes(name);
  return releaseIn(platform).decodesStrictly && (builds || merges);
}

async function judgeUpdate(
  before: Secret,
  after: Secret,
  settings: Settings,
  facts: Facts,
): Promise<Finding[]> {
  const ref = { namespace: MCO_NAMESPACE, name: after.metadata.name };
  const [old, proposed] = await Promise.all([
    judgeStoredWith(settings, facts, before),
    judgeStoredWith(settings, facts, after),
  ]);
  const losses = guardCoverage(old, proposed, ref, after);
  const file = authFileOf(after);
  if (file instanceof Unparseable) {
    const cause = proposed.findings.find(
      ({ code, secret }) => code === 'secret-unparseable' && secret === namespacedName(ref),
    );
    return cause && losses.some(denies)
      ? [{ ...cause, field: `data[${dataKeyOf(after)}]`, fixes: [CORRECT_THE_FILE] }]
      : losses;
  }
  const strict = await isDecodedStrictly(ref.name, settings, facts);
  return onePerEntry([
    ...judgeFields({ ref, secret: after, before, strict, field: `data[${dataKeyOf(after)}]` }),
    ...losses,
    ...newTrailingNewlines(namespacedName(ref), entriesOf(before), file.entries),
  ]);
}

export const referencedSecretRule = (settings: Settings): Rule<Secret> => ({
  resource: secrets,
  mode: settings.machineOSConfig.mode,
  concerns,
  needsLiveFacts: isCandidate,
  async applies(write, facts) {
    if (!write.before || !isCandidate(write)) return false;
    const unsure = write.after && (await storedModels(settings, facts)) instanceof Unreadable;
    return unsure === true || (await usersOf(write.before, settings, facts)).length > 0;
  },

  async judge({ before, after }, facts) {
    if (!before) return [];
    if (after) return judgeUpdate(before, after, settings, facts);
    const secret = namespacedName(before.metadata);
    const users = someOf(await usersOf(before, settings, facts), 5);
    return [finding('secret-in-use', `secret ${secret} is in use by ${users}`, { secret })];
  },
});
