/** Whether the cluster is safe to scale or roll out. */
import { conclude } from '../../core/answer.ts';
import { orNothing } from '../../core/fact.ts';
import { denies, isUndecided } from '../../core/findings.ts';
import type { KubeObject } from '../../core/objects.ts';
import { releaseIn } from '../../core/platform.ts';
import { someOf } from '../../core/text.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import {
  readSections,
  titledRows,
  unknownRow,
  type Row,
  type Section,
  type Titled,
} from '../../runtime/report.ts';
import { machineOSConfigs, provisionings } from '../../runtime/resources.ts';
import { imageServiceStatus } from '../bare-metal/status.ts';
import { restartsStatus } from '../dependents/restart-status.ts';
import { dependentsStatus, leftBehindStatus } from '../dependents/status.ts';
import { stuckPodsStatus } from '../dependents/stuck-pods.ts';
import { machineOSConfigsStatus, nodeDeliveryStatus } from '../machine-os-config/status.ts';
import { machineGroupsStatus } from '../machine-pools/group-status.ts';
import { machinePoolsStatus } from '../machine-pools/status.ts';
import { withMachineCount } from '../machines/rows.ts';
import { machineConfigPoolsStatus, machinesStatus, readMachinesForStatus } from '../machines/status.ts';
import { mirrorSetsStatus } from '../mirror-sets/status.ts';
import { pullSecretStatus } from '../pull-secret/status.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { upgradeStatus } from './upgrade.ts';
import { webhookStatus } from './webhook.ts';

const clusterStatus: Section = {
  title: 'Cluster',
  async read({ settings, facts, api, server }) {
    const version = settings.openshift ? releaseIn(await readPlatform(settings, facts)).version : undefined;
    const kubernetesVersion = await orNothing(api.serverVersion());
    const row: Row = { health: 'ok', state: version ?? kubernetesVersion ?? '', name: server };
    return { rows: [row], json: { cluster: { server, version, kubernetesVersion } } };
  },
};

/** The features that the values can switch off, each with a kind that shows that it matters here. */
const SWITCHES = [
  ['bareMetal', provisionings],
  ['machineOSConfig', machineOSConfigs],
] as const;

/** What the other sections leave out. */
const scopeStatus: Section = {
  title: 'Not looked at',
  async read(context) {
    const { settings, facts, notChecked } = context;
    const rows = notChecked.map((what) => unknownRow(what));

    const switchedOff: string[] = [];
    for (const [feature, resource] of settings.openshift ? SWITCHES : []) {
      if (settings[feature].enabled || (await facts.list<KubeObject>({ resource })).length === 0) continue;
      const [name, detail] = [`${feature}.enabled`, `it is false, and this cluster has a ${resource.kind}`];
      switchedOff.push(name);
      rows.push({ health: 'note', state: 'off', name, detail });
    }
    return { rows, json: { switchedOff } };
  },
};

/** In the order of the screen. Sections with one title share their place. */
const sectionsFor = (upgradeTo: string | undefined): Section<VerifyingContext>[] => [
  clusterStatus,
  pullSecretStatus,
  mirrorSetsStatus,
  machineConfigPoolsStatus,
  machinesStatus,
  dependentsStatus,
  stuckPodsStatus,
  restartsStatus,
  nodeDeliveryStatus,
  imageServiceStatus,
  machineOSConfigsStatus,
  machinePoolsStatus,
  machineGroupsStatus,
  leftBehindStatus,
  upgradeStatus(upgradeTo),
  webhookStatus,
  scopeStatus,
];

function reasonOf({ title, health, name, state, detail, findings = [] }: Titled): string {
  const cause = findings.find(health === 'failing' ? denies : isUndecided)?.message ?? detail;
  return `${title}: ${name} (${[state === health ? '' : state, cause].filter(Boolean).join(': ') || state})`;
}

export async function readStatus(context: VerifyingContext, upgradeTo?: string) {
  const sections = await readSections(sectionsFor(upgradeTo), context);
  const rows = titledRows(sections);
  const fields: Record<string, unknown> = { dependents: [] };
  for (const [key, value] of sections.flatMap(({ json = {} }) => Object.entries(json))) {
    fields[key] = key in fields ? [fields[key], value].flat() : value;
  }
  const scope = rows.some(({ state }) => state === 'off') ? ' that the values leave switched on' : '';
  const conclusion = conclude(rows, {
    no: (failing) => `Not safe to scale or roll out. ${someOf(failing.map(reasonOf), 1)}.`,
    cannotTell: (unknown) =>
      `Cannot tell whether it is safe to scale or roll out. ${someOf(unknown.map(reasonOf), 1)}.`,
    yes: `Safe to scale or roll out. Everything${scope} was read, and no credential is stale or missing.`,
  });
  return {
    conclusion: withMachineCount(conclusion, await orNothing(readMachinesForStatus(context))),
    rows,
    fields,
    wouldChange: sections.flatMap(({ wouldChange = [] }) => wouldChange),
    notChecked: rows.filter(({ health }) => health === 'unknown').map(reasonOf),
  };
}
