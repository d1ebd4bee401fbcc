/** The ServiceAccounts and workloads that an entry names, and that do not exist. */
import { finding, type Finding } from '../../core/findings.ts';
import { namespacedName, type Ref } from '../../core/names.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { serviceAccounts, workloads, type Resource } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Task } from '../../runtime/work-queue.ts';
import { copyAt, isNamespaceGone } from './copies.ts';
import type { Copy } from './core/copy.ts';
import { EVERY_ACCOUNT, type ResolvedDependent } from './core/entry.ts';
import { createAccount } from './core/problems.ts';

/** A new namespace gets its accounts and workloads a moment after its copy. */
const APPEARS_WITHIN_MS = 3000;

interface MissingTarget {
  readonly resource: Resource;
  readonly ref: Ref;
  readonly finding: Finding;
}

export async function missingTargets(copy: Copy, settings: Settings, facts: Facts): Promise<MissingTarget[]> {
  const { namespace, dependent } = copy;
  const target = (resource: Resource, name: string, field: string, create: string[]): MissingTarget => {
    const ref = { namespace, name };
    const message = `${resource.kind} ${namespacedName(ref)}, which the dependent ${copy.name} names, does not exist`;
    const fixes = [...create, `correct or remove ${name} under ${field} in the Helm values`];
    return { resource, ref, finding: finding('dependent-not-found', message, { fixes }) };
  };
  const targets = [
    ...dependent.serviceAccounts
      .filter((name) => name !== EVERY_ACCOUNT)
      .map((name) =>
        target(serviceAccounts, name, 'serviceAccounts', [createAccount(settings, { namespace, name })]),
      ),
    ...dependent.restart.map(({ kind, name }) => target(workloads[kind], name, 'restart', [])),
  ];
  const found = await Promise.all(targets.map(({ resource, ref }) => facts.get(resource, ref)));
  return targets.filter((_, index) => !found[index]);
}

/** Emits one Event for each, once it has been missing for a while. */
export function reportMissingTargets(
  { cluster, recorderFor, settings }: Runtime,
  ref: Ref,
  dependents: () => readonly ResolvedDependent[],
): Task {
  let hasWaited = false;
  const read = async (facts: Facts) => {
    const copy = await copyAt(ref, dependents(), facts);
    return copy ? missingTargets(copy, settings, facts) : [];
  };
  return async () => {
    const missing = await read(cluster.cached());
    if (missing.length === 0) return undefined;
    if (!hasWaited) {
      hasWaited = true;
      return APPEARS_WITHIN_MS;
    }
    if (await isNamespaceGone(ref.namespace, cluster.cached())) return undefined;
    for (const { resource, ref: metadata, finding: found } of missing) {
      const message = `${found.message}. Fix: ${found.fixes?.join(', or ') ?? ''}`;
      recorderFor(resource, { metadata }).emit('dependent-failing', message, '', { codes: [found.code] });
    }
    return undefined;
  };
}
