import { hostRule } from '../../bare-metal/rule.ts';
import { denies, finding, type Finding } from '../../core/findings.ts';
import { knownOr } from '../../core/known.ts';
import { layeringOf } from '../../core/layering.ts';
import { GLOBAL_SECRET, label, MCO_NAMESPACE, sameRef } from '../../core/names.ts';
import { guardsHosts, guardsLayering, type Settings } from '../../core/settings.ts';
import { plural, printable } from '../../core/text.ts';
import { decide, withWarnings, type Decision, type Verdict } from '../../core/verdict.ts';
import type { Rule } from '../../engine/admission.ts';
import { inLanes } from '../../engine/lanes.ts';
import { readValues } from '../../input/values.ts';
import type { ClusterChoice } from '../../kubernetes/connection.ts';
import { judgeConfig } from '../../machine-os-config/facts.ts';
import { machineOSConfigRule } from '../../machine-os-config/rule.ts';
import { referencedSecretRule } from '../../machine-os-config/secret-rule.ts';
import { known, type Facts } from '../../ports/facts.ts';
import { hosts, machineOSConfigs, secrets } from '../../ports/resources.ts';
import { pullSecretRule } from '../../pull-secret/rule.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { fileFacts } from './file-facts.ts';
import type { Impact } from './impact.ts';
import { readManifests, type Manifest } from './manifests.ts';
import { colour, findingLines, printJson, printLines, withProgress, type OutputChoice } from '../terminal.ts';
import type { Verifier, VerifyOptions } from '../verify.ts';

export interface CheckOptions extends ClusterChoice, OutputChoice, VerifyOptions {
  readonly values?: string;
  readonly cluster?: boolean;
  readonly namespace?: string;
}

interface Result {
  readonly file: string;
  readonly line: number;
  readonly object: { readonly kind: string; readonly namespace?: string; readonly name: string };
  readonly verdict: Verdict;
  readonly findings: readonly (Finding & { readonly file: string; readonly line: number })[];
}

interface Context {
  readonly settings: Settings;
  readonly rules: readonly Rule[];
  readonly facts: Facts;
  readonly stored?: Facts;
  readonly verifier?: Verifier;
}

const rulesFor = (settings: Settings): Rule[] => [
  ...(settings.openshift ? [pullSecretRule(settings)] : []),
  ...(guardsLayering(settings) ? [machineOSConfigRule(settings), referencedSecretRule(settings)] : []),
  ...(guardsHosts(settings) ? [hostRule(settings)] : []),
];

