import { join } from 'node:path';

// The tests start hundreds of programs, and are short of processor time rather than of memory.
process.env.NODE_COMPILE_CACHE ??= join(import.meta.dirname, 'node_modules/.cache/node');
process.env.GOGC ??= '400';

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
  maxWorkers: 2,
  testTimeout: 120_000,
};
