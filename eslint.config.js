import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

const edges = ['cli', 'input', 'kubernetes', 'registry', 'server', 'tls'];
const io = ['node:fs*', 'node:net', 'node:http*', 'node:child_process', 'undici', 'fastify', 'pino'];

/** Imports point inward only: the edges, then the features, the runtime and the core. */
const layer = (files, outer) => ({
  files: [files],
  rules: {
    'no-restricted-imports': ['error', { patterns: [...outer.map((folder) => `**/${folder}/**`), ...io] }],
  },
});

export default ts.config(
  { ignores: ['dist', '.tools', '.lab', 'coverage', '**/node_modules'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error', curly: ['error', 'multi-line'] } },
  {
    files: ['**/*.ts'],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      complexity: ['error', 20],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  {
    // client-node describes plain JSON objects with classes.
    files: ['lab/**'],
    rules: {
      '@typescript-eslint/no-misused-spread': 'off',
      '@typescript-eslint/no-unsafe-class-instance-assignment': 'off',
    },
  },
  { files: ['test/**'], languageOptions: { globals: globals.jest } },
  layer('src/features/**', edges),
  layer('src/runtime/**', ['features', ...edges]),
  // Pure code: without the runtime it has no way to read or write the cluster.
  layer('src/features/*/core/**', ['runtime', ...edges]),
  layer('src/core/**', ['runtime', 'features', ...edges]),
);
