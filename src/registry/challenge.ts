export interface Challenge {
  readonly scheme: 'bearer' | 'basic';
  readonly parameters: ReadonlyMap<string, string>;
}

/** Reads a WWW-Authenticate header. Undefined if it offers no scheme that container tools speak. */
export function parseChallenge(header: string | string[] | undefined): Challenge | undefined {
  const text = [header ?? ''].flat().join(', ');
  const scheme = (['bearer', 'basic'] as const).find((name) =>
    new RegExp(`(^|,\\s*)${name}(\\s|$)`, 'i').test(text),
  );
  if (!scheme) return undefined;
  const own = text.slice(Math.max(0, text.toLowerCase().indexOf(`${scheme} `)));
  const pairs = [...own.matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]*))/g)].reverse();
  return {
    scheme,
    parameters: new Map(pairs.map(([, key = '', quoted, bare = '']) => [key.toLowerCase(), quoted ?? bare])),
  };
}
