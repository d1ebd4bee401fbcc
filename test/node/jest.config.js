import config from '../../jest.config.js';

export default {
  ...config,
  rootDir: '../..',
  roots: ['<rootDir>/test/node'],
  testPathIgnorePatterns: [],
  maxWorkers: 1,
  verbose: true,
};
