/** The workloads whose pods still have what a copy used to hold. */
import { tryRead, Unreadable } from '../../core/fact.ts';
import { groupBy } from '../../core/group-by.ts';
import type { KubeObject } from '../../core/objects.ts';
import { plural, sh, someOf } from '../../core/text.ts';
import { clientFor, type Dependent } from '../../core/values/settings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { unknownRow, type Row, type Section } from '../../runtime/report.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import { dependentsOf } from './core/entry.ts';
import { planRestart } from './core/restart-plan.ts';
import {
  listedWorkloads,
  readRestartFacts,
  timeToTurn,
  WORKLOAD_RECORDS,
  workloadKey,
  type WorkloadRef,
} from './restart-facts.ts';

interface OwedRestart extends WorkloadRef {
  readonly state: 'waiting' | 'due' | 'paused';
  readonly secondsLeft?: number;
}

/** `matters` picks the entries whose workloads are asked about. */
export async function readOwedRestarts(
  context: CommandContext,
  matters: (entry: Dependent) => boolean = () => true,
): Promise<OwedRestart[]> {
  const { settings, facts, installation } = context;
  const dependents = dependentsOf(settings);
  const refs =
    installation.state === 'absent' ? [] : await listedWorkloads(dependents.filter(matters), facts);
  if (refs.length === 0) return [];
  // A request for each name, which the reads below then find answered.
  const selecting = dependents.filter(
    ({ namespaceSelector, restart }) => namespaceSelector && restart.length > 0,
  );
  const scopes = selecting.flatMap(({ name, restart }) => [
    { resource: secrets, name },
    ...restart.map((each) => ({ resource: workloads[each.kind], name: each.name })),
  ]);
  await Promise.all(scopes.map((scope) => tryRead(facts.list<KubeObject>(scope))));
  const state = await readStateOrBlank(context);
  const owed = await mapLimited(refs, async (ref): Promise<OwedRestart[]> => {
    const found = await readRestartFacts(ref, { dependents, state }, facts);
    const { restart, record, waitsFor } = planRestart(found);
    if (waitsFor === 'resume') return [{ ...ref, state: 'paused' }];
    if (!restart) return [];
    const waitMs = timeToTurn(state, ref, record);
    return [
      waitMs !== undefined && found.record?.claim === undefined
        ? { ...ref, state: 'waiting', secondsLeft: Math.ceil(waitMs / 1000) }
        : { ...ref, state: 'due' },
    ];
  });
  return owed.flat();
}

/** One for each state. */
export function restartRows(owed: readonly OwedRestart[], { settings, installation }: CommandContext): Row[] {
  return [...groupBy(owed, ({ state }) => state).values()].map((group): Row => {
    const [{ state, namespace }] = group;
    const row = { state, name: `${plural(group.length, 'workload')} (${someOf(group.map(workloadKey), 3)})` };
    if (state === 'paused') return { ...row, health: 'note', detail: 'each is restarted when it is resumed' };
    if (installation.whyIdle) {
      return { ...row, health: 'failing', detail: `pullguard ${installation.whyIdle}, so none is restarted` };
    }
    if (state === 'waiting') {
      const seconds = Math.max(...group.map(({ secondsLeft = 0 }) => secondsLeft));
      return {
        ...row,
        health: 'failing',
        detail: `${settings.restartsPerMinute} are restarted a minute, and the last in ${seconds} s`,
      };
    }
    const fix = `if that lasts, see what refuses it: ${sh`${clientFor(settings)} -n ${namespace} get events --field-selector reason=WriteRefused`}`;
    return {
      ...row,
      health: 'failing',
      detail: 'the restart for a changed copy is about to be made, or is refused',
      fix,
    };
  });
}

export const restartsStatus: Section = {
  title: 'Restarts',
  async read(context) {
    // Even with no workload listed, since nothing could be recorded for the next.
    const records = await tryRead(readStateOrBlank(context).then((state) => WORKLOAD_RECORDS.in(state)));
    if (records instanceof Unreadable) {
      return { rows: [unknownRow(`secret pullguard-state: ${records.message}`)] };
    }
    const owed = await readOwedRestarts(context);
    return { rows: restartRows(owed, context), json: { restarts: owed } };
  },
};
