import { STATUS_SECTIONS } from '../../features/status-sections.ts';
import { readValues } from '../../input/values.ts';
import type { ClusterChoice } from '../../kubernetes/kubeconfig.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import type { Answer } from '../exit.ts';
import { settingsFor, withInstallation, type Installation } from '../installation.ts';
import { printJson, printLines, withProgress, type OutputChoice, type Progress } from '../terminal.ts';
import { RegistryVerifier, type VerifyOptions } from '../verify.ts';
import { clusterStatus, scopeStatus } from './cluster.ts';
import { conclude, readSections, reasonsFor } from './report.ts';
import { statusLines } from './screen.ts';
import { upgradeStatus } from './upgrade.ts';
import { webhookStatus } from './webhook.ts';

export interface StatusOptions extends ClusterChoice, OutputChoice, VerifyOptions {
  readonly values?: string;
  readonly namespace?: string;
  readonly upgradeTo?: string;
}

async function gather(installation: Installation, options: StatusOptions, progress: Progress) {
  const { facts, namespace } = installation;
  const installed = await settingsFor(undefined, installation);
  const settings = options.values === undefined ? installed.settings : await readValues(options.values);
  const verifier = options.verify ? await RegistryVerifier.open(options, progress) : undefined;
  const context = {
    settings,
    facts,
    namespace,
    verifier,
    readState: () => readStateOrBlank(facts, namespace),
  };
  const sections = await readSections(
    [
      clusterStatus(installation),
      ...STATUS_SECTIONS,
      upgradeStatus(options.upgradeTo),
      webhookStatus(installed.settings, installation.api),
      scopeStatus(options.values === undefined ? installed.notChecked : []),
    ],
    context,
  );
  await verifier?.close();
  const isInstalled = !sections.some(({ key, rows }) => key === 'webhook' && rows[0]?.state === 'absent');
  const wouldChange =
    options.values !== undefined || !isInstalled ? sections.flatMap((each) => each.wouldChange ?? []) : [];
  return { sections, verified: verifier?.verifications, isInstalled, wouldChange, ...conclude(sections) };
}

export type StatusReport = Awaited<ReturnType<typeof gather>>;

const asJson = ({ sections, verified, answer, reason, wouldChange }: StatusReport) => ({
  safe: answer === 'yes',
  answer,
  reason,
  ...Object.fromEntries(sections.map(({ key, json }) => [key, json])),
  verified,
  wouldChange,
  notChecked: reasonsFor(sections, 'unknown'),
});

export async function status(options: StatusOptions): Promise<Answer> {
  const report = await withProgress((progress) => {
    progress('Reading the cluster');
    return withInstallation(options, (installation) => gather(installation, options, progress));
  });
  if (options.output === 'json') printJson(asJson(report));
  else printLines(statusLines(report));
  return report.answer;
}
