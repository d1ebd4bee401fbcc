/** The push secret covers the built image. */
import {
  combine,
  findingsOnly,
  judgeRequirements,
  type Judgement,
} from '../../../core/coverage/requirement.ts';
import { finding, type Finding } from '../../../core/findings.ts';
import { setField } from '../../../core/fixes/commands.ts';
import { NO_MIRRORS } from '../../../core/images/mirrors.ts';
import { formatImage, parseImage } from '../../../core/images/reference.ts';
import { routesOf } from '../../../core/platform.ts';
import { buildSourceNamedIn, type ConfigFacts } from './config-facts.ts';
import type { MachineOSConfigModel } from './model.ts';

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

export function judgePush(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { builtImage, pushSecret, alpha } = model;
  const source = buildSourceNamedIn(pushSecret, model, facts);
  const unnamed = finding('secret-missing', 'no push secret is named', {
    field: pushSecret.path,
    fixes: [`set ${pushSecret.path}.name to a secret that can push the built image`],
  });
  const form = findingsOnly(...canonicalForm(model), ...(source?.findings ?? [unnamed]));
  if (!builtImage || !source) return form;

  const routes = routesOf(facts.platform, facts.now);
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
      // A v1alpha1 build knows nothing of blocks.
      routes: alpha ? { ...routes, mirrors: NO_MIRRORS } : routes,
      code: 'push-credential-missing',
    }),
  ]);
}
