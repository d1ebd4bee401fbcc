/** Gathers what the MachineOSConfig rule needs. */
import { linkedSecrets } from '../../core/links.ts';
import { notChecked } from '../../core/findings.ts';
import { knownOr, mapKnown, Unknown, type Known } from '../../core/fact.ts';
import { layeringOf, secretsNamedBy, type Layering } from './core/model.ts';
import { memo } from '../../core/memo.ts';
import {
  GLOBAL_SECRET,
  isObjectName,
  MCO_NAMESPACE,
  NODE_PULL_SECRET,
  PULLER_ACCOUNT,
  sameRef,
} from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { LayeringFacts } from './core/config-facts.ts';
import { judgeLayering } from './core/judge.ts';
import { only, together, type Judgement } from '../../core/coverage/requirement.ts';
import { guardsLayering, type Settings } from '../../core/settings.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { known, type Facts } from '../../runtime/facts.ts';
import { machineOSConfigs, secrets, serviceAccounts } from '../../runtime/resources.ts';

export const PULLER = { namespace: MCO_NAMESPACE, name: PULLER_ACCOUNT };

export const readSecret = (facts: Facts, name: string): Promise<Secret | undefined> =>
  isObjectName(name) ? facts.get(secrets, { namespace: MCO_NAMESPACE, name }) : Promise.resolve(undefined);

export const readLinked = memo((facts: Facts) =>
  known(facts.get(serviceAccounts, PULLER).then(linkedSecrets)),
);

const readLayerings = memo((facts: Facts) =>
  known(facts.list({ resource: machineOSConfigs }).then((configs) => configs.map(layeringOf))),
);

export const storedLayerings = (settings: Settings, facts: Facts): Promise<Known<readonly Layering[]>> =>
  guardsLayering(settings) ? readLayerings(facts) : Promise.resolve([]);

const readShared = memo(async (facts: Facts) => {
  const [global, linked, stored] = await Promise.all([
    known(facts.get(secrets, GLOBAL_SECRET)),
    readLinked(facts),
    readLayerings(facts),
  ]);
  return {
    global,
    // Ours is left out: it follows the annotations, and the rule works out what they will put there.
    linked: mapKnown(linked, (names) => names.filter((name) => name !== NODE_PULL_SECRET)),
    delivering: mapKnown(stored, (layerings) =>
      layerings.filter(({ deliveredSecret }) => deliveredSecret.value),
    ),
  };
});

export async function gather(
  layering: Layering,
  settings: Settings,
  facts: Facts,
  dryRun = false,
): Promise<LayeringFacts> {
  const [platform, { global, linked, delivering }] = await Promise.all([
    readPlatform(settings, facts),
    readShared(facts),
  ]);
  const sharing = mapKnown(delivering, (others) =>
    others.filter(
      ({ name, builtImage }) =>
        name !== layering.name && builtImage?.repository === layering.builtImage?.repository,
    ),
  );
  const names = new Set([
    ...secretsNamedBy(layering),
    ...knownOr(linked, []),
    ...knownOr(sharing, []).flatMap(({ deliveredSecret }) => deliveredSecret.value ?? []),
  ]);
  const found = await Promise.all(
    [...names].map(async (name) => [name, await known(readSecret(facts, name))] as const),
  );
  return { platform, global, secrets: new Map(found), linked, sharing, dryRun, now: Date.now() };
}

export const judgeConfig = async (
  layering: Layering,
  settings: Settings,
  facts: Facts,
  dryRun = false,
): Promise<Judgement> => judgeLayering(layering, await gather(layering, settings, facts, dryRun));

/** Judges every stored MachineOSConfig as if this secret were stored. */
export async function judgeStoredWith(settings: Settings, facts: Facts, secret: Secret): Promise<Judgement> {
  const stored = await storedLayerings(settings, facts);
  if (stored instanceof Unknown) return only(notChecked('the MachineOSConfigs that use it', stored));
  const judgements = stored.map(async (layering) => {
    const gathered = await gather(layering, settings, facts);
    const swapped = sameRef(secret.metadata, GLOBAL_SECRET)
      ? { global: secret }
      : { secrets: new Map(gathered.secrets).set(secret.metadata.name, secret) };
    return judgeLayering(layering, { ...gathered, ...swapped });
  });
  return together(await Promise.all(judgements));
}
