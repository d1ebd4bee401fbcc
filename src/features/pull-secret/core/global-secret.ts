/** The global pull secret parses on a node, and covers the platform's own images. */
import { pullAccess } from '../../../core/coverage/coverage.ts';
import {
  authFileOf,
  entriesOf,
  FORMATS,
  Unparseable,
  type Entry,
} from '../../../core/credentials/auth-file.ts';
import { showKey } from '../../../core/credentials/lookup.ts';
import { asWarning, finding, notChecked, softenExisting, type Finding } from '../../../core/findings.ts';
import { Unreadable, type Fact } from '../../../core/fact.ts';
import type { MachineOSConfigModel } from '../../machine-os-config/core/model.ts';
import { memo } from '../../../core/memo.ts';
import { GLOBAL_SECRET, namespacedName } from '../../../core/names.ts';
import type { Secret } from '../../../core/objects.ts';
import { routesOf, type Platform } from '../../../core/platform.ts';
import type { Release } from '../../../core/release.ts';
import { someOf } from '../../../core/text.ts';
import { addCredential, setContent } from '../../../core/fixes.ts';
import { credentialSourceOf } from '../../../core/coverage/credential-source.ts';
import { hygieneOfChange } from '../../../core/credentials/hygiene.ts';
import {
  judgeRequirement,
  NOTHING,
  findingsOnly,
  combine,
  type Judgement,
} from '../../../core/coverage/requirement.ts';

const NAME = namespacedName(GLOBAL_SECRET);
const KEY = FORMATS.dockerconfigjson.key;
const FIELD = `data[${KEY}]`;

/** The kubelet gives up on the whole file over one such entry. */
function whyMalformed({ flaw, otherFields }: Entry): string | undefined {
  if (flaw) return `has an "auth" that ${flaw}`;
  const mistyped = otherFields.find((name) => ['username', 'password', 'email'].includes(name));
  return mistyped && `has a "${mistyped}" that is not a string`;
}

const parseProblems = memo((secret: Secret): Finding[] => {
  const problem = (reason: string, registry?: string) =>
    finding('secret-unparseable', `nodes could not parse ${NAME}: ${reason}`, {
      field: FIELD,
      secret: NAME,
      registry,
      fixes: [
        `write {"auths": {"REGISTRY": {"auth": "BASE64 OF user:password"}}} to auth.json, as podman login does, ` +
          `then: ${setContent(GLOBAL_SECRET)}`,
      ],
    });
  const file = authFileOf(secret);
  if (file instanceof Unparseable) return [problem(file.message)];
  if (!file.wrapped) return [problem('it has no "auths" object')];
  return [...file.entries].flatMap(([key, entry]) => {
    const reason = whyMalformed(entry);
    return reason ? [problem(`the entry "${showKey(key)}" ${reason}`, showKey(key))] : [];
  });
});

/** Whether nodes would get no further than the file's outline. Any other problem is with one entry. */
export const isUnparseable = (secret: Secret): boolean =>
  parseProblems(secret).some(({ registry }) => registry === undefined);

export function judgeContent(before: Secret | undefined, after: Secret): Finding[] {
  const problems = parseProblems(after);
  const file = authFileOf(after);
  return [
    ...(before && isUnparseable(before)
      ? problems.map(asWarning)
      : softenExisting(problems, before ? parseProblems(before) : [])),
    ...(file instanceof Unparseable ? [] : hygieneOfChange(NAME, entriesOf(before), file)),
  ];
}

export function strayKeys(before: Secret | undefined, after: Secret): Finding[] {
  const added = Object.keys(after.data ?? {}).filter(
    (key) => key !== KEY && !Object.hasOwn(before?.data ?? {}, key),
  );
  if (added.length === 0) return [];
  const message = `nodes read only ${KEY}, not ${someOf(added, 3)}; use --from-file=${KEY}=FILE`;
  return [finding('stray-key', message, { field: 'data', secret: NAME, fixes: [setContent(GLOBAL_SECRET)] })];
}

/** The platform's images may be public, as OKD's are, so only losing a credential is denied. */
export function platformRequirements(global: Secret | undefined, platform: Platform, now: number): Judgement {
  const images = [
    ['the release image', platform.releaseImage],
    ['the base OS image', platform.baseImage],
    ['the OS extensions image', platform.extensionsImage],
    ['the bare-metal agent image', platform.agentImage],
  ] as const;
  return combine(
    images.map(([purpose, image]) => {
      if (image instanceof Unreadable) {
        return findingsOnly(notChecked("whether it covers the platform's own images", image));
      }
      if (!image) return NOTHING;
      return judgeRequirement({
        role: 'platform',
        purpose,
        image,
        access: pullAccess(image),
        required: true,
        sources: [credentialSourceOf(GLOBAL_SECRET, global)],
        routes: routesOf(platform, now),
        unreadableInput: platform.mirrors,
        code: 'image-may-need-credential',
        fixes: (repository) => [addCredential(GLOBAL_SECRET, global, repository)],
      });
    }),
  );
}

export function rebuildWarning(release: Fact<Release>, layered: readonly MachineOSConfigModel[]): Finding[] {
  if (release instanceof Unreadable || !release.rebuildsOnRotation || layered.length === 0) return [];
  const pools = someOf(
    layered.map(({ pool }) => pool),
    10,
  );
  return [
    finding(
      'pools-will-rebuild',
      `on this release the change rebuilds and reboots the layered pools: ${pools}`,
    ),
  ];
}

/** A hosted cluster's operator rewrites the secret from the HostedCluster, and must never be refused. */
export const onHostedControlPlane = (findings: readonly Finding[]): Finding[] => [
  ...findings.map(asWarning),
  finding(
    'hosted-control-plane',
    `${NAME} is rewritten from the HostedCluster's pull secret; change it there`,
  ),
];

export const deletionWarning = (): Finding =>
  finding(
    'pull-secret-deleted',
    `nodes and operators need ${NAME}; its copies keep their content until it is back`,
  );
