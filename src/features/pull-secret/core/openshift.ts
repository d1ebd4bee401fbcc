/** What OpenShift does with its global pull secret. */
import { pullAccess } from '../../../core/coverage/coverage.ts';
import { credentialSourceOf } from '../../../core/coverage/credential-source.ts';
import {
  combine,
  findingsOnly,
  judgeRequirements,
  type Judgement,
} from '../../../core/coverage/requirement.ts';
import { entriesOf } from '../../../core/credentials/auth-file.ts';
import { firstUnreadable, Unreadable } from '../../../core/fact.ts';
import { asWarning, finding, notChecked, type Finding } from '../../../core/findings.ts';
import { GLOBAL_SECRET, namespacedName } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import { releaseIn, routesOf, type Platform, type Release } from '../../../core/platform.ts';
import { someOf } from '../../../core/text.ts';
import { meansGlobalSecret, type MachineOSConfigModel } from '../../machine-os-config/core/model.ts';

/** The platform's images may be public, as OKD's are, so only losing a credential is denied. */
export function platformRequirements(global: Secret | undefined, platform: Platform): Judgement {
  const images = [
    ['the release image', platform.releaseImage],
    ['the base OS image', platform.baseImage],
    ['the OS extensions image', platform.extensionsImage],
    ['the bare-metal agent image', platform.agentImage],
  ] as const;
  const common = {
    role: 'platform',
    required: true,
    sources: [credentialSourceOf(GLOBAL_SECRET, global)],
    routes: routesOf(platform, Date.now()),
    unreadableInput: platform.mirrors,
    code: 'image-may-need-credential',
  } as const;
  const queries = images.flatMap(([purpose, image]) =>
    !image || image instanceof Unreadable ? [] : { ...common, purpose, image, access: pullAccess(image) },
  );
  const unreadable = firstUnreadable(...images.flat(), platform.registries);
  const unchecked = unreadable ? [notChecked("whether it covers the platform's own images", unreadable)] : [];
  return combine([findingsOnly(...unchecked), judgeRequirements(...queries)]);
}

/** The operator decodes it to merge it for the nodes, and for a build that names no secret of its own. */
export const decodesGlobalStrictly = (platform: Platform, models: readonly MachineOSConfigModel[]): boolean =>
  releaseIn(platform).decodesStrictly &&
  (platform.hasImageRegistry === true ||
    models.some((model) =>
      [model.pushSecret, model.baseSecret].some(
        ({ value }) => value === undefined || meansGlobalSecret(model, value),
      ),
    ));

export function rebuildWarning(release: Release, models: readonly MachineOSConfigModel[]): Finding[] {
  if (!release.rebuildsOnRotation || models.length === 0) return [];
  const pools = models.map(({ pool }) => pool);
  const message = `on this release the change rebuilds and reboots the layered pools: ${someOf(pools, 10)}`;
  return [finding('pools-will-rebuild', message)];
}

/** A hosted cluster's operator rewrites the secret from the HostedCluster, and must never be refused. */
export const onHostedControlPlane = (findings: readonly Finding[]): Finding[] => [
  ...findings.map(asWarning),
  finding(
    'hosted-control-plane',
    `${namespacedName(GLOBAL_SECRET)} is rewritten from the HostedCluster's pull secret; change it there`,
  ),
];

/** To make a seed image, lifecycle-agent swaps in a dummy on purpose. It would not show a denial, only time out. */
export function isSeedImageWrite(user: string, after: Secret): boolean {
  const entries = entriesOf(after);
  const login = entries.get('registry.connect.redhat.com')?.credential;
  const isDummy = entries.size === 1 && login?.username === 'empty' && login.password === 'empty';
  return isDummy || user.startsWith('system:serviceaccount:openshift-lifecycle-agent:');
}
