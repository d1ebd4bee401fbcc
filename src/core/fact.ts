/** A fact that could not be had. Rules report it as "not checked" and never deny on it. */
export class Unknown {
  constructor(readonly reason: string) {}
}

export type Known<T> = T | Unknown;

export const knownOr = <T, F>(fact: Known<T>, fallback: F): T | F =>
  fact instanceof Unknown ? fallback : fact;

export const mapKnown = <T, R>(fact: Known<T>, map: (value: T) => R): Known<R> =>
  fact instanceof Unknown ? fact : map(fact);
