/** What one secret, and its links, need in order to follow the stored source. */
import { contentOf, layoutOf } from '../../core/credentials/auth-file.ts';
import { showKey } from '../../core/credentials/keys.ts';
import { linkChange, notedLinks, type LinkChange } from '../../core/links.ts';
import type { Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import type { Facts } from '../../runtime/facts.ts';
import { secrets, serviceAccounts } from '../../runtime/resources.ts';
import { copyAt, isNamespaceGone, renderWith } from './copies.ts';
import { contentFor, excessKeys } from './core/broken-inputs.ts';
import { isObstacle, stateOf, weCreated, type Copy, type CopyState } from './core/copy.ts';
import { candidatesAt, EVERY_ACCOUNT, includesAccount, type ResolvedDependent } from './core/entry.ts';
import { pendingStamp } from './core/pending-write.ts';
import type { Problem } from './core/problems.ts';
import { encode, type Rendering } from './core/render.ts';

export interface CopyPlan {
  readonly seen?: Secret;
  /** Undefined, as is the state, where the values ask for no copy. */
  readonly copy?: Copy;
  readonly state?: CopyState;
  /** Set where a selector's copy goes with its namespace. */
  readonly namespaceGone?: boolean;
  /** What the stored inputs say. Undefined while one of them is broken, so that nothing is restarted for it. */
  readonly content?: string;
  readonly revision?: string;
  readonly action?: 'write' | 'empty' | 'remove';
  /** What `write` or `empty` puts into the secret. */
  readonly toWrite?: string;
  /** Set if the copy differs because a fan-out wrote it, whose change of the source may still be stored. */
  readonly stamp?: string;
  /** Set by the reconciler, in place of the action, while it waits for that change. */
  readonly waitMs?: number;
  readonly links: readonly LinkChange[];
  /** The worst comes last. */
  readonly problems: readonly Problem[];
}

async function planLinks(
  ref: Ref,
  accounts: readonly string[],
  wanted: boolean,
  facts: Facts,
): Promise<LinkChange[]> {
  const { namespace } = ref;
  const found = await (accounts.includes(EVERY_ACCOUNT)
    ? facts.list({ resource: serviceAccounts, namespace })
    : Promise.all(accounts.map((name) => facts.get(serviceAccounts, { namespace, name }))));
  return found.flatMap((account) => (account && linkChange(account, ref.name, wanted)) ?? []);
}

/** A namespace that stops matching loses the copy and the links that we made, and nothing else. */
async function planRemoval(
  ref: Ref,
  seen: Secret | undefined,
  dependents: readonly ResolvedDependent[],
  facts: Facts,
): Promise<CopyPlan> {
  const selecting = candidatesAt(ref, dependents).filter(({ namespaceSelector }) => namespaceSelector);
  if (selecting.length === 0) return { links: [], problems: [] };
  if (await isNamespaceGone(ref.namespace, facts)) return { namespaceGone: true, links: [], problems: [] };
  const accounts = [...new Set(selecting.flatMap((dependent) => dependent.serviceAccounts))];
  const plan = { seen, links: await planLinks(ref, accounts, false, facts), problems: [] };
  if (!seen || !weCreated(seen)) return plan;
  if (notedLinks(seen).every((account) => includesAccount(accounts, account))) {
    return { ...plan, action: 'remove' };
  }

  // We may no longer unlink an account that has left the values. So the secret stays, without its credentials.
  const toWrite = encode([], layoutOf(seen));
  if (contentOf(seen) === toWrite) return plan;
  if (!seen.immutable) return { ...plan, action: 'empty', toWrite };
  const detail = 'it is immutable, and its namespace no longer matches';
  return { ...plan, problems: [{ trouble: 'too-wide', detail }] };
}

function problemsOf(copy: Copy, seen: Secret | undefined, state: CopyState, rendering: Rendering) {
  const problems = rendering.problems.map((detail): Problem => ({ trouble: 'incomplete', detail }));
  if (isObstacle(state)) problems.push({ trouble: state });
  if (rendering.whyHeld && state === 'held') problems.push({ trouble: 'held', detail: rendering.whyHeld });
  if (rendering.whyHeld && state === 'missing') {
    problems.push({ trouble: 'incomplete', detail: rendering.whyHeld });
  }
  const excess =
    seen && state !== 'fresh' && state !== 'foreign' ? excessKeys(copy.dependent, rendering, seen) : [];
  if (excess.length > 0) problems.push({ trouble: 'too-wide', detail: someOf(excess.map(showKey), 3) });
  return problems;
}

/** `seen` must have been read before the facts: a source older than the copy would undo a rotation. */
export async function planCopy(
  ref: Ref,
  seen: Secret | undefined,
  dependents: readonly ResolvedDependent[],
  facts: Facts,
): Promise<CopyPlan> {
  const copy = await copyAt(ref, dependents, facts);
  if (!copy) return planRemoval(ref, seen, dependents, facts);
  const { dependent } = copy;
  const source = dependent.source && (await facts.get(secrets, dependent.source));
  const rendering = await renderWith(facts, source, dependent);
  const wanted = contentFor(dependent, rendering, seen);

  const found = stateOf(copy, seen, wanted);
  // While a merged secret cannot be parsed, a copy is at best as good as it can be.
  const state = found === 'fresh' && rendering.content === undefined && !rendering.whyHeld ? 'held' : found;
  const problems = problemsOf(copy, seen, state, rendering);
  const revision = source?.metadata.resourceVersion;
  const plan = { seen, copy, state, content: rendering.content, revision, problems };
  if (isObstacle(state)) return { ...plan, links: [] };

  const willExist = seen !== undefined || wanted !== undefined;
  const links = await planLinks(ref, dependent.serviceAccounts, willExist, facts);
  if (wanted === undefined || found === 'fresh') return { ...plan, links };
  return { ...plan, links, action: 'write', toWrite: wanted, stamp: pendingStamp(seen, source) };
}
