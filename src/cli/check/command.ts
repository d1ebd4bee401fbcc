import { factOr, Unreadable } from '../../core/fact.ts';
import { isUndecided } from '../../core/findings.ts';
import type { Settings } from '../../core/settings.ts';
import { plural } from '../../core/text.ts';
import { rulesFor } from '../../features/rules.ts';
import { readValues } from '../../input/values.ts';
import type { ClusterChoice } from '../../kubernetes/connection.ts';
import { tryRead, type Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Answer } from '../exit.ts';
import { impactOf, type Impact } from '../preview.ts';
import { printJson, printLines, withProgress, type OutputChoice, type Progress } from '../terminal.ts';
import type { Verification, VerifyOptions } from '../verify.ts';
import { fileFacts } from './file-facts.ts';
import { judgeManifest, withoutRepeats, type Result } from './judge.ts';
import { readManifests, type Manifest } from './manifests.ts';
import { withFixesPlaced } from './places.ts';
import { checkLines } from './screen.ts';

export interface CheckOptions extends ClusterChoice, OutputChoice, VerifyOptions {
  readonly values?: string;
  readonly cluster?: boolean;
  readonly namespace?: string;
}

export interface Report {
  readonly results: readonly Result[];
  readonly impact?: Impact;
  readonly verified?: readonly Verification[];
  /** What could not be read, beside what the results say of single objects. */
  readonly notChecked: readonly string[];
}

async function judgeAll(
  manifests: readonly Manifest[],
  settings: Settings,
  options: CheckOptions,
  progress: Progress,
  stored?: Facts,
): Promise<Report> {
  const facts = fileFacts(manifests, stored);
  const verifier = options.verify
    ? await (await import('../verify.ts')).RegistryVerifier.open(options, progress)
    : undefined;
  const context = { settings, rules: rulesFor(settings), facts, stored, verifier };
  progress(`Judging ${plural(manifests.length, 'object')}`);
  const results = await mapLimited(manifests, (manifest) => judgeManifest(manifest, context));
  await verifier?.close();
  const impact = stored && (await tryRead(impactOf(settings, stored, facts)));
  return {
    results: await withFixesPlaced(withoutRepeats(results.flatMap((result) => result ?? [])), manifests),
    verified: verifier?.verifications,
    impact: factOr(impact, undefined),
    notChecked: impact instanceof Unreadable ? [`what would change and restart: ${impact.message}`] : [],
  };
}

async function gather(paths: readonly string[], options: CheckOptions, progress: Progress): Promise<Report> {
  const manifests = await readManifests(paths, options.namespace, progress);
  if (!options.cluster) return judgeAll(manifests, await readValues(options.values), options, progress);

  const { withInstallation, settingsFor } = await import('../installation.ts');
  // Here --namespace is the manifests', not pullguard's.
  return withInstallation({ ...options, namespace: undefined }, async (installation) => {
    const { settings, notChecked } = await settingsFor(options.values, installation);
    const report = await judgeAll(manifests, settings, options, progress, installation.facts);
    return { ...report, notChecked: [...notChecked, ...report.notChecked] };
  });
}

export async function check(paths: readonly string[], options: CheckOptions): Promise<Answer> {
  const report = await withProgress((progress) => gather(paths, options, progress));
  if (options.output === 'json') printJson(report);
  else printLines(checkLines(report));
  if (report.results.some(({ verdict }) => verdict === 'denied')) return 'no';
  const findings = report.results.flatMap((result) => result.findings);
  return findings.some((found) => found.code === 'registry-unreachable' && isUndecided(found))
    ? 'cannot tell'
    : 'yes';
}
