/** What the nodes will really hold covers the built image. They never hold the push secret. */
import { coverageOf } from '../../../core/coverage/coverage.ts';
import {
  isManaged,
  unjudgedSource,
  type CredentialSource,
} from '../../../core/coverage/credential-source.ts';
import {
  combine,
  findingsOnly,
  judgeRequirements,
  type Judgement,
} from '../../../core/coverage/requirement.ts';
import { formatOf } from '../../../core/credentials/auth-file.ts';
import { factOr, firstUnreadable, Unreadable } from '../../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../../core/findings.ts';
import { addCredential, createSecret } from '../../../core/fixes/commands.ts';
import { Edit, type Fix } from '../../../core/fixes/fix.ts';
import { hostOf, INTERNAL_REGISTRY, isInternalRegistry, type Image } from '../../../core/images.ts';
import { ANNOTATION, GLOBAL_SECRET, MCO_NAMESPACE, PULLER_ACCOUNT } from '../../../core/names.ts';
import { releaseIn, routesOf } from '../../../core/platform.ts';
import { globalSource, secretNamed, sourceNamedIn, type ConfigFacts } from './config-facts.ts';
import type { MachineOSConfigModel } from './model.ts';
import { annotateWith, deliveryFor, judgeDelivery, type Delivery } from './node-delivery.ts';

function alphaRequirements(model: MachineOSConfigModel, { platform }: ConfigFacts): Finding[] {
  const { alpha, currentSecret } = model;
  const findings: Finding[] = [];
  if (alpha && !currentSecret.value) {
    const message = 'v1alpha1 needs a currentImagePullSecret, or the operator degrades';
    const fixes = [`set ${currentSecret.path}.name to a secret that can pull the built image`];
    findings.push(finding('current-pull-secret-required', message, { field: currentSecret.path, fixes }));
  }
  if (alpha && platform.hasImageRegistry === false) {
    const message = 'a v1alpha1 pool cannot sync on a cluster without the image-registry operator';
    const patch = '{"spec":{"capabilities":{"additionalEnabledCapabilities":["ImageRegistry"]}}}';
    const fixes = [
      `add ImageRegistry to the enabled capabilities, as in ${patch}: oc edit clusterversion version`,
    ];
    findings.push(finding('image-registry-required', message, { field: 'apiVersion', fixes }));
  }
  return findings;
}

/** OpenShift lists each of the registry's Routes, whatever its host, in the secrets that it fills in. */
const isInternal = (repository: string, facts: ConfigFacts): boolean =>
  isInternalRegistry(repository) ||
  linkedSources(facts).some(({ secret, entries }) => isManaged(secret) && entries.has(hostOf(repository)));

/** Why nodes would have nothing but the global secret, if that is so. */
function whyGlobalAlone({ repository }: Image, facts: ConfigFacts): string | undefined {
  const { platform } = facts;
  if (platform.hasImageRegistry === false) {
    return 'without an image registry operator nodes use only the global pull secret';
  }
  return releaseIn(platform).firstBootUsesGlobalAlone && !isInternal(repository, facts)
    ? 'from 4.21 new nodes pull it with only the global pull secret'
    : undefined;
}

function linkedSources(facts: ConfigFacts): CredentialSource[] {
  return factOr(facts.linked, []).flatMap((name) => {
    const secret = secretNamed(facts, name);
    const counts = secret instanceof Unreadable || (secret && formatOf(secret) === 'dockercfg');
    return counts ? [unjudgedSource({ namespace: MCO_NAMESPACE, name }, secret)] : [];
  });
}

/** With nothing to deliver, the whole secret stands in, so that a near miss in it is explained. */
const deliveredSource = ({ source, delivered }: Delivery): CredentialSource =>
  delivered.size > 0 ? { ...source, entries: delivered } : source;

/** The operator gives the default Route the credential that it has for the registry's Service. */
function withDefaultRoute(source: CredentialSource, { repository }: Image): CredentialSource {
  const entry = source.entries.get(INTERNAL_REGISTRY);
  return entry && isDefaultRoute(repository)
    ? { ...source, entries: new Map(source.entries).set(hostOf(repository), entry) }
    : source;
}

const isDefaultRoute = (repository: string) =>
  repository.startsWith('default-route-openshift-image-registry.apps.');

function deliverNewSecret(model: MachineOSConfigModel, key: string): Edit {
  const name = `${model.name}-node-pull`;
  const create = createSecret({ namespace: MCO_NAMESPACE, name }, key);
  const annotate = annotateWith(model, name);
  const then = `give the MachineOSConfig the annotation "${ANNOTATION.nodePullSecret}: ${name}"`;
  return new Edit(annotate.target, (place) =>
    place.in === 'cluster' ? { text: `${create} && ${String(annotate)}` } : { text: create, then },
  );
}

const mergeEndsNextRelease = ({ repository }: Image, facts: ConfigFacts): boolean =>
  releaseIn(facts.platform).nextUsesGlobalAlone && !isInternal(repository, facts);

