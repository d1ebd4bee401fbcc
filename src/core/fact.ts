/**
 * Something could not be read. It is thrown, and `tryRead` turns it into a value for rules, which report
 * it as "not checked" and never deny on it. The message never quotes an object.
 */
export class Unreadable extends Error {}

export type Fact<T> = T | Unreadable;

export const factOr = <T, F>(fact: Fact<T>, fallback: F): T | F =>
  fact instanceof Unreadable ? fallback : fact;

export function orThrow<T>(fact: Fact<T>): T {
  if (fact instanceof Unreadable) throw fact;
  return fact;
}

export const firstUnreadable = (...facts: unknown[]): Unreadable | undefined =>
  facts.find((fact) => fact instanceof Unreadable);

export const mapFact = <T, R>(fact: Fact<T>, map: (value: T) => R): Fact<R> =>
  fact instanceof Unreadable ? fact : map(fact);

function asFact(error: unknown): Unreadable {
  if (error instanceof Unreadable) return error;
  throw error;
}

export const tryRead = <T>(read: Promise<T>): Promise<Fact<T>> => read.catch(asFact);

/** For a fact that one can do without. */
export const orNothing = async <T>(read: Promise<T>): Promise<T | undefined> =>
  factOr(await tryRead(read), undefined);

/** `tryRead`, for work that waits for nothing. */
export function tryParse<T>(parse: () => T): Fact<T> {
  try {
    return parse();
  } catch (error) {
    return asFact(error);
  }
}