/** `data[.dockerconfigjson]` and `spec.image` as paths. A file may spell `data` as `stringData`. */
function lineOfField({ lineOf }: Manifest, field = ''): number {
  const path = [...field.matchAll(/\[(.*?)\]|[^.[]+/g)].map(([word, key]) => key ?? word);
  return Math.max(lineOf(path), path[0] === 'data' ? lineOf(['stringData', ...path.slice(1)]) : 0);
}

async function verifyManifest(
  { resource, object }: Manifest,
  { verifier, settings, facts, stored }: Context,
): Promise<Finding[]> {
  if (!verifier) return [];
  if (resource === machineOSConfigs) {
    return verifier.uses((await judgeConfig(layeringOf(object), settings, facts)).uses);
  }
  if (resource !== secrets) return [];
  if (sameRef(object.metadata, GLOBAL_SECRET)) return verifier.globalSecret(object, settings, facts);
  // Without a cluster, whatever uses the secret is in the files, and is verified there.
  return stored ? verifier.usesOf(object, settings, facts) : [];
}

/** Undefined if no rule applies, as for a secret that is only a fact for the objects that name it. */
async function decideOn(
  { resource, object }: Manifest,
  { rules, facts, stored }: Context,
): Promise<Decision | undefined> {
  if (resource === hosts && object.metadata.namespace === undefined) {
    return {
      verdict: 'warned',
      findings: [finding('not-checked', 'this host: it names no namespace; pass --namespace')],
    };
  }
  const own = rules.filter((rule) => rule.resource === resource);
  const isSecretOfOurs = [GLOBAL_SECRET.namespace, MCO_NAMESPACE].includes(object.metadata.namespace ?? '');
  if (own.length === 0 || (resource === secrets && !isSecretOfOurs)) return undefined;

  const before = stored && knownOr(await known(stored.get(resource, object.metadata)), undefined);
  // A manifest has no status, and a host's decides what a write sets off.
  const write = {
    before,
    after: resource === hosts ? { ...before, ...object } : object,
    dryRun: false,
    user: '',
  };
  for (const rule of own) {
    if (await rule.applies(write, facts)) return decide(await rule.judge(write, facts), rule.mode, write);
  }
  return resource === secrets ? undefined : { verdict: 'allowed', findings: [] };
}

async function judgeManifest(manifest: Manifest, context: Context): Promise<Result | undefined> {
  const { resource, object, file } = manifest;
  const decided = await decideOn(manifest, context);
  const verified = await verifyManifest(manifest, context);
  if (!decided && verified.length === 0) return undefined;
  const { verdict, findings } = withWarnings(decided ?? { verdict: 'allowed', findings: [] }, verified);
  return {
    file,
    line: manifest.lineOf([]),
    object: { kind: resource.kind, namespace: object.metadata.namespace, name: object.metadata.name },
    verdict: verified.some(denies) ? 'denied' : verdict,
    findings: findings.map((found) => ({ ...found, file, line: lineOfField(manifest, found.field) })),
  };
}

async function judgeAll(
  manifests: readonly Manifest[],
  settings: Settings,
  options: CheckOptions,
  report: (text: string) => void,
  stored?: Facts,
) {
  const facts = fileFacts(manifests, stored);
  const verifier = options.verify
    ? await (await import('../verify.ts')).Verifier.open(options, report)
    : undefined;
  const context = { settings, rules: rulesFor(settings), facts, stored, verifier };
  report(`Judging ${plural(manifests.length, 'object')}`);
  const results = await inLanes(manifests, (manifest) => judgeManifest(manifest, context));
  await verifier?.close();
  const impact = stored && (await (await import('./impact.ts')).impactOf(settings, stored, facts));
  return { results: results.flatMap((result) => result ?? []), impact };
}

function asText(results: readonly Result[], impact?: Impact): string[] {
  const all = results.flatMap(({ findings }) => findings);
  const denied = results.filter(({ verdict }) => verdict === 'denied').length;
  const unchecked = all.filter(({ code }) => code === 'not-checked').length;
  const warnings = all.filter((found) => !denies(found)).length - unchecked;
  const summary = `${plural(results.length, 'object')} judged: ${denied} denied, ${plural(warnings, 'warning')}, ${unchecked} not checked`;
  return [
    ...results.flatMap(({ object, findings }) =>
      findings.flatMap((found) =>
        findingLines(found, `${found.file}:${found.line}: ${object.kind} ${label(object)}: `),
      ),
    ),
    ...(impact?.dependents.map((name) => `would change: secret ${name}`) ?? []),
    ...(impact?.restarts.map(({ workload, when }) => printable(`would restart: ${workload}, ${when}`)) ?? []),
    ...(impact?.dependents.length === 0 ? ['No dependent would change, and nothing would restart.'] : []),
    (denied > 0 ? colour.red : colour.green)(summary),
  ];
}

export async function check(paths: readonly string[], options: CheckOptions): Promise<ExitCode> {
  const { results, impact } = await withProgress(async (report) => {
    const manifests = await readManifests(paths, options.namespace, report);
    if (!options.cluster) return judgeAll(manifests, await readValues(options.values), options, report);
    const { withInstallation, settingsFor } = await import('../installation.ts');
    return withInstallation({ ...options, namespace: undefined }, async (installation) =>
      judgeAll(
        manifests,
        await settingsFor(options.values, installation),
        options,
        report,
        installation.facts,
      ),
    );
  });
  if (options.output === 'json') printJson({ results, impact });
  else printLines(asText(results, impact));
  return results.some(({ verdict }) => verdict === 'denied') ? EXIT.findings : EXIT.clean;
}
