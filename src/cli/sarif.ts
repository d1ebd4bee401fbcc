/** The report as SARIF 2.1.0, which code scanning shows beside the lines that it is about. */
import { isAbsolute, relative, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import manifest from '../../package.json' with { type: 'json' };
import { CATALOGUE, denies, explain, isUndecided, type Finding } from '../core/findings.ts';
import { namespacedName } from '../core/names.ts';
import type { CheckReport } from '../features/check/check.ts';
import type { Note } from '../features/check/input.ts';

/** Code scanning looks for a path from the repository's root, where a pipeline runs. */
function uriOf(file: string): string {
  const path = relative('.', file);
  const steps = path.split(sep);
  return steps[0] === '..' || isAbsolute(path)
    ? pathToFileURL(file).href
    : steps.map(encodeURIComponent).join('/');
}

const located = ({ file, line = 1, message }: Note) => ({
  message: { text: message },
  locations:
    file === undefined
      ? undefined
      : [{ physicalLocation: { artifactLocation: { uri: uriOf(file) }, region: { startLine: line } } }],
});

const levelOf = (found: Finding) => (denies(found) ? 'error' : isUndecided(found) ? 'note' : 'warning');

export function asSarif({ results, notChecked, errors }: CheckReport): object {
  const findings = results.flatMap(({ object, findings }) =>
    findings.map((found) => ({
      ruleId: found.code,
      level: levelOf(found),
      ...located({
        ...found,
        message: `${object.kind} ${namespacedName(object)}: ${explain(found).join('\n')}`,
      }),
    })),
  );
  const files = notChecked
    .filter(({ file }) => file !== undefined)
    .map((note) => ({ ruleId: 'not-checked', level: 'note', ...located(note) }));
  const notifications = [
    ...errors.map((note) => ({ level: 'error', ...located(note) })),
    ...notChecked
      .filter(({ file }) => file === undefined)
      .map(({ message }) => ({ level: 'warning', message: { text: `not checked: ${message}` } })),
  ];
  const rules = Object.entries(CATALOGUE).map(([id, severity]) => ({
    id,
    shortDescription: { text: id.replaceAll('-', ' ') },
    defaultConfiguration: { level: severity === 'deny' ? 'error' : 'warning' },
  }));
  return {
    $schema: 'https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json',
    version: '2.1.0',
    runs: [
      {
        tool: { driver: { name: manifest.name, version: manifest.version, rules } },
        invocations: [
          { executionSuccessful: errors.length === 0, toolExecutionNotifications: notifications },
        ],
        results: [...findings, ...files],
      },
    ],
  };
}
