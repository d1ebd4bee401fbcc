import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

const features = ['pull-secret', 'bare-metal', 'machine-os-config', 'machine-pools'];
const edges = ['cli', 'input', 'kubernetes', 'registry', 'server', 'tls'];
const io = ['node:fs*', 'node:net', 'node:http*', 'node:child_process', 'undici', 'fastify', 'pino'];

/** Imports point inward only: core, then the ports and features, then the edges. */
const ring = (folders, outer) => ({
  files: folders.map((folder) => `src/${folder}/**`),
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
  ring(['core'], ['ports', 'engine', ...features, ...edges]),
  ring(['ports', 'engine'], [...features, ...edges]),
  ring(features, edges),
);
