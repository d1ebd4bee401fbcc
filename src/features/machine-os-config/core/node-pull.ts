/** What the nodes will really hold covers the built image. They never hold the push secret. */
import { coverageOf } from '../../../core/coverage/coverage.ts';
import { formatOf } from '../../../core/credentials/auth-file.ts';
import { finding, notChecked, type Finding } from '../../../core/findings.ts';
import { isInternalRegistry, type Image } from '../../../core/images/reference.ts';
import { factOr, Unreadable } from '../../../core/fact.ts';
import type { MachineOSConfigModel } from './model.ts';
import { ANNOTATION, GLOBAL_SECRET, MCO_NAMESPACE, PULLER_ACCOUNT } from '../../../core/names.ts';
import { routesOf } from '../../../core/platform.ts';
import { releaseOf } from '../../../core/release.ts';
import { sh } from '../../../core/text.ts';
import { addCredential, createSecret } from '../../../core/fixes.ts';
import { unjudgedSource, type CredentialSource } from '../../../core/coverage/credential-source.ts';
import { globalSource, sourceNamedIn, secretNamed, type ConfigFacts } from './config-facts.ts';
import { deliveryFor, judgeDelivery, type Delivery } from './node-delivery.ts';
import {
  judgeRequirement,
  findingsOnly,
  combine,
  type Judgement,
} from '../../../core/coverage/requirement.ts';

function alphaRequirements(model: MachineOSConfigModel, { platform }: ConfigFacts): Finding[] {
  const { alpha, currentSecret, name } = model;
  const findings: Finding[] = [];
  if (alpha && !currentSecret.value) {
    const message = 'v1alpha1 needs a currentImagePullSecret, or the operator degrades';
    const fixes = [
      `set ${currentSecret.path}.name to a secret that can pull the built image: ` +
        sh`oc edit machineosconfig ${name}`,
    ];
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

/** Why nodes would have nothing but the global secret, if that is so. */
function whyGlobalAlone({ repository }: Image, { platform }: ConfigFacts): string | undefined {
  if (platform.hasImageRegistry === false) {
    return 'without an image registry operator nodes use only the global pull secret';
  }
  return factOr(platform.release, undefined)?.firstBootUsesGlobalAlone && !isInternalRegistry(repository)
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

function fixesFor(
  model: MachineOSConfigModel,
  facts: ConfigFacts,
  named: CredentialSource | undefined,
  merges: boolean,
) {
  return (repository: string): string[] => {
    const inGlobal = addCredential(GLOBAL_SECRET, globalSource(facts).secret, repository);
    if (!merges) return [inGlobal];
    if (named) return [addCredential(named.ref, named.secret, repository), inGlobal];
    const name = `${model.name}-node-pull`;
    const create = createSecret({ namespace: MCO_NAMESPACE, name }, repository);
    return [`annotate this object with "${ANNOTATION.nodePullSecret}: ${name}", after: ${create}`, inGlobal];
  };
}

/** Coverage that rests on the merge lasts only as long as the release keeps using it. */
function aboutMerge({ repository }: Image, { platform }: ConfigFacts, field: string): Finding[] {
  const unknown = [platform.release, platform.hasImageRegistry].find((fact) => fact instanceof Unreadable);
  if (unknown) {
    return [notChecked('whether these nodes use more than the global pull secret', unknown, field)];
  }
  if (!factOr(platform.release, undefined)?.nextUsesGlobalAlone || isInternalRegistry(repository)) return [];
  const message = `from 4.21 new nodes pull ${repository} with only the global pull secret; add it there before upgrading`;
  return [finding('upgrade-breaks-node-pull', message, { field, registry: repository })];
}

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

/** In the operator's order: the later wins, per identical key. */
const mergedSources = (
  facts: ConfigFacts,
  deliveries: readonly Delivery[],
  last: readonly CredentialSource[],
): CredentialSource[] => [...linkedSources(facts), ...deliveries.map(deliveredSource), ...last];

function judgePull(
  model: MachineOSConfigModel,
  image: Image,
  facts: ConfigFacts,
  current?: CredentialSource,
): Judgement {
  const { platform } = facts;
  const field = model.pushSpec.path;
  const routes = routesOf(platform, facts.now);
  const global = globalSource(facts, field);
  const globalAlone = whyGlobalAlone(image, facts);
  const own = deliveryFor(model, image, facts);
  const others = factOr(facts.sharing, [])
    .flatMap((other) => deliveryFor(other, image, facts) ?? [])
    .filter(({ source }) => source.state !== 'broken');
  const { usesCurrentImagePullSecret } = factOr(platform.release, releaseOf(undefined));
  const usedCurrent = current && usesCurrentImagePullSecret ? [current] : [];
  const ignored =
    globalAlone ?? (current && !usesCurrentImagePullSecret && '4.16.0 ignores currentImagePullSecret');

  const pull = judgeRequirement({
    role: 'node',
    purpose: [`the nodes of MachineOSConfig ${model.name}`, ignored].filter(Boolean).join('; '),
    image,
    access: 'digest',
    required: true,
    sources: globalAlone
      ? [global]
      : mergedSources(facts, others.concat(own ?? []), [global, ...usedCurrent]),
    field,
    routes,
    unreadableInput: [platform.mirrors, ...(globalAlone ? [] : [facts.linked, facts.sharing])].find(
      (fact) => fact instanceof Unreadable,
    ),
    code: 'node-credential-missing',
    fixes: fixesFor(model, facts, own?.source ?? usedCurrent[0], !globalAlone),
  });
  const restsOnMerge =
    pull.requirements[0]?.coverage?.covered && !coverageOf(global.entries, image, 'digest', routes).covered;

  return combine([
    isInternalRegistry(image.repository) && !globalAlone ? awaitingOpenShift(pull, image) : pull,
    findingsOnly(...(restsOnMerge ? aboutMerge(image, facts, field) : [])),
    findingsOnly(...(own ? judgeDelivery(own, others, facts, globalAlone) : [])),
  ]);
}

export function judgeNodePull(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const current = sourceNamedIn(model.currentSecret, model, facts);
  const form = findingsOnly(...alphaRequirements(model, facts), ...(current?.findings ?? []));
  return model.builtImage ? combine([form, judgePull(model, model.builtImage, facts, current)]) : form;
}
