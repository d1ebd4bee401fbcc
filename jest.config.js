export default {
  roots: ['<rootDir>/test'],
  // These need root and namespaces of their own: `make test-node`.
  testPathIgnorePatterns: ['<rootDir>/test/node/'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': ['@swc/jest', { jsc: { target: 'esnext', experimental: { keepImportAttributes: true } } }],
  },
  testSequencer: '<rootDir>/test/support/quick-first.js',
  reporters: ['default', '<rootDir>/test/support/tally-reporter.js'],
  // Most lab tests wait rather than work, so two labs fit on two cores.
  maxWorkers: 2,
  testTimeout: 120_000,
};
