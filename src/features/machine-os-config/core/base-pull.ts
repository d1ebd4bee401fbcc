/** The base pull secret covers what the build pulls. */
import { pullAccess } from '../../../core/coverage/coverage.ts';
import { notChecked } from '../../../core/findings.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import { parseImage, type Image } from '../../../core/images/reference.ts';
import { knownOr, Unknown } from '../../../core/fact.ts';
import type { Layering } from './model.ts';
import { GLOBAL_SECRET } from '../../../core/names.ts';
import { routesOf } from '../../../core/platform.ts';
import { globalHolder, holderIn, type LayeringFacts } from './config-facts.ts';
import {
  judgeUse,
  NOTHING,
  only,
  together,
  type Judgement,
  type Question,
} from '../../../core/coverage/requirement.ts';

export function judgeBasePull(layering: Layering, facts: LayeringFacts): Judgement {
  const { platform } = facts;
  const { alpha, baseSecret, extraImages, name } = layering;
  const base = layering.baseImage ? parseImage(layering.baseImage) : platform.baseImage;
  const extensions = layering.extensionsImage
    ? parseImage(layering.extensionsImage)
    : platform.extensionsImage;
  const global = globalHolder(facts, baseSecret.path);
  const holder =
    holderIn(baseSecret, layering, facts, knownOr(base, undefined)?.repository ?? 'REGISTRY') ?? global;
  const isNamed = holder.ref !== GLOBAL_SECRET;
  const nodeRoutes = routesOf(platform, facts.now);

  const pull = (image: Image, what: string, changes?: Partial<Question>) => {
    const required = changes?.required ?? isNamed;
    return judgeUse({
      role: 'base',
      purpose: `${what} of MachineOSConfig ${name}`,
      image,
      access: pullAccess(image),
      required,
      holders: [holder],
      field: baseSecret.path,
      // A v1alpha1 build ignores mirrors.
      routes: alpha ? { ...nodeRoutes, mirrors: NO_MIRRORS } : nodeRoutes,
      doubt: alpha ? undefined : platform.mirrors,
      code: required ? 'base-credential-missing' : 'image-may-need-credential',
      ...changes,
    });
  };
  const pullIfNamed = (image: typeof base, what: string) => {
    if (image instanceof Unknown) return only(notChecked('the base images', image, baseSecret.path));
    return image ? pull(image, what) : NOTHING;
  };

  // The kubelet pulls the base image for the build pod, and never with the base pull secret.
  const baseForPod =
    isNamed && knownOr(platform.release, undefined)?.buildPodRunsBaseImage && knownOr(base, undefined);
  return together([
    only(...(isNamed ? holder.findings : [])),
    pullIfNamed(base, 'the base image'),
    pullIfNamed(extensions, 'the extensions image'),
    ...extraImages.value.map((image) =>
      pull(image, 'a Containerfile image', { required: false, field: extraImages.path }),
    ),
    baseForPod
      ? pull(baseForPod, 'the build pod', {
          required: false,
          holders: [global],
          routes: nodeRoutes,
          doubt: platform.mirrors,
        })
      : NOTHING,
  ]);
}
