/** One line of the log, as `audit` reads and shows it. docs/audit.md has the format. */
import { Type, type Static } from '@sinclair/typebox';
import { namespacedName } from '../../core/names.ts';
import { printable, someOf } from '../../core/text.ts';
import { ajv } from '../../input/schemas.ts';
import { colour } from '../terminal.ts';

const text = Type.String();
const names = Type.Array(text);
const Line = Type.Object({
  time: text,
  ...Type.Partial(
    Type.Object({
      type: text,
      object: Type.Object({ kind: text, namespace: Type.Optional(text), name: text }),
      user: text,
      operation: text,
      dryRun: Type.Boolean(),
      verdict: text,
      codes: names,
      override: text,
      reason: text,
      replaces: text,
      proven: Type.Boolean(),
      boots: text,
      revision: text,
      registries: Type.Record(text, names),
      dependents: Type.Record(text, names),
      action: text,
      msg: text,
    }),
  ).properties,
});
export type Line = Static<typeof Line>;

const isLine = ajv.compile<Line>(Line);

/** Whatever precedes the JSON is skipped, such as the prefixes of `oc logs --prefix --timestamps`. */
export function parseLine(raw: string): Line | undefined {
  const json = raw.slice(Math.max(0, raw.indexOf('{'))).trimEnd();
  if (!json.startsWith('{') || !json.endsWith('}')) return undefined;
  try {
    const line: unknown = JSON.parse(json);
    return isLine(line) ? line : undefined;
  } catch {
    return undefined;
  }
}

const PAINT = new Map([
  ['denied', colour.red],
  ['overridden', colour.magenta],
  ['warned', colour.yellow],
  ['allowed', colour.green],
]);

function detailsOf(line: Line): string {
  let details = '';
  if (line.type === 'action' && line.user !== undefined) details += `; by ${line.user}`;
  if (line.reason !== undefined) details += `; reason ${JSON.stringify(line.reason)}`;
  if (line.codes?.length) details += `; ${line.codes.join(', ')}`;
  if (line.override !== undefined) details += `; override ${JSON.stringify(line.override)}`;
  if (line.proven === false) details += '; did not match the stored secret';
  if (line.boots) details += `; boots the agent for ${line.boots}`;
  for (const groups of [line.registries, line.dependents]) {
    for (const verb in groups) {
      const listed = groups[verb] ?? [];
      if (listed.length > 0) details += `; ${verb} ${someOf(listed, 3)}`;
    }
  }
  return details;
}

export function showLine(line: Line): string {
  const { time, object, verdict = '', user = '', operation = '', action = '', msg = '' } = line;
  const subject = object ? `${object.kind} ${namespacedName(object)}` : '';
  const [word, rest] =
    line.type === 'decision'
      ? [verdict, `${user} ${operation.toLowerCase()} ${subject}${line.dryRun ? ' (dry run)' : ''}`]
      : ['', `${action} ${subject}: ${msg}`];
  const paint = PAINT.get(word);
  return `${printable(time)}  ${paint ? paint(word.padEnd(10)) : '  then    '}  ${printable(rest + detailsOf(line))}`;
}
