/** One copy: a dependent in one namespace. */
import { finding, type Code, type Finding } from '../findings.ts';
import { ANNOTATION, label, type Ref } from '../names.ts';
import { annotation, type Secret } from '../objects.ts';
import type { Dependent } from '../settings.ts';
import { shapeOf } from './render.ts';

export interface Copy extends Ref {
  readonly dependent: Dependent;
}

export const copyIn = (namespace: string, dependent: Dependent): Copy => ({
  namespace,
  name: dependent.name,
  dependent,
});

export type Obstacle = 'foreign' | 'wrong-type' | 'immutable';
export type CopyState = 'fresh' | 'stale' | 'missing' | Obstacle;

/** The mark names the secret, so someone's own duplicate of our copy is not taken for ours. */
export const weCreated = (secret: Secret): boolean =>
  annotation(secret, ANNOTATION.createdAs) === label(secret.metadata);

export const contentIn = ({ dependent }: Copy, secret: Secret | undefined): string | undefined =>
  secret?.data?.[shapeOf(dependent).key] ?? undefined;

export function obstacleTo({ dependent }: Copy, secret: Secret): Obstacle | undefined {
  if (!dependent.adopt && !weCreated(secret)) return 'foreign';
  if ((secret.type ?? 'Opaque') !== shapeOf(dependent).type) return 'wrong-type';
  return secret.immutable ? 'immutable' : undefined;
}

/** Drift is judged by content, never by a version stamp. */
export function stateOf(copy: Copy, secret: Secret | undefined, wanted: string): CopyState {
  if (!secret) return 'missing';
  const obstacle = obstacleTo(copy, secret);
  const matches = contentIn(copy, secret) === wanted;
  if (obstacle && !(obstacle === 'immutable' && matches)) return obstacle;
  return matches ? 'fresh' : 'stale';
}

export const isObstacle = (state: CopyState): state is Obstacle =>
  !['fresh', 'stale', 'missing'].includes(state);

type Trouble = Code extends infer C ? (C extends `dependent-${infer Name}` ? Name : never) : never;

const TROUBLES: Record<Trouble, string> = {
  pending: 'not written in time, will follow',
  failed: 'could not be written, will be retried',
  foreign: 'not created by pullguard (set adopt to take over)',
  'wrong-type': 'of the wrong type (delete to have it recreated)',
  immutable: 'immutable (delete to have it recreated)',
  contested: 'another controller keeps changing it',
  incomplete: 'incomplete',
};

export interface Problem {
  readonly copy: Ref;
  readonly trouble: Trouble;
  readonly detail?: string;
}

export const describeProblem = ({ trouble, detail }: Omit<Problem, 'copy'>): string =>
  TROUBLES[trouble] + (detail ? ` (${detail})` : '');

const LINE_LENGTH = 110;
const MOST_LINES = 24;

/** Names as many copies as an API response has room for; the audit line names them all. */
export function problemFindings(problems: readonly Problem[]): Finding[] {
  const groups = new Map<string, Problem[]>();
  for (const problem of problems) {
    const group = groups.get(describeProblem(problem)) ?? [];
    groups.set(describeProblem(problem), group);
    group.push(problem);
  }
  // Small groups first: one immutable secret must not be crowded out by a thousand late ones.
  const lines = [...groups]
    .sort(([, a], [, b]) => a.length - b.length)
    .flatMap(([reason, group]) => {
      const packed: { trouble: Trouble; text: string; count: number }[] = [];
      for (const { copy, trouble } of group) {
        const line = packed.at(-1);
        if (line && line.text.length + label(copy).length < LINE_LENGTH) {
          Object.assign(line, { text: `${line.text}, ${label(copy)}`, count: line.count + 1 });
        } else packed.push({ trouble, text: `${reason}: ${label(copy)}`, count: 1 });
      }
      return packed;
    });
  const findings = lines
    .slice(0, MOST_LINES)
    .map(({ trouble, text }) => finding(`dependent-${trouble}`, text));
  const rest = lines.slice(MOST_LINES);
  const more = rest.reduce((sum, { count }) => sum + count, 0);
  return rest[0]
    ? [...findings, finding(`dependent-${rest[0].trouble}`, `and ${more} more; the audit log names them all`)]
    : findings;
}
