/** Warns of a mirror set that sends nodes where they have no credential. It never denies: a mirror may be open. */
import { isDeepStrictEqual } from 'node:util';
import { isAnonymous, keyToMend } from '../../core/coverage/coverage.ts';
import { lossesBetween } from '../../core/coverage/guard.ts';
import { purposesOf, type ImageRequirement } from '../../core/coverage/requirement.ts';
import { entriesOf, type Entries } from '../../core/credentials/auth-file.ts';
import { isRegistryKey, isShowable, showKey } from '../../core/credentials/keys.ts';
import { lookUp, nearMiss } from '../../core/credentials/lookup.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../core/findings.ts';
import { addCredential, allowAnonymous } from '../../core/fixes/commands.ts';
import { groupBy } from '../../core/group-by.ts';
import { commonScope, hostOf, isReleaseRegistry, isWithin, mergeMirrors } from '../../core/images.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import type { MirrorSet, Secret } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Rule } from '../../runtime/admission.ts';
import { withObject } from '../../runtime/overlay.ts';
import { mirrorSets, secrets, type Resource } from '../../runtime/resources.ts';
import { imagesInUse } from '../pull-secret/images-in-use.ts';

export const mirrorsNamedIn = (set: MirrorSet | undefined): string[] =>
  [...mergeMirrors(set ? [set] : []).values()].flatMap(({ digest, tag }) => [...digest, ...tag]);

/** A key below the mirror covers some of it, which may be all that is pulled from there. */
const hasCredential = (entries: Entries, mirror: string): boolean =>
  lookUp(entries, mirror)?.entry.credential !== undefined ||
  [...entries].some(([key, { credential }]) => credential && isWithin(key, mirror));

/** One finding for each host, since a set names dozens of mirrors on one. */
export function mirrorsWithoutCredential(
  mirrors: readonly string[],
  global: Secret | undefined,
  anonymous: readonly string[],
): Finding[] {
  const entries = entriesOf(global);
  const bare = mirrors.filter(
    (mirror) =>
      isRegistryKey(mirror) &&
      !isReleaseRegistry(mirror) &&
      !hasCredential(entries, mirror) &&
      !isAnonymous(mirror, anonymous),
  );
  return [...groupBy(bare, hostOf).values()].map((onHost) => {
    const scope = commonScope(onHost);
    const [registry, hint] = [showKey(scope), nearMiss(entries, scope)];
    const secret = namespacedName(GLOBAL_SECRET);
    const message = `secret ${secret} has no credential for the mirror ${registry}${hint ? `: ${hint}` : ''}`;
    const fixes = isShowable(scope)
      ? [addCredential(GLOBAL_SECRET, global, scope), allowAnonymous(scope)]
      : [];
    return finding('mirror-credential-missing', message, { field: 'spec', secret, registry, fixes });
  });
}

/** Takes the images in use that nothing would serve any more. */
function imagesLeftUncovered(uncovered: readonly ImageRequirement[], global: Secret | undefined): Finding[] {
  const endpointsOf = ({ coverage }: ImageRequirement) => coverage?.endpoints ?? [];
  const byHost = groupBy(uncovered, (each) => hostOf(endpointsOf(each)[0]?.repository ?? ''));
  return [...byHost.values()].map((images) => {
    const first = images.flatMap((each) => endpointsOf(each).slice(0, 1));
    const key = keyToMend(first);
    const [why, fix] =
      first.length === 0
        ? [
            'the source is blocked, and no mirror serves it',
            'add a mirror for it, or remove NeverContactSource',
          ]
        : [`there is no credential for ${showKey(key)}`, addCredential(GLOBAL_SECRET, global, key)];
    const details = { field: 'spec', registry: images[0].image.repository, fixes: [fix] };
    return finding('image-left-uncovered', `${why}, which leaves uncovered ${purposesOf(images)}`, details);
  });
}

function mirrorSetRule(settings: Settings, resource: Resource<MirrorSet>): Rule<MirrorSet> {
  return {
    resource,
    mode: 'warn',
    applies: ({ before, after }) => !isDeepStrictEqual(before?.spec, after?.spec),
    // The mirror's credential and the set arrive back to back.
    needsLiveFacts: () => true,

    async judge({ before, after }, facts) {
      const { metadata } = after ?? before ?? { metadata: { name: '' } };
      const global = await tryRead(facts.get(secrets, GLOBAL_SECRET));
      if (global instanceof Unreadable) return [notChecked("the mirrors' credentials", global)];

      const inUseWith = (set: MirrorSet | undefined) =>
        imagesInUse(
          settings,
          withObject(facts, resource, metadata, set),
          global ?? { metadata: GLOBAL_SECRET },
        );
      const [old, proposed] = await Promise.all([inUseWith(before), inUseWith(after)]);
      const uncovered = lossesBetween(old, proposed)
        .map(({ requirement }) => requirement)
        .filter(({ coverage }) => !coverage?.covered);
      return [
        ...mirrorsWithoutCredential(mirrorsNamedIn(after), global, settings.anonymousRegistries),
        ...imagesLeftUncovered(uncovered, global),
        ...proposed.findings.filter(({ code, field }) => code === 'not-checked' && field === undefined),
      ];
    },
  };
}

export const mirrorSetRules = (settings: Settings): Rule<MirrorSet>[] =>
  mirrorSets.map((resource) => mirrorSetRule(settings, resource));
