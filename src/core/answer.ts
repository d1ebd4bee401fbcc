/** Every command gives one of three answers. Its exit status, its last line and its JSON all come from here. */
import { groupBy } from './group-by.ts';

export type Answer = 'yes' | 'no' | 'cannot tell';

/** `failing` makes the answer no, and `unknown` keeps it from being yes. Nothing else decides it. */
export type Health = 'ok' | 'note' | 'unknown' | 'failing';

export interface Conclusion {
  readonly answer: Answer;
  /** The command's last line. */
  readonly reason: string;
}

/** Each is given the evidence that decided it. */
type Wording<T> = Record<'no' | 'cannotTell', (evidence: [T, ...T[]]) => string> & { readonly yes: string };

/** A fault that was seen is certain, whatever else could not be read. */
export function conclude<T extends { readonly health: Health }>(
  evidence: readonly T[],
  wording: Wording<T>,
): Conclusion {
  const byHealth = groupBy(evidence, ({ health }) => health);
  const [failing, unknown] = [byHealth.get('failing'), byHealth.get('unknown')];
  if (failing) return { answer: 'no', reason: wording.no(failing) };
  if (unknown) return { answer: 'cannot tell', reason: wording.cannotTell(unknown) };
  return { answer: 'yes', reason: wording.yes };
}
