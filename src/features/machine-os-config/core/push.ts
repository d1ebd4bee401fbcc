/** The push secret covers the built image. */
import { finding, type Finding } from '../../../core/findings.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import { formatImage, parseImage } from '../../../core/images/reference.ts';
import type { Layering } from './model.ts';
import { routesOf } from '../../../core/platform.ts';
import { sh } from '../../../core/text.ts';
import { holderIn, type LayeringFacts } from './config-facts.ts';
import { judgeUse, only, together, type Judgement } from '../../../core/coverage/requirement.ts';

/** The CRD admits more than the operator does, which then degrades itself. */
function canonicalForm({ pushSpec, builtImage, name }: Layering): Finding[] {
  if (builtImage?.tag && !builtImage.digest && formatImage(builtImage) === pushSpec.value) return [];
  const meant =
    builtImage ?? parseImage(pushSpec.value.replace(/\/.*?(?=:|$)/, (path) => path.toLowerCase()));
  const better = meant && formatImage({ repository: meant.repository, tag: meant.tag ?? 'latest' });
  const message = better
    ? `${pushSpec.value} is not canonical, so the operator would refuse it; write ${better}`
    : 'the push spec is not of the form host[:port]/path:tag, with a lower-case path';
  const fixes = [sh`oc edit machineosconfig ${name}`];
  return [
    finding('push-spec-invalid', message, { field: pushSpec.path, registry: meant?.repository, fixes }),
  ];
}

export function judgePush(layering: Layering, facts: LayeringFacts): Judgement {
  const { builtImage, pushSecret, alpha } = layering;
  const holder = holderIn(pushSecret, layering, facts);
  const unnamed = finding('secret-missing', 'no push secret is named', { field: pushSecret.path });
  const form = only(...canonicalForm(layering), ...(holder?.findings ?? [unnamed]));
  if (!builtImage || !holder) return form;

  const routes = routesOf(facts.platform, facts.now);
  return together([
    form,
    judgeUse({
      role: 'push',
      purpose: `the push of MachineOSConfig ${layering.name}`,
      image: builtImage,
      access: 'push',
      required: true,
      holders: [holder],
      field: pushSecret.path,
      // A v1alpha1 build knows nothing of blocks.
      routes: alpha ? { ...routes, mirrors: NO_MIRRORS } : routes,
      code: 'push-credential-missing',
    }),
  ]);
}
