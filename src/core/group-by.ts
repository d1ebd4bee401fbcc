/** `Map.groupBy`, with a type that says that no group is empty. */
export const groupBy = <T>(items: readonly T[], keyOf: (item: T) => string): Map<string, [T, ...T[]]> =>
  Map.groupBy(items, keyOf) as Map<string, [T, ...T[]]>;
