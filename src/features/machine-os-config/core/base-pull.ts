/** The base pull secret covers what the build pulls. */
import { pullAccess } from '../../../core/coverage/coverage.ts';
import {
  combine,
  findingsOnly,
  judgeRequirements,
  type CoverageQuery,
  type Judgement,
} from '../../../core/coverage/requirement.ts';
import { factOr, Unreadable } from '../../../core/fact.ts';
import { notChecked } from '../../../core/findings.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import { parseImage, type Image } from '../../../core/images/reference.ts';
import { GLOBAL_SECRET } from '../../../core/names.ts';
import { routesOf } from '../../../core/platform.ts';
import { buildSourceNamedIn, globalSource, type ConfigFacts } from './config-facts.ts';
import type { MachineOSConfigModel } from './model.ts';

export function judgeBasePull(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { platform } = facts;
  const { alpha, baseSecret, extraImages, name } = model;
  const base = model.baseImage ? parseImage(model.baseImage) : platform.baseImage;
  const extensions = model.extensionsImage ? parseImage(model.extensionsImage) : platform.extensionsImage;
  const global = globalSource(facts, baseSecret.path);
  const source =
    buildSourceNamedIn(baseSecret, model, facts, factOr(base, undefined)?.repository ?? 'REGISTRY') ?? global;
  const isNamed = source.ref !== GLOBAL_SECRET;
  const nodeRoutes = routesOf(platform, facts.now);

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
      // A v1alpha1 build ignores mirrors.
      routes: alpha ? { ...nodeRoutes, mirrors: NO_MIRRORS } : nodeRoutes,
      unreadableInput: alpha ? undefined : platform.mirrors,
      code: required ? 'base-credential-missing' : 'image-may-need-credential',
      ...changes,
    };
  };
  const pullIfNamed = (image: typeof base, what: string) =>
    image && !(image instanceof Unreadable) ? [pull(image, what)] : [];
  const unreadable = [base, extensions].find((image) => image instanceof Unreadable);

  // The kubelet pulls the base image for the build pod, and never with the base pull secret.
  const baseForPod =
    isNamed && factOr(platform.release, undefined)?.buildPodRunsBaseImage && factOr(base, undefined);
  const forPod = {
    required: false,
    sources: [global],
    routes: nodeRoutes,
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