/** Coverage that rests on the merge lasts only as long as the release keeps using it. */
function aboutMerge(image: Image, facts: ConfigFacts, field: string): Finding[] {
  const { platform } = facts;
  const { repository } = image;
  const unknown = firstUnreadable(platform.release, platform.hasImageRegistry);
  if (unknown) {
    return [notChecked('whether these nodes use more than the global pull secret', unknown, field)];
  }
  if (!mergeEndsNextRelease(image, facts)) return [];
  const message = `from 4.21 new nodes pull ${repository} with only the global pull secret; add it there before upgrading`;
  const fixes = [addCredential(GLOBAL_SECRET, globalSource(facts).secret, repository)];
  return [finding('upgrade-breaks-node-pull', message, { field, registry: repository, fixes })];
}

/** Other Routes get a credential only if the registry's own configuration lists them. */
const isFilledByOpenShift = (repository: string) =>
  repository.startsWith('image-registry.openshift-image-registry.svc') || isDefaultRoute(repository);

/** The internal registry's credential reaches the nodes by itself. */
function awaitingOpenShift(judgement: Judgement, { repository }: Image): Judgement {
  const message = `OpenShift has not given ServiceAccount ${PULLER_ACCOUNT} a credential for ${repository} yet`;
  const isGap = ({ code }: Finding) => code === 'node-credential-missing';
  if (!judgement.findings.some(isGap)) return judgement;
  return {
    requirements: judgement.requirements.map((use) => ({ ...use, coverage: undefined })),
    findings: judgement.findings.map((found) =>
      isGap(found) ? finding('secret-not-ready', message) : found,
    ),
  };
}

/** What the nodes pull with, in the operator's order: the later wins for an identical key. */
export function nodeSources(
  model: MachineOSConfigModel,
  image: Image,
  facts: ConfigFacts,
  deliveries: readonly Delivery[] = [],
): { sources: CredentialSource[]; current?: CredentialSource; ignored?: string } {
  const global = globalSource(facts, model.pushSpec.path);
  const globalAlone = whyGlobalAlone(image, facts);
  if (globalAlone) return { sources: [global], ignored: globalAlone };

  const named = sourceNamedIn(model.currentSecret, model, facts);
  const current = releaseIn(facts.platform).usesCurrentImagePullSecret ? named : undefined;
  const linked = linkedSources(facts).map((source) => withDefaultRoute(source, image));
  return {
    sources: [...linked, ...deliveries.map(deliveredSource), global, ...(current ? [current] : [])],
    current,
    ignored: named && !current ? '4.16.0 ignores currentImagePullSecret' : undefined,
  };
}

function judgePull(model: MachineOSConfigModel, image: Image, facts: ConfigFacts): Judgement {
  const { platform } = facts;
  const field = model.pushSpec.path;
  const routes = routesOf(platform, facts.now);
  const global = globalSource(facts, field);
  const globalAlone = whyGlobalAlone(image, facts);
  const own = deliveryFor(model, image, facts);
  const others = factOr(facts.sharing, [])
    .flatMap((other) => deliveryFor(other, image, facts) ?? [])
    .filter(({ source }) => source.state !== 'broken');
  const { sources, current, ignored } = nodeSources(model, image, facts, others.concat(own ?? []));

  const named = own?.source ?? current;
  const fixes = (key: string): Fix[] => {
    const inGlobal = addCredential(GLOBAL_SECRET, global.secret, key);
    // A fix has to last through the next upgrade.
    if (globalAlone || mergeEndsNextRelease(image, facts)) return [inGlobal];
    return [named ? addCredential(named.ref, named.secret, key) : deliverNewSecret(model, key), inGlobal];
  };

  const pull = judgeRequirements({
    role: 'node',
    purpose: [`the nodes of MachineOSConfig ${model.name}`, ignored].filter(Boolean).join('; '),
    image,
    access: 'digest',
    required: true,
    sources,
    field,
    routes,
    unreadableInput: firstUnreadable(platform.mirrors, ...(globalAlone ? [] : [facts.linked, facts.sharing])),
    code: 'node-credential-missing',
    fixes,
  });
  const restsOnMerge =
    pull.requirements[0]?.coverage?.covered && !coverageOf(global.entries, image, 'digest', routes).covered;

  return combine([
    isFilledByOpenShift(image.repository) && !globalAlone ? awaitingOpenShift(pull, image) : pull,
    findingsOnly(...(restsOnMerge ? aboutMerge(image, facts, field) : [])),
    findingsOnly(...(own ? judgeDelivery(own, others, facts, globalAlone) : [])),
  ]);
}

export function judgeNodePull(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const current = sourceNamedIn(model.currentSecret, model, facts);
  const form = findingsOnly(...alphaRequirements(model, facts), ...(current?.findings ?? []));
  return model.builtImage ? combine([form, judgePull(model, model.builtImage, facts)]) : form;
}
