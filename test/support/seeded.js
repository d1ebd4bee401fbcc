import * as fc from 'fast-check';

/** The same cases on every run. SEED picks others. */
export const SEED = Number(process.env.SEED ?? 20_260_101);

export const forAll = (arbitraries, check, numRuns = 200) =>
  fc.assert(
    fc.asyncProperty(...arbitraries, async (...values) => void (await check(...values))),
    { seed: SEED, numRuns },
  );

export const AWKWARD_KEYS = ['__proto__', 'constructor', 'toString', '', '0'];

export const anyJson = fc
  .jsonValue({ maxDepth: 4 })
  .chain((value) =>
    fc
      .constantFrom(...AWKWARD_KEYS, 'auths')
      .map((key) => `{${JSON.stringify(key)}:${JSON.stringify(value)}}`),
  );
