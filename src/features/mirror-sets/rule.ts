/** Warns of a mirror set that sends nodes where they have no credential. It never denies: a mirror may be open. */
import { isDeepStrictEqual } from 'node:util';
import { lossesBetween } from '../../core/coverage/guard.ts';
import { Unreadable } from '../../core/fact.ts';
import { notChecked } from '../../core/findings.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import type { MirrorSet } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Rule } from '../../runtime/admission.ts';
import { tryRead } from '../../runtime/facts.ts';
import { withObject } from '../../runtime/overlay.ts';
import { mirrorSets, secrets, type Resource } from '../../runtime/resources.ts';
import { imagesInUse } from '../pull-secret/images-in-use.ts';
import { imagesLeftUncovered, mirrorsNamedIn, mirrorsWithoutCredential } from './core/credentials.ts';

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
