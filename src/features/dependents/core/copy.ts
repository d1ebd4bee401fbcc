/** One copy: a dependent in one namespace. */
import { ANNOTATION, namespacedName, type Ref } from '../../../core/names.ts';
import { annotation, type Secret } from '../../../core/objects.ts';
import type { Dependent } from '../../../core/values/settings.ts';
import type { ResolvedDependent } from './entry.ts';
import { shapeOf } from './render.ts';

export interface Copy extends Ref {
  readonly dependent: ResolvedDependent;
}

export const copyIn = (namespace: string, dependent: ResolvedDependent): Copy => ({
  namespace,
  name: dependent.name,
  dependent,
});

type Obstacle = 'foreign' | 'wrong-type' | 'immutable';
export type CopyState = 'fresh' | 'stale' | 'missing' | 'held' | Obstacle;

/** The mark names the secret, so someone's own duplicate of our copy is not taken for ours. */
export const weCreated = (secret: Secret): boolean =>
  annotation(secret, ANNOTATION.createdAs) === namespacedName(secret.metadata);

export const contentIn = (dependent: Dependent, secret: Secret | undefined): string | undefined =>
  secret?.data?.[shapeOf(dependent).key] ?? undefined;

export function obstacleTo({ dependent }: Copy, secret: Secret): Obstacle | undefined {
  if (!dependent.adopt && !weCreated(secret)) return 'foreign';
  if ((secret.type ?? 'Opaque') !== shapeOf(dependent).type) return 'wrong-type';
  return secret.immutable ? 'immutable' : undefined;
}

/** Drift is judged by content, never by a version stamp. Without wanted content, the copy stays as it is. */
export function stateOf(copy: Copy, secret: Secret | undefined, wanted: string | undefined): CopyState {
  if (!secret) return 'missing';
  const obstacle = obstacleTo(copy, secret);
  const staysAsItIs = wanted === undefined || contentIn(copy.dependent, secret) === wanted;
  if (obstacle && !(obstacle === 'immutable' && staysAsItIs)) return obstacle;
  if (wanted === undefined) return 'held';
  return staysAsItIs ? 'fresh' : 'stale';
}

export const isObstacle = (state: CopyState): state is Obstacle =>
  ['foreign', 'wrong-type', 'immutable'].includes(state);
