/** Whether the Machines of each MachineDeployment and control plane have the current content. Cluster API does not look. */
import { factOr, firstUnreadable, orNothing, Unreadable } from '../../core/fact.ts';
import { memo } from '../../core/memo.ts';
import { namespacedName } from '../../core/names.ts';
import type { Machine, MachineGroup } from '../../core/objects.ts';
import { plural, someOf } from '../../core/text.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import type { Section } from '../../runtime/report.ts';
import {
  capiMachines,
  kubeadmControlPlanes,
  machineDeployments,
  type Resource,
} from '../../runtime/resources.ts';
import { MissingContent } from './core/files.ts';
import {
  clusterNameOf,
  replacesOnDelete,
  rolloutCommand,
  rolloutTime,
  supersededOf,
  topologyPatch,
} from './core/machine-group.ts';
import { joinNotes, POOL_HEALTH, type PoolStatus } from './core/pool-status.ts';
import { isOptedIn, isPaused } from './core/pool.ts';
import { readCluster } from './facts.ts';
import { MACHINE_DEPLOYMENT } from './machine-deployment.ts';
import { findOutdated, OtherProvider, readContent, readMembers } from './machine-group.ts';
import { describeRecorded, orUnknown, rowOf, type NamedStatus } from './status.ts';

interface GroupStatus extends NamedStatus {
  readonly resource: Resource;
}

interface Shown extends PoolStatus {
  /** pullguard could not do what the fix does. */
  readonly needsAdmin?: boolean;
}

/** What rolls it, for an admin to run. */
async function rollout(
  object: MachineGroup,
  machines: readonly Machine[],
  { api, facts }: CommandContext,
): Promise<Omit<Shown, 'state'>> {
  if (replacesOnDelete(object)) {
    return { fix: 'delete those Machines, one at a time, since its strategy is OnDelete', needsAdmin: true };
  }
  const cluster = await readCluster({ object, clusterName: clusterNameOf(object) }, facts);
  const after = rolloutTime(await api.serverTime(), machines);
  const fix = rolloutCommand(object, cluster, after);
  return topologyPatch(object, cluster, after)
    ? {
        note: "its Cluster's topology sets rollout.after, and would overwrite any other",
        fix,
        needsAdmin: true,
      }
    : { note: isPaused(object) || isPaused(cluster) ? 'it is paused' : undefined, fix };
}

/** By each Machine's own data. Undefined if it takes nothing from a Secret. */
async function describeMachines(group: MachineGroup, context: CommandContext): Promise<Shown | undefined> {
  const { files } = await readContent(group, context.facts);
  if (files instanceof MissingContent) {
    return {
      state: 'stale',
      note: `${files.message}, so a new Machine gets no data`,
      fix: 'restore that content',
    };
  }
  if (files instanceof OtherProvider) return undefined;
  if (files instanceof Unreadable) throw files;
  if (files.length === 0) return undefined;
  const machines = await readMembers(group, context.facts);
  const doubtful = await findOutdated(machines, files, context.facts);
  const old = doubtful.filter((each) => Array.isArray(each.files));
  const names = (some: typeof old) => some.map(({ machine }) => machine.metadata.name);
  if (old.length === 0) {
    const doubt = firstUnreadable(...doubtful.map((each) => each.files));
    return doubt
      ? { state: 'unknown', note: `${someOf(names(doubtful), 3)}: ${doubt.message}` }
      : { state: 'current', note: `no Machine of its ${machines.length} has older content` };
  }
  const paths = [...new Set(old.flatMap((each) => factOr(each.files, [])))];
  const note = `${old.length} of ${plural(machines.length, 'Machine')} booted with older content of ${someOf(paths, 3)}`;
  const seen = { outdated: names(old), wasRolled: false };
  const superseded = supersededOf(group, machines);
  if (old.every(({ machine }) => superseded.has(machine))) {
    return { state: 'under way', note: `${note}; Cluster API is replacing them`, seen };
  }
  const way = await rollout(group, machines, context);
  return { ...way, state: 'stale', note: joinNotes(note, way.note), seen };
}

/** What pullguard is doing about it comes first. Otherwise its Machines speak for themselves. */
async function describe(group: MachineGroup, context: CommandContext): Promise<PoolStatus> {
  const found = await describeMachines(group, context);
  const isOurs = group.kind === machineDeployments.kind && isOptedIn(group);
  const recorded: PoolStatus = isOurs
    ? await describeRecorded(MACHINE_DEPLOYMENT, group, context)
    : { state: 'not opted in' };
  if (!found) return recorded;
  const { needsAdmin, ...shown } = found;
  if (POOL_HEALTH[recorded.state] === 'failing' && !needsAdmin) {
    return { ...recorded, note: joinNotes(shown.seen && shown.note, recorded.note), seen: shown.seen };
  }
  return isOurs && shown.state === 'current' ? recorded : shown;
}

/** All that take content from a Secret, wherever they are, and those that opted in. */
export const describeGroups = memo(async (context: CommandContext): Promise<GroupStatus[]> => {
  // One request for all Machines, since each list by label costs the API server as much.
  await orNothing(context.facts.list({ resource: capiMachines }));
  const ofKind = async (resource: Resource<MachineGroup>) =>
    mapLimited(await context.facts.list({ resource }), async (group) => ({
      resource,
      name: namespacedName(group.metadata),
      ...(await orUnknown(describe(group, context))),
    }));
  const groups = await Promise.all([machineDeployments, kubeadmControlPlanes].map(ofKind));
  return groups.flat().filter(({ state }) => state !== 'not opted in');
});

export const titleOf = ({ resource, name }: GroupStatus): string => `${resource.kind} ${name}`;

export const machineGroupsStatus: Section = {
  title: 'Machine pools',
  async read(context) {
    const groups = await describeGroups(context);
    const jsonOf = (kind: Resource) =>
      groups
        .filter(({ resource }) => resource === kind)
        .map((group) => ({ ...group, resource: undefined, seen: undefined }));
    return {
      rows: groups.map((group) => rowOf({ ...group, name: titleOf(group) })),
      json: { machineDeployments: jsonOf(machineDeployments), controlPlanes: jsonOf(kubeadmControlPlanes) },
    };
  },
};
