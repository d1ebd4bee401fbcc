import { readdirSync } from 'node:fs';
import js from '@eslint/js';
import globals from 'globals';
import ts from 'typescript-eslint';

const edges = ['cli', 'input', 'kubernetes', 'registry', 'server', 'tls'];
const io = ['node:fs*', 'node:net', 'node:http*', 'node:child_process', 'undici', 'fastify', 'pino'];

/** A feature may import only those that stand before it. */
const features = [
  'verify',
  'search',
  'history',
  'dependents',
  'keepers',
  'machine-config-pools',
  'machine-os-config',
  'pull-secret',
  'mirror-sets',
  'bare-metal',
  'machine-pools',
  'machines',
  'alerts',
  'admission',
  'preview',
  'explain',
  'check',
  'trace',
  'inventory',
  'rotation',
  'audit',
  'status',
];

/** Imports point inward only: the edges, then the features, the runtime and the core. */
const layer = (files, outer) => ({
  files: [files],
  rules: {
    'no-restricted-imports': ['error', { patterns: [...outer.map((folder) => `**/${folder}/**`), ...io] }],
  },
});

const unordered = readdirSync(new URL('src/features', import.meta.url)).filter(
  (name) => !features.includes(name),
);
if (unordered.length > 0) throw new Error(`Give ${unordered.join(', ')} a place in the order of features`);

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
      // client-node describes plain JSON objects with classes.
      '@typescript-eslint/no-unsafe-class-instance-assignment': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  // It looks for the marks of binary formats.
  { files: ['src/features/search/**'], rules: { 'no-control-regex': 'off' } },
  { files: ['lab/**'], rules: { '@typescript-eslint/no-misused-spread': 'off' } },
  { files: ['test/**'], languageOptions: { globals: globals.jest } },
  features.flatMap((feature, index) => {
    const outer = [...features.slice(index + 1), ...edges];
    // Pure code: without the runtime it has no way to read or write the cluster.
    return [
      layer(`src/features/${feature}/**`, outer),
      layer(`src/features/${feature}/core/**`, ['runtime', ...outer]),
    ];
  }),
  layer('src/runtime/**', ['features', ...edges]),
  layer('src/core/**', ['runtime', 'features', ...edges]),
);
