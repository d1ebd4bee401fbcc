/** Remembers a result for as long as its argument lives. Cached objects are replaced, never changed. */
export function memo<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const results = new WeakMap<K, V>();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key) as V;
  };
}

/** The same for text, of which only the last few can be kept. */
export function memoOfRecent<V>(compute: (key: string) => V, kept = 4): (key: string) => V {
  let recent: { key: string; result: V }[] = [];
  return (key) => {
    const found = recent.find((each) => each.key === key) ?? { key, result: compute(key) };
    recent = [found, ...recent.filter((each) => each !== found)].slice(0, kept);
    return found.result;
  };
}
