/** Wires the pull secret's fan-out and reconciler to the cluster. */
import { contentOf } from '../../core/credentials/auth-file.ts';
import { graceLeft } from './core/pending-write.ts';
import { GLOBAL_SECRET, namespacedName, MACHINE_API_COPY, type Ref } from '../../core/names.ts';
import type { KubeObject, Secret } from '../../core/objects.ts';
import { guardsHosts, type Dependent } from '../../core/settings.ts';
import type { OnAdmitted } from '../../runtime/admission.ts';
import { watchPlatform } from '../../runtime/platform-facts.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { anyOrder } from '../../runtime/work-queue.ts';
import type { Facts } from '../../runtime/facts.ts';
import {
  namespaces,
  provisionings,
  secrets,
  serviceAccounts,
  workloads,
  type Resource,
} from '../../runtime/resources.ts';
import { Contention } from './contention.ts';
import { copiesOf, dependentsOf } from './copies.ts';
import { CopyReconciler } from './copy-reconciler.ts';
import type { CopyPlan } from './copy-plan.ts';
import { FanOut } from './fan-out.ts';
import { reconcileWorkload, type WorkloadRef } from './restarts.ts';
import { logSourceChange } from '../pull-secret/source-log.ts';

export interface DependentsFeature {
  readonly fanOut: OnAdmitted<Secret>;
  readonly refreshMachineApiCopy: (facts: Facts, dryRun: boolean) => Promise<CopyPlan>;
  readonly reconcileAll: () => void;
}

/** `current` is all the dependents but those that newer Helm values have changed, which newer replicas keep. */
export function dependentsFeature(runtime: Runtime, current: () => readonly Dependent[]): DependentsFeature {
  const { cluster, queue, settings, recorder } = runtime;
  const all = dependentsOf(settings);
  const contention = new Contention();
  const reconciler = new CopyReconciler(runtime, current, contention);

  const enqueueWorkload = (ref: WorkloadRef, delayMs?: number) =>
    queue.add(
      `${ref.kind} ${namespacedName(ref)}`,
      () => reconcileWorkload(runtime, ref, current()),
      delayMs,
    );

  const enqueueCopy = (namespace: string, { name, restart }: Dependent, delayMs?: number) => {
    const ref: Ref = { namespace, name };
    queue.add(`copy ${namespacedName(ref)}`, (failures) => reconciler.reconcile(ref, failures), delayMs);
    for (const workload of restart) enqueueWorkload({ namespace, ...workload }, delayMs);
  };

  const enqueueDependent = (dependent: Dependent, index: number) =>
    queue.add(`dependent ${index} ${dependent.name}`, async () => {
      for (const { namespace } of await copiesOf(dependent, cluster.cached())) {
        enqueueCopy(namespace, dependent, anyOrder());
      }
      return undefined;
    });
  const reconcileAll = () => all.forEach(enqueueDependent);

  let stored: Secret | undefined;
  let listed = false;
  cluster.watch(
    { resource: secrets, ...GLOBAL_SECRET },
    {
      essential: true,
      onChange(source, gone) {
        const before = stored;
        stored = gone ? undefined : source;
        if (contentOf(before) !== contentOf(stored)) {
          if (listed) logSourceChange(recorder, before, stored);
          contention.startAfresh();
          reconciler.dedupKey = source.metadata.resourceVersion ?? '';
        }
        listed = true;
        // Also when only the resourceVersion moved, which voids the fan-out's stamps.
        reconcileAll();
      },
    },
  );
  watchPlatform(settings, cluster);
  if (guardsHosts(settings)) cluster.watch({ resource: provisionings }, { onChange: reconcileAll });

  all.forEach((dependent, index) => {
    // By name only, so that no other secret is ever cached, and RBAC can be limited to that name.
    const watchNamed = (
      resource: Resource,
      name: string,
      onChange: (namespace: string, object: KubeObject) => void,
    ) => {
      for (const namespace of dependent.namespaces ?? [undefined]) {
        cluster.watch(
          { resource, namespace, name },
          { onChange: (object) => onChange(object.metadata.namespace ?? '', object) },
        );
      }
    };
    const onCopyChange = (namespace: string) => enqueueCopy(namespace, dependent);
    // A fan-out's own writes need no look until the source is stored, or their time is up.
    watchNamed(secrets, dependent.name, (namespace, copy) =>
      enqueueCopy(namespace, dependent, (stored && graceLeft(copy, stored, Date.now())) || undefined),
    );
    for (const account of dependent.serviceAccounts) watchNamed(serviceAccounts, account, onCopyChange);
    for (const workload of dependent.restart) {
      // At once: a new workload needs its record before the next rotation.
      watchNamed(workloads[workload.kind], workload.name, (namespace) =>
        enqueueWorkload({ namespace, ...workload }, 0),
      );
    }
    for (const ref of dependent.mergeWith) {
      cluster.watch({ resource: secrets, ...ref }, { onChange: () => enqueueDependent(dependent, index) });
    }
    if (dependent.namespaceSelector) {
      cluster.watch({ resource: namespaces }, { onChange: ({ metadata }) => onCopyChange(metadata.name) });
    }
  });

  return {
    fanOut: (write, arrivedAt) => new FanOut(cluster, contention, arrivedAt).run(write, current()),
    refreshMachineApiCopy: (facts, dryRun) => reconciler.refresh(MACHINE_API_COPY, facts, dryRun),
    reconcileAll,
  };
}
