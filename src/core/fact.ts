/** A fact that could not be had. Rules report it as "not checked" and never deny on it. */
export class Unreadable {
  constructor(readonly reason: string) {}
}

export type Fact<T> = T | Unreadable;

export const factOr = <T, F>(fact: Fact<T>, fallback: F): T | F =>
  fact instanceof Unreadable ? fallback : fact;

export const mapFact = <T, R>(fact: Fact<T>, map: (value: T) => R): Fact<R> =>
  fact instanceof Unreadable ? fact : map(fact);
