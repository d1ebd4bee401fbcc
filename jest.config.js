export default {
  roots: ['<rootDir>/test'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022', experimental: { keepImportAttributes: true } } }],
  },
  reporters: ['default', '<rootDir>/test/support/tally-reporter.js'],
  // Most lab tests wait rather than work, so two labs fit on two cores.
  maxWorkers: 2,
  testTimeout: 120_000,
};
