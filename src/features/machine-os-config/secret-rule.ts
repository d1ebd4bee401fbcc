/** Guards the secrets that stored MachineOSConfigs rely on. */
import { isManaged } from '../../core/coverage/credential-source.ts';
import { guardCoverage } from '../../core/coverage/guard.ts';
import {
  authFileOf,
  contentField,
  contentOf,
  entriesOf,
  formatOf,
  Unparseable,
} from '../../core/credentials/auth-file.ts';
import { newTrailingNewlines } from '../../core/credentials/changes.ts';
import { judgeFields } from '../../core/credentials/refused-fields.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { denies, finding, onePerEntry } from '../../core/findings.ts';
import { CORRECT_THE_FILE } from '../../core/fixes/commands.ts';
import { MCO_NAMESPACE, namespacedName, NODE_PULL_SECRET, PULLER_ACCOUNT, refOf } from '../../core/names.ts';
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
    contentOf(before) !== contentOf(after) &&
    !isManaged(before) &&
    before.metadata.name !== NODE_PULL_SECRET.name
  );
}

async function usesOf({ metadata: { name } }: Secret, settings: Settings, facts: Facts) {
  const [stored, linked] = await Promise.all([storedModels(settings, facts), readLinked(facts)]);
  const models = factOr(stored, []).filter((model) => secretsNamedBy(model).includes(name));
  const isLinked = factOr(linked, [] as string[]).includes(name);
  return {
    users: [
      ...models.map((model) => `MachineOSConfig ${model.name}`),
      ...(isLinked ? [`ServiceAccount ${PULLER_ACCOUNT}`] : []),
    ],
    isLinked,
    builds: models.some(({ pushSecret, baseSecret }) => [pushSecret.value, baseSecret.value].includes(name)),
    isUnsure: stored instanceof Unreadable,
  };
}

async function judgeUpdate(before: Secret, after: Secret, settings: Settings, facts: Facts) {
  const [ref, judgeWith] = [refOf(after), (secret: Secret) => judgeStoredWith(settings, facts, secret)];
  const [old, proposed] = await Promise.all([judgeWith(before), judgeWith(after)]);
  const losses = guardCoverage(old, proposed, ref, after);
  const file = authFileOf(after);
  if (file instanceof Unparseable) {
    const cause = proposed.findings.find(
      ({ code, secret }) => code === 'secret-unparseable' && secret === namespacedName(ref),
    );
    return cause && losses.some(denies)
      ? [{ ...cause, field: contentField(after), fixes: [CORRECT_THE_FILE] }]
      : losses;
  }
  // The operator decodes what it builds with, and what it merges for the nodes. It never sees an annotated secret.
  const [platform, uses] = [await readPlatform(settings, facts), await usesOf(after, settings, facts)];
  const isDecoded = uses.builds || (uses.isLinked && platform.hasImageRegistry === true);
  return onePerEntry([
    ...judgeFields({ ref, secret: after, before, strict: isDecoded && releaseIn(platform).decodesStrictly }),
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
    const { users, isUnsure } = await usesOf(write.before, settings, facts);
    return users.length > 0 || (isUnsure && write.after !== undefined);
  },

  async judge({ before, after }, facts) {
    if (!before) return [];
    if (after) return judgeUpdate(before, after, settings, facts);
    const secret = namespacedName(before.metadata);
    const users = someOf((await usesOf(before, settings, facts)).users, 5);
    return [finding('secret-in-use', `secret ${secret} is in use by ${users}`, { secret })];
  },
});
