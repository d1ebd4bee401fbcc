import { setFlagsFromString } from 'node:v8';
import { factOr, Unreadable } from '../../core/fact.ts';
import { sourceOf, type Settings } from '../../core/settings.ts';
import { plural, printable } from '../../core/text.ts';
import { rulesFor } from '../../features/rules.ts';
import { readValues } from '../../input/values.ts';
import type { ClusterChoice } from '../../kubernetes/kubeconfig.ts';
import { tryRead } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Answer } from '../exit.ts';
import type { Installation } from '../installation.ts';
import { previewOf } from '../preview.ts';
import { printJson, printLines, withProgress, type Progress } from '../terminal.ts';
import type { VerifyOptions } from '../verify.ts';
import { fileFacts } from './file-facts.ts';
import { readInput, type Note } from './input.ts';
import { judgeManifest, rulesConcerning, withoutRepeats } from './judge.ts';
import { InvalidObject, type Manifest } from './manifests.ts';
import { withFixesPlaced } from './places.ts';
import { answerOf, asJson, describeNote, type Report } from './report.ts';
import { asSarif } from './sarif.ts';
import { checkLines } from './screen.ts';

export interface CheckOptions extends ClusterChoice, VerifyOptions {
  readonly output: 'text' | 'json' | 'sarif';
  readonly values?: string;
  readonly cluster?: boolean;
  readonly namespace?: string;
  readonly exclude?: readonly string[];
  readonly strict?: boolean;
}

async function judgeFiles(
  paths: readonly string[],
  settings: Settings,
  options: CheckOptions,
  progress: Progress,
  installation?: Installation,
): Promise<Report> {
  const stored = installation?.facts;
  const input = await readInput(paths, { ...options, source: sourceOf(settings) }, progress);
  const rules = rulesFor(settings);
  const facts = fileFacts(input.facts, stored);
  const verifier = options.verify
    ? await (await import('../verify.ts')).RegistryVerifier.open(options, progress)
    : undefined;

  const errors: Note[] = [];
  const manifests: Manifest[] = [];
  for (const manifest of input.manifests) {
    const { unreadable, file } = manifest;
    if (unreadable instanceof InvalidObject && rulesConcerning(manifest, rules).length > 0) {
      errors.push({ file, line: unreadable.line ?? manifest.lineOf([]), message: unreadable.message });
    } else if (rules.some(({ resource }) => resource === manifest.resource)) {
      manifests.push(manifest);
    }
  }

  progress(`Judging ${plural(manifests.length, 'object')}`);
  const context = { settings, rules, facts, stored, verifier };
  const results = await mapLimited(manifests, (manifest) => judgeManifest(manifest, context));
  await verifier?.close();
  const preview = installation && (await tryRead(previewOf(settings, installation, facts)));
  return {
    results: await withFixesPlaced(withoutRepeats(results.flatMap((result) => result ?? [])), input.facts),
    verified: verifier?.verifications,
    impact: factOr(preview, undefined)?.impact,
    notChecked: [
      ...input.skipped.filter(({ file }) => !errors.some((error) => error.file === file)),
      ...(preview instanceof Unreadable
        ? [{ message: `what would change and restart: ${preview.message}` }]
        : []),
    ],
    errors,
  };
}

async function gather(paths: readonly string[], options: CheckOptions, progress: Progress): Promise<Report> {
  if (!options.cluster) return judgeFiles(paths, await readValues(options.values), options, progress);

  const { withInstallation, settingsFor } = await import('../installation.ts');
  // Here --namespace is the manifests', not pullguard's.
  return withInstallation({ ...options, namespace: undefined }, async (installation) => {
    const { settings, notChecked } = await settingsFor(options.values, installation);
    const report = await judgeFiles(paths, settings, options, progress, installation);
    return { ...report, notChecked: [...notChecked.map((message) => ({ message })), ...report.notChecked] };
  });
}

export async function check(paths: readonly string[], options: CheckOptions): Promise<Answer> {
  // V8 would let the heap grow fourfold between collections, which on a large file is gigabytes.
  setFlagsFromString('--heap-growing-percent=50');
  const report = await withProgress((progress) => gather(paths, options, progress));
  const answer = answerOf(report, options.strict ?? false);
  if (options.output === 'text') printLines(checkLines(report, answer));
  else printJson(options.output === 'sarif' ? asSarif(report) : asJson(report));
  for (const error of report.errors) process.stderr.write(`pullguard: ${printable(describeNote(error))}\n`);
  return answer;
}
