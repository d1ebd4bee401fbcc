/** One line of the log, as `audit` reads it. docs/audit.md has the format. */
import { Type, type Static } from '@sinclair/typebox';
import { ajv } from '../../core/validation.ts';

const text = Type.String();
const names = Type.Array(text);
const AuditLine = Type.Object({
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
export type AuditLine = Static<typeof AuditLine>;

const isLine = ajv.compile<AuditLine>(AuditLine);

/** Whatever precedes the JSON is skipped, such as the prefixes of `oc logs --prefix --timestamps`. */
export function parseLine(raw: string): AuditLine | undefined {
  const json = raw.slice(Math.max(0, raw.indexOf('{'))).trimEnd();
  if (!json.startsWith('{') || !json.endsWith('}')) return undefined;
  try {
    const line: unknown = JSON.parse(json);
    return isLine(line) ? line : undefined;
  } catch {
    return undefined;
  }
}
