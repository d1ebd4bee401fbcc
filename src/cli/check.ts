import type { Answer } from '../core/answer.ts';
import { namespacedName } from '../core/names.ts';
import { printable, someOf } from '../core/text.ts';
import { checkFiles, concludeCheck } from '../features/check/check.ts';
import type { Note } from '../features/check/input.ts';
import type { Result } from '../features/check/judge.ts';
import { displayName, readValues } from '../input/files.ts';
import { findFiles } from '../input/find-files.ts';
import type { ConnectOptions } from './connect.ts';
import { findingLines, impactLines, verifiedLines } from './rows.ts';
import { asSarif } from './sarif.ts';
import { labelled, printJson, progress, report, write, type OutputChoice } from './terminal.ts';
import type { VerifyOptions } from './verify.ts';

interface CheckOptions extends ConnectOptions, OutputChoice, VerifyOptions {
  readonly cluster?: boolean;
  readonly exclude?: readonly string[];
  readonly strict?: boolean;
}

const describeNote = ({ file, line, message }: Note): string =>
  file === undefined ? message : `${file}${line === undefined ? '' : `:${line}`}: ${message}`;

const resultLines = ({ object, findings }: Result) =>
  findings.flatMap((found) =>
    findingLines(found, { where: `${found.file}:${found.line}: ${object.kind} ${namespacedName(object)}: ` }),
  );

export async function run(paths: string[], options: CheckOptions): Promise<Answer> {
  // Here --namespace is the manifests', not pullguard's.
  const cluster = options.cluster
    ? await (await import('./connect.ts')).connect({ ...options, namespace: undefined })
    : undefined;
  const verifier = options.verify ? await (await import('./verify.ts')).verifierFor(options) : undefined;
  const settings = cluster?.settings ?? (await readValues(options.values));
  progress(`Reading ${someOf(paths.map(displayName), 1)}`);
  const files = await findFiles(paths, options.exclude ?? []);
  const checked = await checkFiles(files, { settings, namespace: options.namespace, cluster, verifier });

  const [conclusion, verified] = [concludeCheck(checked, options.strict), verifier?.verifications];
  const [notChecked, errors] = [checked.notChecked.map(describeNote), checked.errors.map(describeNote)];
  for (const error of errors) write(`pullguard: ${printable(error)}\n`, process.stderr);
  if (options.output === 'sarif') {
    printJson(asSarif(checked));
    return conclusion.answer;
  }
  return report(options, conclusion, {
    json: { ...checked, verified, notChecked, errors },
    lines: [
      ...checked.results.flatMap(resultLines),
      ...verifiedLines(verified),
      ...(checked.impact ? impactLines(checked.impact) : []),
      ...notChecked.map((note) => labelled('not checked: ', note)),
    ],
  });
}
