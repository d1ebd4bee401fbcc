/** Whether the webhook would admit these files. */
import { conclude, type Conclusion } from '../../core/answer.ts';
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { denies, gotNoVerdict, isUndecided } from '../../core/findings.ts';
import { plural } from '../../core/text.ts';
import { sourceOf, type Settings } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { rulesFor } from '../admission/rules.ts';
import { previewOf, type Impact } from '../preview/preview.ts';
import type { Verifier } from '../verify/verifier.ts';
import { fileFacts } from './file-facts.ts';
import { readInput, type InputFile, type Note } from './input.ts';
import { isToBeJudged, judgeManifest, rulesConcerning, withoutRepeats, type Result } from './judge.ts';
import { InvalidObject, nameOfManifest, type Manifest } from './manifests.ts';

export interface CheckReport {
  readonly results: readonly Result[];
  readonly impact?: Impact;
  /** What could not be read, beside what the results say of single objects. */
  readonly notChecked: readonly Note[];
  /** The broken objects that a rule would have judged. */
  readonly errors: readonly Note[];
}

interface CheckRequest {
  readonly settings: Settings;
  /** For manifests that name none. */
  readonly namespace?: string;
  readonly cluster?: CommandContext;
  readonly verifier?: Verifier;
}

export async function checkFiles(files: readonly InputFile[], request: CheckRequest): Promise<CheckReport> {
  const { settings, namespace, cluster, verifier } = request;
  const input = await readInput(files, {
    source: sourceOf(settings),
    namespace,
    previews: cluster !== undefined,
  });
  const [rules, facts] = [rulesFor(settings), fileFacts(input.facts, cluster?.facts)];

  const errors: Note[] = [];
  const manifests: Manifest[] = [];
  for (const manifest of input.manifests) {
    const { unreadable, file } = manifest;
    if (unreadable instanceof InvalidObject && rulesConcerning(manifest, rules).length > 0) {
      errors.push({ file, line: unreadable.line ?? manifest.lineOf([]), message: unreadable.message });
    } else if (isToBeJudged(manifest, rules, settings)) {
      manifests.push(manifest);
    }
  }

  const definitions = new Map(input.facts.map((manifest) => [nameOfManifest(manifest), manifest]));
  const context = { settings, rules, facts, stored: cluster?.facts, verifier, definitions };
  const results = await mapLimited(manifests, (manifest) => judgeManifest(manifest, context));
  const preview = cluster && (await tryRead(previewOf(cluster, facts)));
  return {
    results: withoutRepeats(results.flatMap((result) => result ?? [])),
    impact: factOr(preview, undefined)?.impact,
    notChecked: [
      ...(cluster?.notChecked ?? []).map((message) => ({ message })),
      ...input.skipped.filter(({ file }) => !errors.some((error) => error.file === file)),
      ...(preview instanceof Unreadable
        ? [{ message: `what would change and restart: ${preview.message}` }]
        : []),
    ],
    errors,
  };
}

/** Files seldom hold every fact, so only `strict` holds it against them that something is not checked. */
export function concludeCheck({ results, notChecked, errors }: CheckReport, strict = false): Conclusion {
  const lesser = results.flatMap(({ findings }) => findings).filter((found) => !denies(found));
  const warnings = lesser.filter((found) => !isUndecided(found)).length;
  const unchecked = lesser.length - warnings + notChecked.length;
  const denied = results.filter(({ verdict }) => verdict === 'denied').length;
  const counts = [`${denied} denied`, plural(warnings, 'warning'), `${unchecked} not checked`];
  if (errors.length > 0) counts.push(`${errors.length} not valid`);
  const summary = `${plural(results.filter(({ judged }) => judged).length, 'object')} judged: ${counts.join(', ')}`;

  // Input that is not valid is a command that could not run, whatever else was found.
  const fails = errors.length === 0 && denied + (strict ? warnings : 0) > 0;
  const isOpen = errors.length > 0 || lesser.some(gotNoVerdict) || (strict && unchecked > 0);
  return conclude([{ health: fails ? 'failing' : 'ok' }, { health: isOpen ? 'unknown' : 'ok' }], {
    no: () => summary,
    cannotTell: () => summary,
    yes: summary,
  });
}
