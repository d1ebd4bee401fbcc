/** Guards the secrets that stored MachineOSConfigs rely on. */
import { authFileOf, contentOf, entriesOf, formatOf, Unparseable } from '../../core/credentials/auth-file.ts';
import { denies, finding, type Finding } from '../../core/findings.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { secretsNamedBy } from './core/model.ts';
import { namespacedName, MCO_NAMESPACE, NODE_PULL_SECRET, PULLER_ACCOUNT } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { guardCoverage } from '../../core/coverage/guard.ts';
import { isManaged } from '../../core/coverage/credential-source.ts';
import { hygieneOfChange } from '../../core/credentials/hygiene.ts';
import type { Settings } from '../../core/settings.ts';
import { someOf } from '../../core/text.ts';
import type { Write } from '../../core/verdict.ts';
import type { Rule } from '../../runtime/admission.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { judgeStoredWith, readLinked, storedModels } from './facts.ts';

/** Decided without reading the content. What OpenShift or we keep is not ours to judge, only to miss when it goes. */
function isCandidate({ before, after }: Write<Secret>): boolean {
  if (before?.metadata.namespace !== MCO_NAMESPACE || !formatOf(before)) return false;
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
  if (!(file instanceof Unparseable)) {
    return [...losses, ...hygieneOfChange(namespacedName(ref), entriesOf(before), file)];
  }
  const cause = proposed.findings.find(
    ({ code, secret }) => code === 'secret-unparseable' && secret === namespacedName(ref),
  );
  return cause && losses.some(denies) ? [cause, ...losses] : losses;
}

export const referencedSecretRule = (settings: Settings): Rule<Secret> => ({
  resource: secrets,
  mode: settings.machineOSConfig.mode,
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
