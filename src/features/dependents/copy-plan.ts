/** What one secret, and its links, need in order to follow the stored source. */
import { linkChange, type LinkChange } from '../../core/links.ts';
import { GLOBAL_SECRET, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { Dependent } from '../../core/settings.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copyAt, isNamespaceGone, renderWith } from './copies.ts';
import { isObstacle, stateOf, weCreated, type Copy, type CopyState } from './core/copy.ts';
import { graceLeft } from './core/pending-write.ts';
import type { Problem } from './core/problems.ts';

export interface CopyPlan {
  readonly seen?: Secret;
  readonly copy?: Copy;
  /** Undefined while there is nothing to compare with. */
  readonly state?: CopyState;
  readonly content?: string;
  readonly revision?: string;
  readonly action?: 'write' | 'remove';
  /** While a fan-out's write may still be stored. */
  readonly waitMs?: number;
  readonly links: readonly LinkChange[];
  readonly problems: readonly Omit<Problem, 'copy'>[];
}

async function planLinks(
  ref: Ref,
  accounts: readonly string[],
  wanted: boolean,
  facts: Facts,
): Promise<LinkChange[]> {
  const found = await Promise.all(
    accounts.map((name) => facts.get(serviceAccounts, { namespace: ref.namespace, name })),
  );
  return found.flatMap((account) => (account && linkChange(account, ref.name, wanted)) ?? []);
}

/** A namespace that stops matching loses the copy and the links that we made, and nothing else. */
async function planRemoval(
  ref: Ref,
  seen: Secret | undefined,
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<CopyPlan> {
  const selecting = dependents.filter(
    ({ name, namespaceSelector }) => name === ref.name && namespaceSelector,
  );
  if (selecting.length === 0 || (await isNamespaceGone(ref.namespace, facts))) {
    return { links: [], problems: [] };
  }
  const accounts = [...new Set(selecting.flatMap((dependent) => dependent.serviceAccounts))];
  const links = await planLinks(ref, accounts, false, facts);
  return { seen, action: seen && weCreated(seen) ? 'remove' : undefined, links, problems: [] };
}

/** `seen` must have been read before the facts: a source older than the copy would undo a rotation. */
export async function planCopy(
  ref: Ref,
  seen: Secret | undefined,
  dependents: readonly Dependent[],
  facts: Facts,
): Promise<CopyPlan> {
  const copy = await copyAt(ref, dependents, facts);
  if (!copy) return planRemoval(ref, seen, dependents, facts);
  const source = await facts.get(secrets, GLOBAL_SECRET);
  if (!source) return { seen, copy, links: [], problems: [] };

  const { content, problems: gaps } = await renderWith(facts, source, copy.dependent);
  const problems = gaps.map((detail) => ({ trouble: 'incomplete' as const, detail }));
  if (content === undefined) return { seen, copy, links: [], problems };

  const state = stateOf(copy, seen, content);
  const known = { seen, copy, state, content, revision: source.metadata.resourceVersion };
  if (isObstacle(state)) return { ...known, links: [], problems: [...problems, { trouble: state }] };

  const links = await planLinks(ref, copy.dependent.serviceAccounts, true, facts);
  if (state === 'fresh') return { ...known, links, problems };
  const waitMs = graceLeft(seen, source, Date.now());
  return waitMs > 0 ? { ...known, waitMs, links, problems } : { ...known, action: 'write', links, problems };
}
