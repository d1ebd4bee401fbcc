import { denies } from '../../core/findings.ts';
import { factOr, Unreadable } from '../../core/fact.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { guardsHosts, guardsMachineOSConfigs } from '../../core/settings.ts';
import { blankState, readState } from '../../runtime/state.ts';
import type { ClusterChoice } from '../../kubernetes/connection.ts';
import { tryRead } from '../../runtime/facts.ts';
import { secrets } from '../../runtime/resources.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { settingsFor, withInstallation, type Installation } from '../installation.ts';
import { ownHealth } from './webhook.ts';
import { statusLines } from './screen.ts';
import { surveyImageService } from '../../features/bare-metal/status.ts';
import { surveyConfigs } from '../../features/machine-os-config/status.ts';
import { surveyPools } from '../../features/machine-pools/status.ts';
import { surveyDependents, surveyLeftBehind, surveySource } from '../../features/dependents/status.ts';
import type { StatusContext } from '../../runtime/status.ts';
import { printJson, printLines, withProgress, type OutputChoice, type Progress } from '../terminal.ts';
import { Verifier, type VerifyOptions } from '../verify.ts';

export interface StatusOptions extends ClusterChoice, OutputChoice, VerifyOptions {
  readonly values?: string;
  readonly namespace?: string;
}

export type Report = Awaited<ReturnType<typeof gather>>;

/** A copy in one of these states holds what it should, or has no place to be. */
const SOUND_STATES = ['fresh', 'rotating', 'no-namespace'];

async function gather(installation: Installation, options: StatusOptions, progress: Progress) {
  const { facts, namespace } = installation;
  const [{ settings, notChecked }, installed] = await Promise.all([
    settingsFor(options.values, installation),
    settingsFor(undefined, installation),
  ]);
  const source = settings.openshift ? await tryRead(facts.get(secrets, GLOBAL_SECRET)) : undefined;
  if (source instanceof Unreadable) {
    throw new Error(`cannot read secret ${namespacedName(GLOBAL_SECRET)}: ${source.reason}`);
  }

  const state = factOr(await tryRead(readState(facts, namespace)), undefined) ?? blankState();
  const verifier = options.verify ? await Verifier.open(options, progress) : undefined;
  const part = async <T>(name: string, applies: boolean, read: (surveyor: StatusContext) => Promise<T>) => {
    const found = applies ? await tryRead(read({ settings, facts, state, verifier })) : undefined;
    if (found instanceof Unreadable) notChecked.push(`${name}: ${found.reason}`);
    return factOr(found, undefined);
  };
  const [
    pullSecret,
    dependents = [],
    imageService,
    machineOSConfigs = [],
    machinePools = [],
    leftBehind = [],
    webhook,
  ] = await Promise.all([
    part('the pull secret', settings.openshift, surveySource),
    part('dependents', settings.openshift, surveyDependents),
    part('the image service', guardsHosts(settings), surveyImageService),
    part('MachineOSConfigs', guardsMachineOSConfigs(settings), surveyConfigs),
    part('machine pools', true, surveyPools),
    part('copies left behind', settings.openshift, surveyLeftBehind),
    part('the webhook', true, () => ownHealth(installed.settings, facts, namespace)),
  ]);
  await verifier?.close();

  const faults = [
    pullSecret?.some(denies),
    dependents.some((dependent) => !SOUND_STATES.includes(dependent.state)),
    imageService && (imageService.state === 'stale' || imageService.hostsAtRisk.length > 0),
    machineOSConfigs.some(({ findings }) => findings.some(denies)),
    machinePools.some((pool) => pool.state === 'stale'),
    webhook && webhook.problems.length > 0,
  ];
  const wouldChange = [
    ...dependents.flatMap((dependent) => dependent.wouldChange),
    ...(imageService?.restart ? [`restart the image service ${imageService.restart}`] : []),
  ];
  return {
    safe: !faults.some(Boolean),
    pullSecret: pullSecret && { findings: pullSecret },
    dependents: dependents.map(({ name, state: found, notes }) => ({ name, state: found, notes })),
    imageService,
    machineOSConfigs,
    machinePools,
    leftBehind,
    webhook,
    wouldChange: options.values !== undefined || !webhook?.installed ? wouldChange : [],
    notChecked,
  };
}

export async function status(options: StatusOptions): Promise<ExitCode> {
  const report = await withProgress((progress) => {
    progress('Reading the cluster');
    return withInstallation(options, (installation) => gather(installation, options, progress));
  });
  if (options.output === 'json') printJson(report);
  else printLines(statusLines(report, SOUND_STATES));
  return report.safe ? EXIT.clean : EXIT.findings;
}
