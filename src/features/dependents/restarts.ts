/** Rolls a workload once for each stored change of the copies that list it. The record is on the workload. */
import { Type } from '@sinclair/typebox';
import { isObstacle } from './core/copy.ts';
import { sameKey } from '../../core/digest.ts';
import { parseAs } from '../../core/json.ts';
import { ANNOTATION, type Ref } from '../../core/names.ts';
import { annotation, isBeingDeleted, type Workload } from '../../core/objects.ts';
import type { Dependent, WorkloadKind } from '../../core/settings.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets, workloads } from '../../runtime/resources.ts';
import { copiesIn } from './copies.ts';
import { planCopy } from './copy-plan.ts';

const Revisions = Type.Record(Type.String(), Type.String());

export interface WorkloadRef extends Ref {
  readonly kind: WorkloadKind;
}

interface Plan {
  readonly workload: Workload;
  readonly revisions: Record<string, string>;
  readonly changed: readonly string[];
}

async function plan(
  ref: WorkloadRef,
  dependents: readonly Dependent[],
  facts: Facts,
  ownNamespace: string,
): Promise<Plan | undefined> {
  // The workload is read first, so that its resourceVersion guards against all that is read after it.
  const workload = await facts.get(workloads[ref.kind], ref);
  if (!workload || isBeingDeleted(workload)) return undefined;
  const copies = await copiesIn(ref.namespace, dependents, facts, ({ restart }) =>
    restart.some(({ kind, name }) => kind === ref.kind && name === ref.name),
  );
  const seen = await Promise.all(copies.map((copy) => facts.get(secrets, copy)));
  const plans = await Promise.all(
    copies.map((copy, index) => planCopy(copy, seen[index], dependents, facts)),
  );

  const { digest } = await readState(facts, ownNamespace);
  const recorded = new Map(
    Object.entries(parseAs(Revisions, annotation(workload, ANNOTATION.credentialRevisions)) ?? {}),
  );
  const updates = new Map<string, string>();
  const changed: string[] = [];
  for (const { copy, content, state } of plans) {
    if (!copy || content === undefined || !state || isObstacle(state)) continue;
    const [was, is] = [recorded.get(copy.name), digest(content)];
    if (was === is) continue;
    // A first sight is only recorded. A change waits for every copy, so that one rotation is one restart.
    if (was !== undefined && sameKey(was, is)) {
      if (state !== 'fresh') return undefined;
      changed.push(copy.name);
    }
    updates.set(copy.name, is);
  }
  return updates.size > 0
    ? { workload, revisions: Object.fromEntries([...recorded, ...updates]), changed }
    : undefined;
}

export async function reconcileWorkload(
  runtime: Runtime,
  ref: WorkloadRef,
  dependents: readonly Dependent[],
): Promise<undefined> {
  const { cluster, recorder, namespace } = runtime;
  const found = await confirmed(cluster, (facts) => plan(ref, dependents, facts, namespace));
  if (!found) return;
  const { workload, revisions, changed } = found;
  const subject = { resource: workloads[ref.kind], object: workload };
  const metadata = { annotations: { [ANNOTATION.credentialRevisions]: JSON.stringify(revisions) } };

  if (changed.length === 0) {
    await cluster.patch(subject.resource, workload, { metadata });
    recorder.log({
      ...subject,
      action: 'workload-recorded',
      message: 'Recorded its credentials, without a restart',
    });
    return;
  }
  const now = new Date().toISOString();
  const template = { metadata: { annotations: { [ANNOTATION.restartedAt]: now } } };
  await cluster.patch(subject.resource, workload, { metadata, spec: { template } });
  recorder.emit(
    { ...subject, action: 'workload-restarted', message: `Restarted, since ${changed.join(', ')} changed` },
    now,
  );
}
