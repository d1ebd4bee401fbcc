/** The push secret covers the built image, and the base pull secret covers what the build pulls. */
import { pullAccess, type Routes } from '../../../core/coverage/coverage.ts';
import {
  combine,
  findingsOnly,
  judgeRequirements,
  type CoverageQuery,
  type Judgement,
} from '../../../core/coverage/requirement.ts';
import { factOr, firstUnreadable, Unreadable } from '../../../core/fact.ts';
import { distinct, finding, notChecked, type Finding } from '../../../core/findings.ts';
import { setField } from '../../../core/fixes/commands.ts';
import { formatImage, NO_MIRRORS, parseImage, type Image } from '../../../core/images.ts';
import { GLOBAL_SECRET } from '../../../core/names.ts';
import { routesOf } from '../../../core/platform.ts';
import { ANY_REGISTRY } from '../../../core/registry-sources.ts';
import { buildSourceNamedIn, globalSource, type ConfigFacts } from './config-facts.ts';
import type { MachineOSConfigModel } from './model.ts';
import { judgeNodePull } from './node-pull.ts';

/** The CRD admits more than the operator does, which then degrades itself. */
function canonicalForm({ pushSpec, builtImage, name }: MachineOSConfigModel): Finding[] {
  if (builtImage?.tag && !builtImage.digest && formatImage(builtImage) === pushSpec.value) return [];
  const meant =
    builtImage ?? parseImage(pushSpec.value.replace(/\/.*?(?=:|$)/, (path) => path.toLowerCase()));
  const better = meant && formatImage({ repository: meant.repository, tag: meant.tag ?? 'latest' });
  const message = better
    ? `${pushSpec.value} is not canonical, so the operator would refuse it; write ${better}`
    : 'the push spec is not of the form host[:port]/path:tag, with a lower-case path';
  const fixes = better
    ? [setField('MachineOSConfig', name, pushSpec.path.split('.'), better)]
    : [`correct ${pushSpec.path}`];
  return [
    finding('push-spec-invalid', message, { field: pushSpec.path, registry: meant?.repository, fixes }),
  ];
}

/** A v1alpha1 build knows nothing of mirrors or blocks. */
const buildRoutes = ({ alpha }: MachineOSConfigModel, { platform, now }: ConfigFacts): Routes => ({
  ...routesOf(platform, now),
  ...(alpha && { mirrors: NO_MIRRORS, registries: ANY_REGISTRY }),
});

function judgePush(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { builtImage, pushSecret } = model;
  const source = buildSourceNamedIn(pushSecret, model, facts);
  const unnamed = finding('secret-missing', 'no push secret is named', {
    field: pushSecret.path,
    fixes: [`set ${pushSecret.path}.name to a secret that can push the built image`],
  });
  const form = findingsOnly(...canonicalForm(model), ...(source?.findings ?? [unnamed]));
  if (!builtImage || !source) return form;

  return combine([
    form,
    judgeRequirements({
      role: 'push',
      purpose: `the push of MachineOSConfig ${model.name}`,
      image: builtImage,
      access: 'push',
      required: true,
      sources: [source],
      field: pushSecret.path,
      routes: buildRoutes(model, facts),
      code: 'push-credential-missing',
    }),
  ]);
}

function judgeBasePull(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { platform } = facts;
  const { alpha, baseSecret, extraImages, name } = model;
  const base = model.baseImage ? parseImage(model.baseImage) : platform.baseImage;
  const extensions = model.extensionsImage ? parseImage(model.extensionsImage) : platform.extensionsImage;
  const global = globalSource(facts, baseSecret.path);
  const source =
    buildSourceNamedIn(baseSecret, model, facts, factOr(base, undefined)?.repository ?? 'REGISTRY') ?? global;
  const isNamed = source.ref !== GLOBAL_SECRET;

  const pull = (image: Image, what: string, changes?: Partial<CoverageQuery>): CoverageQuery => {
    const required = changes?.required ?? isNamed;
    return {
      role: 'base',
      purpose: `${what} of MachineOSConfig ${name}`,
      image,
      access: pullAccess(image),
      required,
      sources: [source],
      field: baseSecret.path,
      routes: buildRoutes(model, facts),
      unreadableInput: alpha ? undefined : platform.mirrors,
      code: required ? 'base-credential-missing' : 'image-may-need-credential',
      ...changes,
    };
  };
  const pullIfNamed = (image: typeof base, what: string) =>
    image && !(image instanceof Unreadable) ? [pull(image, what)] : [];
  const unreadable = firstUnreadable(base, extensions);

  // The kubelet pulls the base image for the build pod, and never with the base pull secret.
  const baseForPod =
    isNamed && factOr(platform.release, undefined)?.buildPodRunsBaseImage && factOr(base, undefined);
  const forPod = {
    required: false,
    sources: [global],
    routes: routesOf(platform, facts.now),
    unreadableInput: platform.mirrors,
  };
  return combine([
    findingsOnly(...(isNamed ? source.findings : [])),
    findingsOnly(...(unreadable ? [notChecked('the base images', unreadable, baseSecret.path)] : [])),
    judgeRequirements(
      ...pullIfNamed(base, 'the base image'),
      ...pullIfNamed(extensions, 'the extensions image'),
      ...extraImages.value.map((image) =>
        pull(image, 'a Containerfile image', { required: false, field: extraImages.path }),
      ),
      ...(baseForPod ? [pull(baseForPod, 'the build pod', forPod)] : []),
    ),
  ]);
}

/** Whether a MachineOSConfig can build, push and roll out. */
export function judgeModel(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { requirements, findings } = combine(
    [judgePush, judgeBasePull, judgeNodePull].map((rule) => rule(model, facts)),
  );
  return { requirements, findings: distinct(findings) };
}
