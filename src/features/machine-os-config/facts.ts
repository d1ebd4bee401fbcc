/** Gathers what the MachineOSConfig rule needs. */
import { combine, findingsOnly, type Judgement } from '../../core/coverage/requirement.ts';
import { factOr, mapFact, orNothing, orThrow, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import { notChecked } from '../../core/findings.ts';
import type { Image } from '../../core/images.ts';
import { linkedSecrets } from '../../core/links.ts';
import { memo } from '../../core/memo.ts';
import {
  GLOBAL_SECRET,
  isObjectName,
  MCO_NAMESPACE,
  NODE_PULL_SECRET,
  PULLER_ACCOUNT,
  sameRef,
} from '../../core/names.ts';
import type { MachineOSConfig, Secret } from '../../core/objects.ts';
import { releaseIn } from '../../core/platform.ts';
import { guardsMachineOSConfigs, type Settings } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { machineOSConfigs, secrets, serviceAccounts } from '../../runtime/resources.ts';
import type { ConfigFacts } from './core/config-facts.ts';
import { judgeModel } from './core/judge.ts';
import { modelOf, secretsNamedBy, type Field, type MachineOSConfigModel } from './core/model.ts';
import { nodeSources } from './core/node-pull.ts';

export const PULLER = { namespace: MCO_NAMESPACE, name: PULLER_ACCOUNT };

export const readSecret = (facts: Facts, name: string): Promise<Secret | undefined> =>
  isObjectName(name) ? facts.get(secrets, { namespace: MCO_NAMESPACE, name }) : Promise.resolve(undefined);

export const readLinked = memo((facts: Facts) =>
  tryRead(facts.get(serviceAccounts, PULLER).then(linkedSecrets)),
);

const ORIGINAL_NAME = 'machineconfiguration.openshift.io/originalSecretName';

/** 4.16 and 4.17 point a MachineOSConfig at `NAME-canonical`, which they rebuild from the secret that it came from. */
async function withOriginalSecrets(
  model: MachineOSConfigModel,
  settings: Settings,
  facts: Facts,
): Promise<MachineOSConfigModel> {
  const original = async (field: Field<string | undefined>) => {
    if (!field.value?.endsWith('-canonical')) return field;
    if (!releaseIn(await readPlatform(settings, facts)).rebuildsCanonicalSecrets) return field;
    const copy = await orNothing(readSecret(facts, field.value));
    return { ...field, value: copy?.metadata.labels?.[ORIGINAL_NAME] ?? field.value };
  };
  if (!model.alpha) return model;
  return {
    ...model,
    pushSecret: await original(model.pushSecret),
    baseSecret: await original(model.baseSecret),
  };
}

const readModels = memo((facts: Facts) =>
  tryRead(facts.list({ resource: machineOSConfigs }).then((configs) => configs.map(modelOf))),
);

export async function storedModels(
  settings: Settings,
  facts: Facts,
): Promise<Fact<readonly MachineOSConfigModel[]>> {
  const models = guardsMachineOSConfigs(settings) ? await readModels(facts) : [];
  if (models instanceof Unreadable) return models;
  return Promise.all(models.map((model) => withOriginalSecrets(model, settings, facts)));
}

const readShared = memo(async (facts: Facts) => {
  const readGlobal = tryRead(facts.get(secrets, GLOBAL_SECRET));
  const [global, linked, stored] = await Promise.all([readGlobal, readLinked(facts), readModels(facts)]);
  return {
    global,
    // Ours is left out: it follows the annotations, and the rule works out what they will put there.
    linked: mapFact(linked, (names) => names.filter((name) => name !== NODE_PULL_SECRET.name)),
    delivering: mapFact(stored, (models) => models.filter(({ deliveredSecret }) => deliveredSecret.value)),
  };
});

async function gather(
  model: MachineOSConfigModel,
  settings: Settings,
  facts: Facts,
  dryRun = false,
): Promise<ConfigFacts> {
  const [platform, { global, linked, delivering }] = await Promise.all([
    readPlatform(settings, facts),
    readShared(facts),
  ]);
  const sharing = mapFact(delivering, (others) =>
    others.filter(
      ({ name, builtImage }) =>
        name !== model.name && builtImage?.repository === model.builtImage?.repository,
    ),
  );
  const names = new Set([
    ...secretsNamedBy(model),
    ...factOr(linked, []),
    ...factOr(sharing, []).flatMap(({ deliveredSecret }) => deliveredSecret.value ?? []),
  ]);
  const found = await Promise.all(
    [...names].map(async (name) => [name, await tryRead(readSecret(facts, name))] as const),
  );
  return { platform, global, secrets: new Map(found), linked, sharing, dryRun, now: Date.now() };
}

export async function judgeConfig(
  config: MachineOSConfig,
  settings: Settings,
  facts: Facts,
  dryRun = false,
): Promise<Judgement> {
  const model = await withOriginalSecrets(modelOf(config), settings, facts);
  return judgeModel(model, await gather(model, settings, facts, dryRun));
}

/** Judges every stored MachineOSConfig as if this secret were stored. */
export async function judgeStoredWith(settings: Settings, facts: Facts, secret: Secret): Promise<Judgement> {
  const stored = await storedModels(settings, facts);
  if (stored instanceof Unreadable) {
    return findingsOnly(notChecked('the MachineOSConfigs that use it', stored));
  }
  const judgements = stored.map(async (model) => {
    const gathered = await gather(model, settings, facts);
    const swapped = sameRef(secret.metadata, GLOBAL_SECRET)
      ? { global: secret }
      : { secrets: new Map(gathered.secrets).set(secret.metadata.name, secret) };
    return judgeModel(model, { ...gathered, ...swapped });
  });
  return combine(await Promise.all(judgements));
}

/** What a pool's nodes pull an image with now: the merge if the pool is layered. Undefined if it is not. */
export async function readNodeSources(pool: string, image: Image, settings: Settings, facts: Facts) {
  const linked = orThrow(await readLinked(facts));
  const model = orThrow(await readModels(facts)).find((each) => each.pool === pool);
  if (!model) return undefined;
  const gathered = await gather(model, settings, facts);
  // What is stored counts here, and not what the annotations ask for.
  const delivered = await readSecret(facts, NODE_PULL_SECRET.name);
  const withDelivered = new Map(gathered.secrets).set(NODE_PULL_SECRET.name, delivered);
  return nodeSources(model, image, { ...gathered, linked, secrets: withDelivered });
}
