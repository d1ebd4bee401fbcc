/** Gathers what the restart plan needs for one workload, for the reconciler and for previews. */
import { namespacedName, type Ref } from '../../core/names.ts';
import { isBeingDeleted, type Workload } from '../../core/objects.ts';
import { plural } from '../../core/text.ts';
import type { Dependent, Settings, WorkloadKind } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { RecordTable } from '../../runtime/record-table.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import type { State } from '../../runtime/state.ts';
import { copiesIn, copiesOf, renderWith } from './copies.ts';
import { planCopy } from './copy-plan.ts';
import { isObstacle, type Copy } from './core/copy.ts';
import { encode, isReadable } from './core/render.ts';
import { planRestart, WorkloadRecord, type CopyFacts, type RestartFacts } from './core/restart-plan.ts';
import { AT_ONCE, Turn, waitFor } from './core/turns.ts';

export interface WorkloadRef extends Ref {
  readonly kind: WorkloadKind;
}

export const WORKLOAD_RECORDS = new RecordTable('workloads.json.gz', WorkloadRecord);

export const RESTART_TURNS = new RecordTable('restart-turns.json.gz', Turn);

export const workloadKey = (ref: WorkloadRef): string => `${ref.kind} ${namespacedName(ref)}`;

/** How long it is until the workload's restart may go. Undefined while that has no turn. */
export const timeToTurn = (
  state: State,
  ref: WorkloadRef,
  record: WorkloadRecord | undefined,
): number | undefined =>
  waitFor(RESTART_TURNS.in(state).get(workloadKey(ref)), record?.restartedAt ?? 0, Date.now());

export const copiesListing = (
  ref: WorkloadRef,
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<Copy[]> =>
  copiesIn(ref.namespace, dependents, facts, ({ restart }) =>
    restart.some(({ kind, name }) => kind === ref.kind && name === ref.name),
  );

interface RestartContext {
  readonly dependents: readonly Dependent[];
  readonly state: State;
}

async function readInputs({ dependent }: Copy, { digest }: State, facts: Facts) {
  if (dependent.mergeWith.length === 0) return { incomplete: false };
  const source = dependent.source && (await facts.get(secrets, dependent.source));
  const { fromSource, merged } = await renderWith(facts, source, dependent);
  const inputs = [fromSource.allowed, ...merged.filter(isReadable)].map((entries) =>
    digest(encode([entries], 'dockerconfigjson')).slice(-8),
  );
  return { inputs, incomplete: merged.includes(undefined) };
}

export async function readRestartFacts(
  ref: WorkloadRef,
  context: RestartContext,
  facts: Facts,
): Promise<RestartFacts> {
  const { dependents, state } = context;
  const listing = await copiesListing(ref, dependents, facts);
  // The workload is read first, so that its resourceVersion guards against all that is read after it.
  const workload = listing.length > 0 ? await facts.get(workloads[ref.kind], ref) : undefined;
  const seen = await Promise.all(listing.map((copy) => facts.get(secrets, copy)));
  const describe = async (copy: Copy, index: number): Promise<CopyFacts> => {
    const { name } = copy;
    const plan = await planCopy(copy, seen[index], dependents, facts);
    if (plan.content === undefined || !plan.state || isObstacle(plan.state)) {
      return { name, fresh: false, incomplete: false };
    }
    const { inputs, incomplete } = await readInputs(copy, state, facts);
    const wanted = { name, content: state.digest(plan.content), inputs };
    return { name, secret: seen[index], wanted, fresh: plan.state === 'fresh', incomplete };
  };
  return {
    workload: workload && !isBeingDeleted(workload) ? workload : undefined,
    record: WORKLOAD_RECORDS.in(state).get(workloadKey(ref)),
    copies: await Promise.all(listing.map(describe)),
    now: Date.now(),
  };
}

/** With this strategy, a new pod template replaces no pod. */
export const updatesOnDelete = ({ spec }: Workload): boolean =>
  spec !== undefined && 'updateStrategy' in spec && spec.updateStrategy?.type === 'OnDelete';

export interface RestartPreview {
  /** Such as `Deployment ci/builder`. */
  readonly workload: string;
  readonly when: string;
}

async function previewRestart(ref: WorkloadRef, context: RestartContext, stored: Facts, proposed: Facts) {
  const [before, after] = await Promise.all([
    readRestartFacts(ref, context, stored),
    readRestartFacts(ref, context, proposed),
  ]);
  const { workload } = after;
  if (!workload || !before.workload) return [];
  // As if everything had caught up with what is stored, and then the copies with what is proposed.
  const holds = before.copies.flatMap(
    ({ name, wanted }) => wanted ?? before.record?.holds.filter((each) => each.name === name) ?? [],
  );
  const record = { ...planRestart({ ...before, workload }).record, holds, claim: undefined };
  const copies = after.copies.map((copy) => ({ ...copy, fresh: copy.wanted !== undefined }));
  const { restart, waitsFor } = planRestart({ ...after, record, copies });
  if (!restart && !waitsFor) return [];
  const unpaused = updatesOnDelete(workload) ? 'as its pods are deleted' : 'at once';
  return [{ workload: workloadKey(ref), when: waitsFor ? 'when it is resumed' : unpaused }];
}

export async function listedWorkloads(
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<WorkloadRef[]> {
  const refs = new Map<string, WorkloadRef>();
  for (const dependent of dependents.filter(({ restart }) => restart.length > 0)) {
    for (const { namespace } of await copiesOf(dependent, facts)) {
      for (const each of dependent.restart) {
        refs.set(workloadKey({ namespace, ...each }), { namespace, ...each });
      }
    }
  }
  return [...refs.values()];
}

/** The workloads that would restart if `proposed` were stored, and when. */
export async function previewRestarts(
  context: RestartContext & { readonly settings: Settings },
  stored: Facts,
  proposed: Facts,
): Promise<RestartPreview[]> {
  const refs = await listedWorkloads(context.dependents, proposed);
  const previews = (await mapLimited(refs, (ref) => previewRestart(ref, context, stored, proposed))).flat();
  const minutes = Math.ceil((previews.length - AT_ONCE) / context.settings.restartsPerMinute);
  const paced = `in its turn, within ${plural(minutes, 'minute')}`;
  return previews.map((each) => (minutes > 0 && each.when === 'at once' ? { ...each, when: paced } : each));
}
