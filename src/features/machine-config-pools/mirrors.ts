/** Whether a rendered MachineConfig has caught up with the mirror sets. */
import { NO_MIRRORS, type Mirrors } from '../../core/images.ts';
import { memo } from '../../core/memo.ts';
import type { MachineConfig } from '../../core/objects.ts';
import { mirrorsRenderedIn } from './rendered.ts';

interface Redirect {
  readonly source: string;
  readonly mirror: string;
}

/** By a text that is the same wherever the redirect is written. */
export const redirectsIn = memo((mirrors: Mirrors): ReadonlyMap<string, Redirect> => {
  const redirects = [...mirrors].flatMap(([source, lists]) =>
    (['digest', 'tag'] as const).flatMap((access) =>
      lists[access].map((mirror) => [`${source} ${access} ${mirror}`, { source, mirror }] as const),
    ),
  );
  return new Map(redirects);
});

/** Those of the first that the second lacks. */
export const redirectsMissing = (wanted: Mirrors, held: Mirrors): Redirect[] =>
  [...redirectsIn(wanted)].flatMap(([id, redirect]) => (redirectsIn(held).has(id) ? [] : redirect));

/**
 * It lacks some of the sets, or has mirrors that its pool is to lose. The pool's own are not held against it, since
 * the operator and an admin's MachineConfig both add some. Throws Unreadable.
 */
export function hasOldMirrors(
  config: MachineConfig,
  desired: MachineConfig | undefined,
  sets: Mirrors,
): boolean {
  const held = mirrorsRenderedIn(config);
  const wanted = desired && mirrorsRenderedIn(desired);
  if (!held && !wanted) return false;
  return (
    redirectsMissing(sets, held ?? NO_MIRRORS).length > 0 ||
    (held !== undefined && wanted !== undefined && redirectsMissing(held, wanted).length > 0)
  );
}
